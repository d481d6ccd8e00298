package kafka_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/txn"
)

func TestSourceConforms(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]kafka.Option{"endless": nil, "finite": {kafka.ReadToEnd()}, "opaque": {kafka.ReadToEnd(), kafka.AllowLoss()}} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
				galetest.TestSource(t, galetest.SourceFixture[int]{
					Load: func(_ *testing.T, n int) string { return filled(c, 3, n) },
					Source: func(_ *testing.T, topic string) txn.Source[int] {
						return kafka.Source(at(c), []string{topic}, number, options...)
					},
					Append: func(_ *testing.T, topic string, n int) { c.Produce(kafkatest.Numbers(topic, 3, n, n+1)...) },
					Record: func(n int) int { return n },
					Finite: options != nil, Patience: kafkatest.Patience,
				})
			})
		})
	}
}

// leaveOpen runs a topic as one batch that is stored and never commits, and returns its records.
func leaveOpen(t *testing.T, c *kafkatest.Cluster, store txn.Store, topic string) (batch []int) {
	j := newJob(t)
	j.fromBatches(store, kafka.Source(at(c), []string{topic}, number, kafka.ReadToEnd()), func(numbers []int) error {
		batch = slices.Sorted(slices.Values(numbers))
		return gale.Permanent(errors.New("not today"))
	}, txn.BatchSize(1000), txn.BatchInterval(kafkatest.Patience))
	wantError(t, j.start().wait(), "not today")
	return batch
}

func TestOpenBatchIsReplayedIdentically(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic, store := filled(c, 2, 20), txn.NewMemoryStore()
		c.DeleteBefore(topic, 0, 1)
		c.Begin(kafkatest.Numbers(topic, 1, 100, 105)...)(false)
		c.Begin(kafkatest.Numbers(topic, 1, 20, 25)...)(true)
		open := leaveOpen(t, c, store, topic)
		c.Produce(kafkatest.Numbers(topic, 2, 25, 40)...)

		var batches [][]int
		j := newJob(t)
		j.fromBatches(store, kafka.Source(at(c), []string{topic}, number, kafka.ReadToEnd()), func(numbers []int) error {
			batches = append(batches, slices.Sorted(slices.Values(numbers)))
			return nil
		})
		j.run().want(span(1, 40))
		if !slices.Equal(open, span(1, 25)) || !slices.Equal(batches[0], open) {
			t.Errorf("the batch was %v, and its replay %v", open, batches[0])
		}
	})
}

func wantReplayRefused(t *testing.T, c *kafkatest.Cluster, store txn.Store, topic, cause string, left []int) {
	j := batchJob(t, c, store, topic, kafka.ReadToEnd()).start()
	if wantError(t, j.wait(), topic+"/0", "cannot be replayed", cause, "AllowLoss"); !errors.Is(j.err, kafka.ErrLost) {
		t.Errorf("%v is not ErrLost", j.err)
	}
	j.want()
	batchJob(t, c, store, topic, kafka.ReadToEnd(), kafka.AllowLoss()).run().want(left)
}

func TestReplayAfterRetentionFails(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic, store := filled(c, 1, 20), txn.NewMemoryStore()
		leaveOpen(t, c, store, topic)
		c.DeleteBefore(topic, 0, 5)
		wantReplayRefused(t, c, store, topic, "retention", span(5, 20))
	})
}

func TestReplayAfterCompactionFails(t *testing.T) {
	t.Parallel()
	c, store := kafkatest.Real(t), txn.NewMemoryStore()
	topic, compact := compactable(t, c)
	leaveOpen(t, c, store, topic)
	wantReplayRefused(t, c, store, topic, "gave 20 records and now give 10", compact())
}

func TestRecreatedTopicIsNotTakenForTheOldOne(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic, store := filled(c, 1, 10), txn.NewMemoryStore()
		batchJob(t, c, store, topic, kafka.ReadToEnd()).run()
		c.Recreate(topic, 1)
		c.Produce(kafkatest.Numbers(topic, 1, 100, 130)...)
		wantError(t, batchJob(t, c, store, topic, kafka.ReadToEnd()).start().wait(), "another topic of that name")
		batchJob(t, c, store, topic, kafka.ReadToEnd(), kafka.AllowLoss()).run().want(span(100, 130))
	})
}

func TestFailedBatchesLoseNothing(t *testing.T) {
	t.Parallel()
	c, _ := kafkatest.Fake(t)
	topic := filled(c, 3, 1000)
	for _, options := range [][]kafka.Option{nil, {kafka.AllowLoss()}} { // exact, and opaque, which seeks back
		commits, j := 0, newJob(t)
		j.fromBatches(txn.NewMemoryStore(), kafka.Source(at(c), []string{topic}, number, append(options, kafka.ReadToEnd())...), func([]int) error {
			if commits++; commits%3 == 0 {
				return errors.New("a passing fault")
			}
			return nil
		}, txn.BatchSize(100))
		j.run().want(span(0, 1000))
	}
}

