package kafka_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/txn"
)

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// onEachWriter has the numbers below n written by the sink and by both committers, with dead letters to a second topic.
func onEachWriter(t *testing.T, n int, settings []string, encode func(int) (kafka.Record, error), check func(t *testing.T, written, letters []*kgo.Record)) {
	t.Parallel()
	// A letter has the record's value, so that it is as large.
	encodeLetter := func(letter gale.DeadLetter) (kafka.Record, error) {
		if n, ok := letter.Value.(int); ok {
			letter.Value, _ = encode(n)
		}
		return kafka.EncodeLetter(letter)
	}
	for _, writer := range []string{"sink", "at least once", "exactly once"} {
		t.Run(writer, func(t *testing.T) {
			onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
				topic, letters, j := c.Topic(1, settings...), c.Topic(1, "max.message.bytes", "2000"), newJob(t)
				if writer == "sink" {
					dead, err := kafka.OpenDeadLetterTopic(t.Context(), at(c), letters)
					must(t, err)
					defer dead.Close()
					numbers := gale.AddSpout(j.Topology, "in", gale.FromSeq(slices.Values(span(0, n))), gale.DeadLetters(func(ctx context.Context, letter gale.DeadLetter) error {
						letter.Value, _ = encode(letter.Value.(int))
						return dead.Handle(ctx, letter)
					}))
					gale.AddBolt(j.Topology, "out", numbers.Shuffle(), kafka.Sink(at(c), topic, encode))
				} else {
					store := kafka.NewStore(at(c), topic+"-state")
					defer store.Close()
					write, putAside := kafka.Committer(store, topic, encode), kafka.Committer(store, letters, encodeLetter)
					if writer == "at least once" {
						write, putAside = kafka.AtLeastOnceCommitter(at(c), topic, encode), kafka.AtLeastOnceCommitter(at(c), letters, encodeLetter)
					}
					numbers := txn.AddSpout(j.Topology, "in", store, txn.FromSlice(span(0, n)), txn.BatchSize(n))
					txn.AddCommitter(j.Topology, "letters", txn.DeadLetters.Of(txn.AddCommitter(j.Topology, "out", numbers.Shuffle(), write)).Shuffle(), putAside)
				}
				j.run()
				check(t, c.Records(topic), c.Records(letters))
			})
		})
	}
}

func TestBrokerJudgesSizesAndALetterAlwaysFits(t *testing.T) {
	text := bytes.Repeat([]byte("a line that comes again\n"), 4000)
	onEachWriter(t, 40, []string{"max.message.bytes", "4000"}, func(n int) (kafka.Record, error) {
		switch n {
		case 7:
			return kafka.Record{Value: text}, nil
		case 9:
			return kafka.Record{Key: []byte("k"), Value: noise(50_000)}, nil
		}
		return kafka.Record{Value: noise(40 * 300)[n*300:][:300]}, nil // too much for one batch
	}, func(t *testing.T, written, letters []*kgo.Record) {
		if len(written) != 39 || !slices.ContainsFunc(written, func(r *kgo.Record) bool { return bytes.Equal(r.Value, text) }) || len(letters) != 1 {
			t.Fatalf("%d records were written, and %d letters", len(written), len(letters))
		}
		letter, headers := letters[0], headersOf(letters[0])
		if len(letter.Value) < 500 || !bytes.HasPrefix(noise(50_000), letter.Value) || string(letter.Key) != "k" || headers["gale-cut"] == "" || !strings.Contains(headers["gale-cause"], "too large") {
			t.Errorf("the letter has %d bytes and the headers %q", len(letter.Value), headers)
		}
	})
}

