package kafka_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/internal/test/kafkatest"
)

func conform(t *testing.T, c *kafkatest.Cluster, finite bool, tasks int) {
	var options []kafka.Option
	if finite {
		options = append(options, kafka.ReadToEnd())
	}
	galetest.TestSpout(t, galetest.SpoutFixture[int, gale.Spout[int, kafka.ID]]{
		Load: func(_ *testing.T, n int) string { return filled(c, 3, n) },
		Spout: func(_ *testing.T, topic string) func(gale.Task) (gale.Spout[int, kafka.ID], error) {
			return kafka.Spout(at(c), topic, []string{topic}, number, options...)
		},
		Append:  func(_ *testing.T, topic string, n int) { c.Produce(kafkatest.Numbers(topic, 3, n, n+1)...) },
		Record:  func(n int) int { return n },
		Options: []gale.SpoutOption{gale.Parallelism(tasks)},
		Finite:  finite, Resumes: true, Patience: kafkatest.Patience,
	})
}

func TestSpoutConforms(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) { conform(t, c, false, 1) })
}

func TestFiniteSpoutWithMoreTasksThanPartitionsConforms(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) { conform(t, c, true, 4) })
}

func TestTasksShareThePartitions(t *testing.T) {
	t.Parallel()
	c, _ := kafkatest.Fake(t)
	first, second := filled(c, 3, 300), c.Topic(3)
	c.Produce(kafkatest.Numbers(second, 3, 300, 600)...)
	j := newJob(t).from(kafka.Spout(at(c), "group", []string{first, second}, number, kafka.ReadToEnd()), gale.Parallelism(3)).run()
	j.want(span(0, 600))
	for i, task := range j.Stats().Component("in").Tasks {
		if task.Emitted != 200 {
			t.Errorf("task %d emitted %d records, want 200", i, task.Emitted)
		}
	}
}

func TestCommitStopsAtTheOldestUnfinishedRecord(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.Topic(1)
		c.Begin(kafkatest.Numbers(topic, 1, 0, 10)...)(true) // the marker has offset 10
		c.Begin(kafkatest.Numbers(topic, 1, 10, 20)...)(true)
		j := newJob(t).from(kafka.Spout(at(c), topic, []string{topic}, func(r kafka.Record) (int, error) {
			if n, _ := number(r); n%2 == 1 {
				return 0, kafka.ErrSkip
			}
			return number(r)
		}))
		j.hold = func(n int) bool { return n == 14 }
		j.start().untilCount(10)
		j.untilCommitted(c, topic, map[int32]int64{0: 15})
		j.untilLag(7)
		j.release()
		j.untilCommitted(c, topic, map[int32]int64{0: 22})
		j.untilLag(0)
	})
}

func TestStuckRecordHoldsUpOnlyItsPartition(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := c.Topic(2)
		j := spoutJob(t, c, topic, kafka.MaxQueue(50))
		j.hold = func(n int) bool { return n == 0 }
		j.start()
		// In several fetches, so that the stuck partition's buffer fills and it is paused.
		for round := 1; round <= 6; round++ {
			c.Produce(kafkatest.Numbers(topic, 2, 200*round-200, 200*round)...)
			j.untilCount(50 + 100*round)
		}
		j.untilCommitted(c, topic, map[int32]int64{0: 0, 1: 600})
		if got := len(j.numbers()); got != 650 {
			t.Fatalf("%d records came, want 50 of one partition and 600 of the other", got)
		}
		j.release()
		j.untilCount(1200)
		j.want(span(0, 1200))
	})
}

func TestUndecodableRecord(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic, letters := filled(c, 1, 2), c.Topic(1)
		c.Produce(&kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte("tw\xff"), Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("7")}}})
		c.Produce(kafkatest.Numbers(topic, 1, 3, 5)...)
		wantError(t, spoutJob(t, c, topic).start().wait(), topic+"/0@2", "invalid syntax", "DeadLetters")

		dead, err := kafka.OpenDeadLetterTopic(t.Context(), at(c), letters)
		must(t, err)
		defer dead.Close()
		newJob(t).from(kafka.Spout(at(c), topic, []string{topic}, number, kafka.ReadToEnd()), gale.DeadLetters(dead.Handle)).run()
		got := c.Records(letters)
		if len(got) != 1 || string(got[0].Key) != "k" || string(got[0].Value) != "tw\xff" || !c.CaughtUp(topic, topic) {
			t.Fatalf("the letters are %v, and the offsets %v", got, c.Committed(topic, topic))
		}
		headers := headersOf(got[0])
		wantError(t, errors.New(headers["gale-cause"]), "invalid syntax")
		if headers["gale-origin"] != topic+"/0@2" || headers["gale-component"] != "in" || headers["trace"] != "7" {
			t.Errorf("the headers are %q", headers)
		}
	})
}

func headersOf(r *kgo.Record) map[string]string {
	headers := map[string]string{}
	for _, header := range r.Headers {
		headers[header.Key] = string(header.Value)
	}
	return headers
}

func TestRebalancesRepeatNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic, produced := c.Topic(6), 0
		var jobs []*job
		all := func() (numbers []int) {
			for _, j := range jobs {
				numbers = append(numbers, j.numbers()...)
			}
			return slices.Sorted(slices.Values(numbers))
		}
		// Records keep coming, and take a while, so that some are open at each handover.
		feedUntilSharedWith := func(j *job) {
			before := len(j.numbers())
			j.until("it has a share", func() bool {
				c.Produce(kafkatest.Numbers(topic, 6, produced, produced+30)...)
				produced += 30
				return len(j.numbers()) > before
			})
		}
		for range 3 {
			j := spoutJob(t, c, topic, kafka.Handover(kafkatest.Patience/4))
			galetest.Inject(j.Topology, "out", func(int) error { time.Sleep(200 * time.Microsecond); return nil })
			jobs = append(jobs, j.start())
			feedUntilSharedWith(j)
		}
		jobs[0].stop()
		feedUntilSharedWith(jobs[2])
		jobs[1].stop()
		jobs[2].until("the group has caught up", func() bool { return c.CaughtUp(topic, topic) })
		if got := all(); !slices.Equal(got, span(0, produced)) {
			t.Errorf("%d records came, %d of them distinct, of %d", len(got), len(slices.Compact(got)), produced)
		}
	})
}

func TestLateAckForAMovedPartitionDoesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := filled(c, 2, 20)
		first, second := spoutJob(t, c, topic, kafka.Handover(50*time.Millisecond)), spoutJob(t, c, topic)
		first.hold = func(int) bool { return true }
		second.hold = func(n int) bool { return n >= 6 }
		first.start().untilCount(20)
		second.start().untilCount(10)
		moved := int32(second.numbers()[0])

		first.release()
		want := map[int32]int64{moved: 3, 1 - moved: 10}
		first.untilCommitted(c, topic, want)
		// A later commit of the first member shows that it leaves the other partition alone.
		c.Produce(&kgo.Record{Topic: topic, Partition: 1 - moved, Value: []byte("20")})
		want[1-moved]++
		first.untilCommitted(c, topic, want)
	})
}

func TestEvictedMemberRejoins(t *testing.T) {
	t.Parallel()
	c, fake := kafkatest.Fake(t)
	topic := filled(c, 1, 10)
	j := spoutJob(t, c, topic, kafka.SessionTimeout(4*time.Second))
	j.hold = func(int) bool { return true }
	j.start().untilCount(10)
	j.mu.Lock()
	late := j.held
	j.held = nil
	j.mu.Unlock()
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.IllegalGeneration})
	j.untilCount(20)

	// The partition is back with the same task, and the old acks do not count for it.
	for _, ack := range late {
		ack()
	}
	j.until("the acks are heard", func() bool { return j.Stats().Component("in").Acked == 10 })
	c.Produce(kafkatest.Numbers(topic, 1, 10, 11)...)
	j.untilLag(11)
	j.release()
	j.untilCommitted(c, topic, map[int32]int64{0: 11})
}

func TestEvictionDuringARebalanceIsNoticed(t *testing.T) {
	t.Parallel()
	c, fake := kafkatest.Fake(t)
	topic := filled(c, 1, 10)
	j := spoutJob(t, c, topic, kafka.SessionTimeout(4*time.Second))
	j.hold = func(n int) bool { return n >= 4 }
	j.start().untilCount(10)
	j.untilCommitted(c, topic, map[int32]int64{0: 4})
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup}, Err: kerr.UnknownMemberID})
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.RebalanceInProgress})

	// The client keeps the partition, which must go on from the group's offset.
	j.untilCount(16)
	if j.want(slices.Sorted(slices.Values(append(span(0, 10), span(4, 10)...)))); !j.reported("evicted from group") {
		t.Error("the eviction was not reported")
	}
	j.release()
	j.untilCommitted(c, topic, map[int32]int64{0: 10})
}

func TestCommitPastTheEndIsReported(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := filled(c, 1, 10)
		var offsets kadm.Offsets
		offsets.AddOffset(topic, 0, 500, -1)
		kafkatest.Until(t, "the offset is set", func() bool { return c.Admin.CommitAllOffsets(t.Context(), topic, offsets) == nil })
		wantError(t, spoutJob(t, c, topic).start().wait(), "no longer reaches offset 500")
		wantError(t, spoutJob(t, c, topic, kafka.ReadToEnd()).start().wait(), "no longer reaches offset 500")
		spoutJob(t, c, topic, kafka.ReadToEnd(), kafka.AllowLoss()).run().want(span(0, 10))
	})
}

func TestTwoMembersReadToTheEnd(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := filled(c, 4, 2000)
		first, second := spoutJob(t, c, topic, kafka.ReadToEnd()).start(), spoutJob(t, c, topic, kafka.ReadToEnd()).start()
		must(t, errors.Join(first.wait(), second.wait()))
		got := slices.Sorted(slices.Values(append(first.numbers(), second.numbers()...)))
		if !slices.Equal(slices.Compact(got), span(0, 2000)) || !c.CaughtUp(topic, topic) {
			t.Errorf("%d records came, and the offsets are %v", len(got), c.Committed(topic, topic))
		}
	})
}

func TestFailedLastCommitIsAnError(t *testing.T) {
	t.Parallel()
	c, fake := kafkatest.Fake(t)
	topic := filled(c, 1, 10)
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.UnknownMemberID, Count: -1})
	j := spoutJob(t, c, topic).start()
	j.untilCount(10)
	j.cancel()
	if err := j.wait(); err != context.Canceled { //nolint:errorlint // a clean stop returns it bare
		wantError(t, err, "will be repeated")
	} else {
		t.Error("the stop looks clean")
	}
}