func TestBatchLagCountsWhatIsNotCommitted(t *testing.T) {
	t.Parallel()
	c, _ := kafkatest.Fake(t)
	j := newJob(t)
	gate, open := context.WithCancel(t.Context())
	j.fromBatches(txn.NewMemoryStore(), kafka.Source(at(c), []string{filled(c, 2, 30)}, number), func([]int) error {
		<-gate.Done()
		return nil
	})
	j.start().untilLag(30)
	open()
	j.untilLag(0)
}

func TestBatchLagCountsPartitionsThatAreNotReadYet(t *testing.T) {
	t.Parallel()
	c, _ := kafkatest.Fake(t)
	topic, store := filled(c, 2, 30), txn.NewMemoryStore()
	first, second := newJob(t), newJob(t)
	first.fromBatches(store, kafka.Source(at(c), []string{topic}, number), func([]int) error { return nil })
	first.start().untilCount(30)
	first.stop()
	c.Produce(kafkatest.Numbers(topic, 2, 30, 42)...)
	second.fromBatches(store, kafka.Source(at(c), []string{topic}, number), func([]int) error { return nil })
	second.Pause()
	second.start().untilLag(12)
}

func TestBatchDeadLettersReachATopic(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic, letters, j := filled(c, 1, 2), c.Topic(1), newJob(t)
		c.Produce(&kgo.Record{Topic: topic, Value: []byte("two")}, &kgo.Record{Topic: topic})
		numbers := j.fromBatches(txn.NewMemoryStore(), kafka.Source(at(c), []string{topic}, kafka.JSON[int], kafka.ReadToEnd()), nil)
		txn.AddCommitter(j.Topology, "letters", txn.DeadLetters.Of(numbers).Shuffle(), kafka.AtLeastOnceCommitter(at(c), letters, kafka.EncodeLetter))
		j.run().want(span(0, 2))
		if got := c.Records(letters); len(got) != 1 || string(got[0].Value) != "two" || headersOf(got[0])["gale-origin"] != topic+"/0@2" {
			t.Errorf("the letters are %v", got)
		}
	})
}

func TestStoredPositions(t *testing.T) {
	t.Parallel()
	fixture, err := os.ReadFile("testdata/position-v1.json")
	must(t, err)
	c, _ := kafkatest.Fake(t)
	topic, lane := filled(c, 1, 10), txn.Lane{Topology: "job", Spout: "in"}
	second, err := os.ReadFile("testdata/position-v2.json")
	must(t, err)
	stored := strings.TrimSpace(string(fixture))
	for position, complaint := range map[string]string{
		stored:                            "",
		strings.TrimSpace(string(second)): "",
		strings.Replace(stored, `"version":1`, `"later":{},"version":3`, 1): "format version 3",
		strings.Replace(stored, `"version":1`, `"later":{},"version":1`, 1): "unknown field",
		strings.Replace(stored, `"offset":7`, `"offset":-7`, 1):             "damaged",
		`{"offset":7}`: "damaged",
	} {
		store := txn.NewMemoryStore()
		state, err := store.Claim(t.Context(), lane)
		must(t, err)
		tx, err := store.Begin(t.Context(), txn.Commit{Claim: state.Claim, TxID: 1, Moves: []txn.Move{{Partition: topic + "/0", To: []byte(position)}}})
		must(t, err)
		must(t, tx.Commit(t.Context()))

		j := batchJob(t, c, store, topic, kafka.ReadToEnd())
		if complaint == "" {
			j.run().want(span(7, 10))
			continue
		}
		wantError(t, j.start().wait(), complaint)
		if state, _ = store.Load(t.Context(), lane); string(state.Positions[topic+"/0"]) != position {
			t.Errorf("%s was changed to %s", position, state.Positions)
		}
	}
}

func TestSourceGoesOnWhereAGroupHasStopped(t *testing.T) {
	t.Parallel()
	c, _ := kafkatest.Fake(t)
	topic, store := filled(c, 2, 10), txn.NewMemoryStore()
	spoutJob(t, c, topic, kafka.ReadToEnd()).run()
	c.Grow(topic, 3)
	if n, err := at(c).Partitions(t.Context(), topic); n != 3 || err != nil {
		t.Errorf("the topic has %d partitions, %v", n, err)
	}
	for _, from := range []int{10, 20} {
		c.Produce(kafkatest.Numbers(topic, 3, from, from+10)...)
		batchJob(t, c, store, topic, kafka.ReadToEnd(), kafka.StartAtEnd(), kafka.StartAtGroup(topic)).run().want(span(from, from+10))
	}
	c.DeleteBefore(topic, 0, 7)
	wantError(t, batchJob(t, c, txn.NewMemoryStore(), topic, kafka.StartAtGroup(topic)).start().wait(), "offsets 5 to 6")
}
