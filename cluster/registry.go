package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/kafka/conn"
)

// keepAll is the settings of a topic from which the broker never deletes by itself.
var keepAll = map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}

func (l *layout) planTopic() string { return l.app + ".plan" }

// register makes sure that the application's name stands for this topology, and that its topics exist.
func (w *worker) register(ctx context.Context, client *kgo.Client, logger *slog.Logger) error {
	l := w.layout
	mine, topic := l.manifest(), l.planTopic()
	ensure := func(name string, partitions int) error {
		return conn.Topic{Name: name, Partitions: partitions, Needed: keepAll, Trusting: w.connection.AllowLostState, Logger: logger}.Ensure(ctx, client)
	}
	// They are made before a manifest names them, so one that is named and missing was deleted.
	ensureCrossings := func(current manifest) error {
		for _, c := range l.crossings {
			if slices.Contains(current.Topics, c.topic) && !w.connection.AllowLostState {
				if _, err := conn.CheckTopics(ctx, client, conn.End, c.topic); errors.Is(err, kerr.UnknownTopicOrPartition) {
					return fmt.Errorf("%w: topic %q was deleted, with the tuples on their way to %q; to go on without them, %s", conn.ErrLost, c.topic, c.bolt, conn.AllowLostState)
				}
			}
			if err := ensure(c.topic, c.partitions); err != nil {
				return err
			}
		}
		return nil
	}
	if err := ensure(topic, 1); err != nil {
		return err
	}
	for {
		current, err := readManifest(ctx, client, topic)
		switch {
		case err != nil:
			return err
		case slices.Equal(current.Facts, mine.Facts):
			return ensureCrossings(current)
		case current.Generation == 0:
		case !l.upgrade:
			return fmt.Errorf("the name %q belongs to a different topology; choose another, or to replace that topology stop its workers and start with Upgrade%s", l.app, mine.differenceFrom(current))
		default:
			if err := mine.checkSuccession(ctx, client, current); err != nil {
				return fmt.Errorf("cannot upgrade %q: %w%s", l.app, err, mine.differenceFrom(current))
			}
		}
		if err := ensureCrossings(current); err != nil {
			return err
		}
		mine.Generation = current.Generation + 1
		value, err := json.Marshal(mine)
		if err == nil {
			err = client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: value}).FirstErr()
		}
		if err != nil {
			return fmt.Errorf("writing to topic %q: %w", topic, err)
		}
	}
}

// awaitSuccessor returns an error once another topology has the name, or nil when ctx
// ends. An upgrade cannot see a worker that is frozen, cut off or just starting, which
// would join the new workers' groups and send tuples to topics that they do not read.
func (l *layout) awaitSuccessor(ctx context.Context, client *kgo.Client) error {
	const interval = time.Second
	mine, partition := l.manifest(), conn.Partition{Topic: l.planTopic()}
	for seen := int64(0); backoff.Sleep(ctx, interval) == nil; {
		ends, _ := conn.ListOffsets(ctx, client, conn.End, partition.Topic) // the sources report an outage
		if ends[partition] <= seen {
			continue
		}
		switch current, err := readManifest(ctx, client, partition.Topic); {
		case errors.Is(err, errNewerManifest):
			return err
		case err != nil || current.Generation == 0:
		case !slices.Equal(current.Facts, mine.Facts):
			return fmt.Errorf("a different topology has taken the name %q with Upgrade, so this worker ends; start that one in its place%s", l.app, mine.differenceFrom(current))
		default:
			seen = ends[partition]
		}
	}
	return nil
}

func readManifest(ctx context.Context, client *kgo.Client, topic string) (m manifest, err error) {
	err = conn.Scan(ctx, client, topic, func(r *kgo.Record) (err error) {
		m, err = m.after(r.Value)
		return err
	})
	return m, err
}

// checkSuccession makes sure that m can follow another topology with no tuple lost.
func (m manifest) checkSuccession(ctx context.Context, client *kgo.Client, old manifest) error {
	admin := kadm.NewClient(client)
	if len(old.Groups) > 0 {
		groups, err := admin.DescribeGroups(ctx, old.Groups...)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(groups)) {
			if g := groups[name]; len(g.Members) > 0 {
				return fmt.Errorf("a different topology still has %d workers in group %q; stop them first", len(g.Members), name)
			} else if g.Err != nil && !errors.Is(g.Err, kerr.GroupIDNotFound) {
				return fmt.Errorf("group %q: %w", name, g.Err)
			}
		}
	}
	for _, topic := range without(old.Topics, m.Topics) {
		if err := checkDrained(ctx, client, topic); err != nil {
			return err
		}
	}
	return nil
}

func checkDrained(ctx context.Context, client *kgo.Client, topic string) error {
	ends, err := conn.ListOffsets(ctx, client, conn.End, topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil
	}
	starts, startErr := conn.ListOffsets(ctx, client, conn.Start, topic)
	committed, groupErr := kadm.NewClient(client).FetchOffsets(ctx, topic)
	if errors.Is(groupErr, kerr.GroupIDNotFound) {
		groupErr = nil
	}
	if err := errors.Join(err, startErr, groupErr); err != nil {
		return err
	}
	for partition, end := range ends {
		if done, _ := committed.Lookup(topic, partition.Number); max(done.At, starts[partition]) < end {
			return fmt.Errorf("topic %q has tuples that only the old topology can process; run that with no new input until its lag is 0, or delete the topic to drop them", topic)
		}
	}
	return nil
}
