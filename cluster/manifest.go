package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/kafkaconn"
)

const manifestVersion = 1

// keepAll is the settings of a topic from which the broker never deletes by itself.
var keepAll = map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}

// manifest says which topology has an application's name. They are appended to the
// topic app.plan, and of those with the same generation the first counts.
type manifest struct {
	Version    int `json:"version"`
	Generation int `json:"generation"`
	// Facts has all that workers must agree on. Parallelism is each worker's own affair.
	Facts  []string `json:"facts"`
	Topics []string `json:"topics"` // of the crossings
	Groups []string `json:"groups"`
}

func (l *layout) groupOf(batchSpout string) string { return nameFor(l.app, batchSpout, batchSpout) }

func (l *layout) manifest() manifest {
	m := manifest{Version: manifestVersion, Facts: []string{fmt.Sprintf("topology %q", l.plan.Name)}}
	for _, c := range l.plan.Components {
		if c.Kind == gale.KindBatchSpout {
			m.Groups = append(m.Groups, l.groupOf(c.Name))
		}
		if c.Kind != gale.KindCoordinator {
			m.Facts = append(m.Facts, fmt.Sprintf("%s %q", c.Kind, c.Name))
		}
		for _, e := range l.inputsOf(c.Name) {
			m.Facts = append(m.Facts, fmt.Sprintf("%s edge from stream %q of %q to %q", e.Grouping, e.Stream, e.From, e.To))
		}
	}
	for _, c := range l.crossings {
		m.Topics, m.Groups = append(m.Topics, c.topic), append(m.Groups, c.topic)
		for _, e := range c.edges {
			m.Facts = append(m.Facts, fmt.Sprintf("crossing of %d partitions from stream %q of %q to %q, carrying %s", c.partitions, e.Stream, e.From, e.To, e.codec.Shape))
		}
	}
	slices.Sort(m.Facts)
	return m
}

// after returns the manifest that holds once a record has followed m.
func (m manifest) after(record []byte) (manifest, error) {
	var next manifest
	switch err := json.Unmarshal(record, &next); {
	case next.Version > manifestVersion:
		return m, fmt.Errorf("it has format version %d, and this gale reads up to %d; upgrade gale", next.Version, manifestVersion)
	case err != nil || next.Version < 1 || next.Generation < 1 || len(next.Facts) == 0:
		return m, errors.New("it is damaged, or gale did not write it; choose another name for the application")
	case next.Generation > m.Generation:
		return next, nil
	}
	return m, nil
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

func (m manifest) differenceFrom(old manifest) (text string) {
	const most = 3
	for i, facts := range [][]string{without(old.Facts, m.Facts), without(m.Facts, old.Facts)} {
		for _, fact := range facts[:min(len(facts), most)] {
			text += fmt.Sprintf("\n  only %s has: %s", [...]string{"that one", "this one"}[i], fact)
		}
	}
	return text
}

// register makes sure that the application's name stands for this topology.
func (l *layout) register(ctx context.Context, client *kgo.Client) error {
	mine, topic := l.manifest(), l.app+".plan"
	if err := kafkaconn.EnsureTopic(ctx, client, topic, 1, keepAll, nil); err != nil {
		return err
	}
	for {
		current, err := readManifest(ctx, client, topic)
		switch {
		case err != nil:
			return err
		case slices.Equal(current.Facts, mine.Facts):
			return nil
		case current.Generation == 0:
		case !l.upgrade:
			return fmt.Errorf("the name %q belongs to a different topology; choose another, or to replace that topology stop its workers and start with Upgrade%s", l.app, mine.differenceFrom(current))
		default:
			if err := mine.checkSuccession(ctx, client, current); err != nil {
				return fmt.Errorf("cannot upgrade %q: %w%s", l.app, err, mine.differenceFrom(current))
			}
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

func readManifest(ctx context.Context, client *kgo.Client, topic string) (m manifest, err error) {
	survey, err := kafkaconn.CheckTopics(ctx, client, kafkaconn.End, topic)
	partition := kafkaconn.Partition{Topic: topic}
	for at := int64(0); err == nil && at < survey.Ends[partition]; {
		records, next, fetchErr := kafkaconn.Fetch(ctx, client, partition, at, false)
		if fetchErr != nil && !kerr.IsRetriable(fetchErr) {
			return m, fmt.Errorf("reading topic %q: %w", topic, fetchErr)
		}
		for _, r := range records {
			if m, err = m.after(r.Value); err != nil {
				return m, fmt.Errorf("the record %v@%d cannot be read: %w", partition, r.Offset, err)
			}
		}
		if next <= at {
			err = backoff.Sleep(ctx, 50*time.Millisecond)
		}
		at = max(at, next)
	}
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
	ends, err := kafkaconn.ListOffsets(ctx, client, kafkaconn.End, topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil
	}
	starts, startErr := kafkaconn.ListOffsets(ctx, client, kafkaconn.Start, topic)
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
