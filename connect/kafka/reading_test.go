package kafka_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/test/kafkatest"
)

// These tests hold for the spout and for the batch source alike.

type reader = func(string, ...kafka.Option) *job

func TestReadToEndStopsAndResumes(t *testing.T) {
	onEachReader(t, func(t *testing.T, c *kafkatest.Cluster, read reader) {
		topic := c.Topic(4) // one stays empty
		read(topic, kafka.ReadToEnd()).run().want()
		c.Produce(kafkatest.Numbers(topic, 3, 0, 3000)...)

		j := read(topic, kafka.ReadToEnd())
		j.Pause()
		j.start().until("it is prepared", func() bool { return j.Stats().State == gale.StatePaused })
		c.Produce(kafkatest.Numbers(topic, 3, 3000, 3010)...)
		j.Resume()
		must(t, j.wait())
		j.want(span(0, 3000))
		j.untilLag(0)
		read(topic, kafka.ReadToEnd()).run().want(span(3000, 3010))
	})
}

func TestOnlyCommittedTransactionsAreRead(t *testing.T) {
	onEachReader(t, func(t *testing.T, c *kafkatest.Cluster, read reader) {
		topic := c.Topic(1)
		c.Begin(kafkatest.Numbers(topic, 1, 0, 5)...)(true)
		c.Begin(kafkatest.Numbers(topic, 1, 5, 10)...)(false)
		c.Produce(kafkatest.Numbers(topic, 1, 10, 15)...)
		// The readable log ends in aborted records, whose marker is behind an open transaction.
		endAborted := c.Begin(kafkatest.Numbers(topic, 1, 15, 20)...)
		endOpen := c.Begin(kafkatest.Numbers(topic, 1, 20, 25)...)
		endAborted(false)
		read(topic, kafka.ReadToEnd()).run().want(span(0, 5), span(10, 15))

		j := read(topic).start()
		endOpen(true)
		j.untilCount(5)
		j.untilLag(0)
		j.stop()
		j.want(span(20, 25))
	})
}

func TestReadUncommitted(t *testing.T) {
	onEachReader(t, func(t *testing.T, c *kafkatest.Cluster, read reader) {
		topic := c.Topic(1)
		c.Begin(kafkatest.Numbers(topic, 1, 0, 5)...)(false)
		c.Begin(kafkatest.Numbers(topic, 1, 5, 10)...)
		read(topic, kafka.ReadToEnd(), kafka.ReadUncommitted()).run().want(span(0, 10))
	})
}

func TestDeletedRecordsAreReported(t *testing.T) {
	onEachReader(t, func(t *testing.T, c *kafkatest.Cluster, read reader) {
		topic := filled(c, 1, 10)
		c.DeleteBefore(topic, 0, 4) // before the first run, which is no loss
		read(topic, kafka.ReadToEnd()).run().want(span(4, 10))
		c.Produce(kafkatest.Numbers(topic, 1, 10, 30)...)
		c.DeleteBefore(topic, 0, 20)

		for range 2 { // a refusal does not move the position
			err := read(topic).start().wait()
			if wantError(t, err, topic+"/0", "offsets 10 to 19", "AllowLoss"); !errors.Is(err, kafka.ErrLost) {
				t.Errorf("%v is not ErrLost", err)
			}
		}
		j := read(topic, kafka.ReadToEnd(), kafka.AllowLoss()).run()
		if j.want(span(20, 30)); !j.reported("offsets 10 to 19") {
			t.Error("the loss was not reported")
		}
		read(topic, kafka.ReadToEnd()).run().want()
	})
}

func TestStartAtEndAppliesOnce(t *testing.T) {
	onEachReader(t, func(t *testing.T, c *kafkatest.Cluster, read reader) {
		topic := filled(c, 2, 10)
		read(topic, kafka.StartAtEnd(), kafka.ReadToEnd()).run().want()
		c.Grow(topic, 3)
		c.Produce(kafkatest.Numbers(topic, 3, 10, 20)...)
		read(topic, kafka.StartAtEnd(), kafka.ReadToEnd()).run().want(span(10, 20))
	})
}

func TestNewPartitionsAreRead(t *testing.T) {
	onEachReader(t, func(t *testing.T, c *kafkatest.Cluster, read reader) {
		topic := filled(c, 1, 10)
		j := read(topic).start()
		j.untilCount(10)
		c.Grow(topic, 3)
		c.Produce(kafkatest.Numbers(topic, 3, 10, 40)...)
		j.untilCount(40)
		j.stop()
		j.want(span(0, 40))
	})
}

func TestTopicRecreatedDuringTheRunEndsIt(t *testing.T) {
	onEachReader(t, func(t *testing.T, c *kafkatest.Cluster, read reader) {
		topic := filled(c, 1, 10)
		j := read(topic).start()
		j.untilCount(10)
		c.Recreate(topic, 1)
		c.Produce(kafkatest.Numbers(topic, 1, 100, 130)...)
		if err := j.wait(); !errors.Is(err, kafka.ErrLost) {
			t.Errorf("got %v, want ErrLost", err)
		}
		// A rebalance may begin on the new topic, but never at the old offset.
		j.want(span(0, 10), span(100, 90+len(j.numbers())))
	})
}

// compactable fills a topic whose odd numbers share a key, and returns the function that compacts it.
func compactable(t *testing.T, c *kafkatest.Cluster) (topic string, compact func() (left []int)) {
	topic = c.Topic(1, "cleanup.policy", "compact", "segment.ms", "100", "min.cleanable.dirty.ratio", "0")
	records := kafkatest.Numbers(topic, 1, 0, 20)
	for n, r := range records {
		if r.Key = r.Value; n%2 == 1 || n == 0 {
			r.Key = []byte("odd")
		}
	}
	c.Produce(records...)
	return topic, func() (left []int) {
		next := 20
		kafkatest.Until(t, "the topic is compacted", func() bool {
			// Only a write closes a segment, and only closed ones are compacted.
			c.Produce(&kgo.Record{Topic: topic, Key: fmt.Append(nil, next), Value: fmt.Append(nil, next)})
			next, left = next+1, nil
			for _, r := range c.Records(topic) {
				left = append(left, int(r.Offset))
			}
			return !slices.Contains(left, 17)
		})
		return left
	}
}

func TestCompactionGapsArePassed(t *testing.T) {
	t.Parallel()
	c := kafkatest.Real(t)
	topic, compact := compactable(t, c)
	left := compact()
	if starts, err := c.Admin.ListStartOffsets(t.Context(), topic); err != nil || starts[topic][0].Offset != 0 {
		t.Errorf("compaction has moved the log's start, which a store would take for a loss: %v, %v", starts, err)
	}
	spoutJob(t, c, topic, kafka.ReadToEnd()).run().want(left)
	if !c.CaughtUp(topic, topic) {
		t.Errorf("committed %v of %v", c.Committed(topic, topic), c.Ends(topic))
	}
}
