package conn

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ErrUnfit matches the report that a topic is not as gale would have made it.
var ErrUnfit = errors.New("gale cannot use it")

// EnsureTopic creates a topic, with the brokers' default replication, unless it
// exists. Then it makes sure of the partitions and of the needed settings. The
// liked ones are only used for a new topic.
func EnsureTopic(ctx context.Context, client *kgo.Client, topic string, partitions int, needed, liked map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*StartTimeout)
	defer cancel()
	admin := kadm.NewClient(client)
	if _, err := survey(ctx, client, End, []string{topic}); errors.Is(err, kerr.UnknownTopicOrPartition) {
		configs := map[string]*string{}
		for _, settings := range []map[string]string{liked, needed} {
			for name, value := range settings {
				configs[name] = &value
			}
		}
		if _, err := admin.CreateTopic(ctx, int32(partitions), -1, configs, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return fmt.Errorf("creating topic %q: %w; allow that, or create it with %d partitions and the settings %v", topic, err, partitions, needed)
		}
	}
	found, err := CheckTopics(ctx, client, End, topic)
	for errors.Is(err, kerr.UnknownTopicOrPartition) && ctx.Err() == nil { // a busy cluster is slow to show a new topic
		found, err = CheckTopics(ctx, client, End, topic)
	}
	if err != nil {
		return err
	}
	if len(found.Ends) != partitions {
		return fmt.Errorf("topic %q has %d partitions, not %d, so %w; its partitions must never be changed", topic, len(found.Ends), partitions, ErrUnfit)
	}
	for name, value := range settingsOf(ctx, client, topic) {
		if want, ok := needed[name]; ok && value != want {
			return fmt.Errorf("topic %q has %s=%s and could lose records, so %w; set that to %s", topic, name, value, ErrUnfit, want)
		}
	}
	return nil
}

// settingsOf returns none if they cannot be read: a user need not have that permission.
func settingsOf(ctx context.Context, client *kgo.Client, topic string) map[string]string {
	settings := map[string]string{}
	described, _ := kadm.NewClient(client).DescribeTopicConfigs(ctx, topic)
	for _, resource := range described {
		for _, setting := range resource.Configs {
			settings[setting.Key] = setting.MaybeValue()
		}
	}
	return settings
}
