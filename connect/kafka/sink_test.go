package kafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/internal/test/kafkatest"
)

func numbersIn(c *kafkatest.Cluster, topic string) (numbers []int) {
	for _, r := range c.Records(topic) {
		n, _ := strconv.Atoi(string(r.Value))
		numbers = append(numbers, n)
	}
	return slices.Sorted(slices.Values(numbers))
}

func TestSinkPartitionsKeysAsJavaDoes(t *testing.T) {
	// From the Java client's Utils.murmur2, for 12 partitions.
	want := map[string]int32{"": 9, "a": 4, "ab": 2, "abc": 3, "gale": 2, "user-1042": 4, "Zürich": 1, "日本語": 10, "a key of some thirty bytes or so": 3}
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic, j, feed := c.Topic(12), newJob(t), galetest.NewOpenFeed[string]()
		for key := range want {
			feed.Send(key)
		}
		feed.Close()
		gale.AddBolt(j.Topology, "out", gale.AddSpout(j.Topology, "in", feed.Spout).Shuffle(), kafka.Sink(at(c), topic, kafka.EncodeJSON(func(s string) string { return s })))
		j.run()
		records := c.Records(topic)
		for _, r := range records {
			if key := string(r.Key); r.Partition != want[key] || string(r.Value) != `"`+key+`"` {
				t.Errorf("%q is in partition %d with the value %s, want partition %d", key, r.Partition, r.Value, want[key])
			}
		}
		if len(records) != len(want) {
			t.Errorf("%d records were written, want %d", len(records), len(want))
		}
	})
}

func TestSinkBlamesOnlyTheRecordsAtFault(t *testing.T) {
	t.Parallel()
	c := kafkatest.Real(t)
	topic, j := c.Topic(1, "cleanup.policy", "compact", "max.message.bytes", "2000"), newJob(t)
	causes := map[int]error{}
	numbers := gale.AddSpout(j.Topology, "in", gale.FromSeq(slices.Values(span(0, 400))), gale.DeadLetters(func(_ context.Context, letter gale.DeadLetter) error {
		causes[letter.Value.(int)] = letter.Cause
		return nil
	}))
	gale.AddBolt(j.Topology, "out", numbers.Shuffle(), kafka.Sink(at(c), topic, func(n int) (kafka.Record, error) {
		r, _ := asRecord(n)
		switch r.Key = r.Value; n {
		case 200:
			r.Key = nil
		case 201:
			r.Value = make([]byte, 5000)
			rand.Read(r.Value)
		case 202:
			return r, errors.New("no form")
		case 203:
			return r, kafka.ErrSkip
		}
		return r, nil
	}))
	j.run()
	wantError(t, causes[200], "needs keys")
	wantError(t, causes[201], "max.message.bytes")
	wantError(t, causes[202], "no form")
	if got := numbersIn(c, topic); len(causes) != 3 || !slices.Equal(got, append(span(0, 200), span(204, 400)...)) {
		t.Errorf("%d records were written, and the dead letters are %v", len(got), causes)
	}
}

func TestSinkGoesOnWithARecreatedTopic(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic, j, feed := c.Topic(1), newJob(t), galetest.NewOpenFeed[int]()
		gale.AddBolt(j.Topology, "out", gale.AddSpout(j.Topology, "in", feed.Spout, gale.Retry(gale.RetryPolicy{Attempts: 1})).Shuffle(), kafka.Sink(at(c), topic, asRecord))
		feed.Send(1)
		j.start().until("the first is written", func() bool { return len(feed.Acked()) == 1 })
		c.Recreate(topic, 1)
		feed.Send(2)
		feed.Close()
		must(t, j.wait())
		if got := slices.Compact(numbersIn(c, topic)); !slices.Equal(got, []int{2}) {
			t.Errorf("the topic has %v", got)
		}
	})
}

func refuseWrites(fake *kfake.Cluster, err *kerr.Error) *kfake.FaultHandle {
	return fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: err, Count: -1})
}

func TestSinkWaitsOutAnOutage(t *testing.T) {
	t.Parallel()
	for _, cause := range []*kerr.Error{kerr.NotEnoughReplicas, kerr.TopicAuthorizationFailed} {
		t.Run(cause.Message, func(t *testing.T) {
			t.Parallel()
			c, fake := kafkatest.Fake(t)
			topic, j, feed := c.Topic(2), newJob(t), galetest.NewFeed(span(0, 50)...)
			fault := refuseWrites(fake, cause)
			// With one attempt, any failure that is not an outage would end the run.
			numbers := gale.AddSpout(j.Topology, "in", feed.Spout, gale.Retry(gale.RetryPolicy{Attempts: 1}), gale.MessageTimeout(4*time.Second), gale.MaxPending(50))
			gale.AddBolt(j.Topology, "out", numbers.Shuffle(), kafka.Sink(at(c), topic, asRecord))
			j.start().until("records have failed in an outage", func() bool { return j.inOutage() && j.Stats().Component("in").Failed > 50 })
			feed.WantAcked(t)
			fault.Remove()
			must(t, j.wait())
			if got := slices.Compact(numbersIn(c, topic)); !slices.Equal(got, span(0, 50)) {
				t.Errorf("the topic has %v", got)
			}
		})
	}
}

func TestDeadLetterTopicWaitsOutAnOutage(t *testing.T) {
	t.Parallel()
	c, fake := kafkatest.Fake(t)
	topic := c.Topic(1)
	dead, err := kafka.OpenDeadLetterTopic(t.Context(), at(c), topic)
	must(t, err)
	defer dead.Close()
	fault := refuseWrites(fake, kerr.NotEnoughReplicas)
	if err := dead.Handle(t.Context(), gale.DeadLetter{Value: 7}); !errors.Is(err, gale.ErrOutage) {
		t.Fatalf("got %v, want an outage", err)
	}
	fault.Remove()
	kafkatest.Until(t, "the letter is taken", func() bool { return dead.Handle(t.Context(), gale.DeadLetter{Value: 7}) == nil })
	if got := slices.Compact(numbersIn(c, topic)); !slices.Equal(got, []int{7}) {
		t.Errorf("the topic has %v", got)
	}
}