func TestCommitterPutsAsideWhatTheBrokerRefuses(t *testing.T) {
	t.Parallel()
	c := kafkatest.Real(t)
	topic, letters, j := c.Topic(2, "cleanup.policy", "compact"), c.Topic(1), newJob(t)
	store := kafka.NewStore(at(c), topic+"-state")
	defer store.Close()
	numbers := txn.AddSpout(j.Topology, "in", store, txn.FromSlice(span(0, 50)), txn.BatchSize(50), gale.Retry(gale.RetryPolicy{Attempts: 1}))
	written := txn.AddCommitter(j.Topology, "out", numbers.Shuffle(), kafka.Committer(store, topic, func(n int) (kafka.Record, error) {
		r, _ := asRecord(n)
		if n != 20 {
			r.Key = r.Value
		}
		if n == 21 {
			r.Time = time.Now().AddDate(1, 0, 0)
		}
		return r, nil
	}))
	txn.AddCommitter(j.Topology, "letters", txn.DeadLetters.Of(written).Shuffle(), kafka.Committer(store, letters, kafka.EncodeLetter))
	j.run()
	if got, dead := numbersIn(c, topic), numbersIn(c, letters); !slices.Equal(got, append(span(0, 20), span(22, 50)...)) || !slices.Equal(dead, []int{20, 21}) {
		t.Errorf("%v were written, and the dead letters are %v", got, dead)
	}
}

func TestCommitterFindsALimitThatItMayNotRead(t *testing.T) {
	t.Parallel()
	c, fake := kafkatest.Fake(t)
	topic, j, store := c.Topic(1, "max.message.bytes", "2000"), newJob(t), kafka.NewStore(at(c), "state")
	defer store.Close()
	forbid(fake, kmsg.DescribeConfigs, topic)
	numbers := txn.AddSpout(j.Topology, "in", store, txn.FromSlice(span(0, 20)), txn.BatchSize(20))
	txn.AddCommitter(j.Topology, "out", numbers.Shuffle(), kafka.Committer(store, topic, func(n int) (kafka.Record, error) {
		return kafka.Record{Value: noise(20 * 500)[n*500:][:500]}, nil
	}))
	if j.run(); len(c.Records(topic)) != 20 {
		t.Errorf("%d records were written", len(c.Records(topic)))
	}
}

func TestCommitterWaitsForARevokedRight(t *testing.T) {
	t.Parallel()
	for _, cause := range []*kerr.Error{kerr.TopicAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed} {
		t.Run(cause.Message, func(t *testing.T) {
			t.Parallel()
			c, fake := kafkatest.Fake(t)
			k := newCopier(t, c)
			j := k.job(at(c)).start()
			j.until("all is copied", func() bool { return len(c.Records(k.out)) == 10 })
			fault := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: k.out, Err: cause, Count: -1})
			c.Produce(kafkatest.Numbers(k.in, 1, 10, 20)...)
			j.until("it has tried for a while", func() bool { return fault.Hits() > 3 })
			fault.Remove()
			j.until("all is copied", func() bool { return len(c.Records(k.out)) >= 20 })
			j.stop()
			k.want(20)
		})
	}
}

// dawdler holds up a commit after the committer before it has written.
type dawdler struct{ delay time.Duration }

func (dawdler) Execute(context.Context, gale.None, *gale.Emitter[gale.None]) error { return nil }

func (d dawdler) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	time.Sleep(d.delay)
	return nil
}

func TestTransactionTimeoutKeepsToTheBrokersLimit(t *testing.T) {
	t.Parallel()
	run := func(limit string, delay time.Duration) error {
		c, _ := kafkatest.Fake(t, kfake.BrokerConfigs(map[string]string{"transaction.max.timeout.ms": limit}))
		j, store := newJob(t), kafka.NewStore(at(c), "state")
		defer store.Close()
		numbers := txn.AddSpout(j.Topology, "in", store, txn.FromSlice(span(0, 5)), gale.Retry(gale.RetryPolicy{Attempts: 1}))
		written := txn.AddCommitter(j.Topology, "out", numbers.Shuffle(), kafka.Committer(store, c.Topic(1), asRecord))
		txn.AddCommitter(j.Topology, "dawdle", written.Global(), txn.PerAttempt(func(txn.Attempt) dawdler { return dawdler{delay} }))
		return j.start().wait()
	}
	must(t, run("30000", 0))
	wantError(t, run("100", 0), "refuse a transaction timeout", "transaction.max.timeout.ms")
	wantError(t, run("2000", 3*time.Second), "its transaction timeout is 1.875s", "transaction.max.timeout.ms")
}
