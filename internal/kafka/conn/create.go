package conn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/backoff"
)

// ErrUnfit matches the report that a topic is not as gale would have made it.
var ErrUnfit = errors.New("gale cannot use it")

const uncleanElections = "unclean.leader.election.enable"

// Topic is one that gale creates for itself.
type Topic struct {
	Name       string
	Partitions int
	// Needed has the settings without which the brokers would delete records.
	Needed map[string]string
	// Liked has settings for a new topic, which a cluster may refuse.
	Liked map[string]string
	// Trusting accepts unclean elections, and settings that the user may not read.
	Trusting bool
	// Logger, if set, is warned of a topic that has fewer replicas than it could.
	Logger *slog.Logger
}

// Ensure creates the topic unless it exists, and makes sure that it is fit.
func (t Topic) Ensure(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, 3*StartTimeout)
	defer cancel()
	if _, err := Look(ctx, client, End, t.Name); errors.Is(err, kerr.UnknownTopicOrPartition) {
		if err := t.create(ctx, client); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("creating topic %q: %w; allow that, or create it with %d partitions and the settings %v", t.Name, err, t.Partitions, t.Needed)
		}
	}
	found, err := CheckTopics(ctx, client, End, t.Name)
	for errors.Is(err, kerr.UnknownTopicOrPartition) && ctx.Err() == nil { // a busy cluster is slow to show a new topic
		found, err = CheckTopics(ctx, client, End, t.Name)
	}
	switch {
	case err != nil:
		return err
	case len(found.Ends) != t.Partitions:
		return fmt.Errorf("topic %q has %d partitions, not %d, so %w; its partitions must never be changed", t.Name, len(found.Ends), t.Partitions, ErrUnfit)
	case len(t.Needed) == 0:
		return nil
	}
	return t.checkSettings(ctx, client)
}

// create asks for three replicas first, since the metadata leaves out a broker that is down.
func (t Topic) create(ctx context.Context, client *kgo.Client) (err error) {
	try := func(replicas int16, settings ...map[string]string) error {
		configs := map[string]*string{}
		for _, some := range append(settings, t.Needed) {
			for name, value := range some {
				configs[name] = &value
			}
		}
		_, err := kadm.NewClient(client).CreateTopic(ctx, int32(t.Partitions), replicas, configs, t.Name)
		return err
	}
	forbidden := func(err error) bool { return isAny(err, kerr.PolicyViolation, kerr.InvalidConfig) }
	for _, replicas := range []int16{3, 2, 1, -1} { // -1 is for a cluster that takes only its default
		inSync := map[string]string{}
		if replicas == 3 {
			inSync["min.insync.replicas"] = "2"
		}
		if err = try(replicas, t.Liked, inSync, map[string]string{uncleanElections: "false"}); forbidden(err) {
			err = try(replicas, inSync)
		}
		if !forbidden(err) && !errors.Is(err, kerr.InvalidReplicationFactor) {
			break
		}
	}
	return err
}

func (t Topic) checkSettings(ctx context.Context, client *kgo.Client) error {
	settings, err := settingsOf(ctx, client, t.Name)
	switch {
	case IsForbidden(err) && t.Trusting:
		return nil
	case IsForbidden(err):
		return fmt.Errorf("the settings of topic %q cannot be read and may let it lose records, so %w; grant DESCRIBE_CONFIGS on it, or %s: %w", t.Name, ErrUnfit, AllowLostState, err)
	case err != nil:
		return fmt.Errorf("reading the settings of topic %q: %w", t.Name, err)
	}
	metadata, err := kadm.NewClient(client).Metadata(ctx, t.Name)
	if err != nil {
		return fmt.Errorf("looking up %q: %w", t.Name, err)
	}
	replicas, needed := len(metadata.Topics[t.Name].Partitions[0].Replicas), maps.Clone(t.Needed)
	if replicas > 1 && !t.Trusting {
		needed[uncleanElections] = "false"
	}
	for name, want := range needed {
		if value, ok := settings[name]; ok && value != want {
			return fmt.Errorf("topic %q has %s=%s and could lose records, so %w; set that to %s", t.Name, name, value, ErrUnfit, want)
		}
	}
	inSync := settings["min.insync.replicas"]
	if t.Logger != nil && (replicas < min(3, len(metadata.Brokers)) || replicas >= 3 && inSync == "1") {
		t.Logger.Warn("kafka: one dead disk can take records of this topic; give it three replicas, two in sync", "topic", t.Name, "replicas", replicas, "min.insync.replicas", inSync)
	}
	return nil
}

// settingsOf tries until ctx ends, unless the error will last.
func settingsOf(ctx context.Context, client *kgo.Client, topic string) (map[string]string, error) {
	for tries := 1; ; tries++ {
		described, err := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
		if shards := new(kadm.ShardErrors); errors.As(err, &shards) && len(shards.Errs) > 0 {
			err = shards.Errs[0].Err
		}
		settings := map[string]string{}
		for _, resource := range described {
			err = cmp.Or(err, resource.Err)
			for _, setting := range resource.Configs {
				settings[setting.Key] = setting.MaybeValue()
			}
		}
		if err == nil || IsMisconfigured(err) || backoff.Sleep(ctx, backoff.Delay(tries, 20*time.Millisecond, time.Second)) != nil {
			return settings, err
		}
	}
}
