package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/txn"
)

func TestCommitterNeedsTheSpoutsStore(t *testing.T) {
	t.Parallel()
	c, _ := kafkatest.Fake(t)
	topic, j, store := c.Topic(1), newJob(t), kafka.NewStore(at(c), "state")
	defer store.Close()
	numbers := txn.AddSpout(j.Topology, "in", txn.NewMemoryStore(), txn.FromSlice(span(0, 1)))
	txn.AddCommitter(j.Topology, "out", numbers.Shuffle(), kafka.Committer(store, topic, asRecord))
	wantError(t, j.start().wait(), "keeps its state elsewhere", "AtLeastOnceCommitter")
}

func TestBatchHeadersFormat(t *testing.T) {
	t.Parallel()
	fixture, err := os.ReadFile("testdata/batch-headers-v1.txt")
	must(t, err)
	c, _ := kafkatest.Fake(t)
	topic, j := c.Topic(1), newJob(t)
	numbers := txn.AddSpout(j.Topology, "in", txn.NewMemoryStore(), txn.FromSlice(span(0, 1)))
	txn.AddCommitter(j.Topology, "out", numbers.Shuffle(), kafka.AtLeastOnceCommitter(at(c), topic, asRecord))
	j.run()
	got := ""
	for _, h := range c.Records(topic)[0].Headers {
		got += fmt.Sprintf("%s: %s\n", h.Key, h.Value)
	}
	if got != strings.ReplaceAll(string(fixture), "\r", "") {
		t.Errorf("the headers are\n%s", got)
	}
}

func TestAtLeastOnceCommitterRepeatsOnlyFailedCommitsAndMarksThem(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic, j, store := c.Topic(1), newJob(t), &flakyStore{Store: txn.NewMemoryStore()}
		numbers := txn.AddSpout(j.Topology, "in", store, txn.FromSlice(span(0, 30)), txn.BatchSize(10), txn.MaxOpen(1))
		failed := false
		passed := gale.AddBasicBolt(j.Topology, "pass", numbers.Shuffle(), gale.Func(func(_ context.Context, n int, out *gale.Emitter[int]) error {
			if out.Emit(n); n == 5 && !failed {
				failed = true
				return errors.New("a passing fault before the commit")
			}
			return nil
		}))
		txn.AddCommitter(j.Topology, "out", passed.Shuffle(), kafka.AtLeastOnceCommitter(at(c), topic, asRecord))
		j.run()

		var batches []string
		records := c.Records(topic)
		for _, r := range records {
			h := headersOf(r)
			batches = append(batches, h["gale-lane"]+" "+h["gale-txid"]+" "+h["gale-attempt"])
		}
		want := slices.Sorted(slices.Values(append(span(0, 30), span(10, 20)...)))
		if batches = slices.Compact(batches); !slices.Equal(numbersIn(c, topic), want) || len(batches) != 4 || !strings.Contains(batches[2], " 2 ") {
			t.Errorf("the topic has %v, in the attempts %q", numbersIn(c, topic), batches)
		}
	})
}

// flakyStore fails the first commit of txid 2, after the committers have run.
type flakyStore struct {
	txn.Store
	failed bool
}

type failingTx struct{ txn.Tx }

func (s *flakyStore) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	tx, err := s.Store.Begin(ctx, commit)
	if err == nil && commit.TxID == 2 && !s.failed {
		s.failed, tx = true, failingTx{tx}
	}
	return tx, err
}

func (tx failingTx) Commit(ctx context.Context) error {
	return errors.Join(tx.Rollback(ctx), gale.Outage(errors.New("connection lost")))
}

func TestAtLeastOnceCommitterWaitsOutAnOutage(t *testing.T) {
	t.Parallel()
	c, fake := kafkatest.Fake(t)
	topic, j := c.Topic(2), newJob(t)
	fault := refuseWrites(fake, kerr.NotEnoughReplicas)
	numbers := txn.AddSpout(j.Topology, "in", txn.NewMemoryStore(), txn.FromSlice(span(0, 50)), gale.Retry(gale.RetryPolicy{Attempts: 1}), gale.MessageTimeout(4*time.Second))
	txn.AddCommitter(j.Topology, "out", numbers.Shuffle(), kafka.AtLeastOnceCommitter(at(c), topic, asRecord))
	j.start().until("the batch was replayed", func() bool {
		lanes := j.Stats().Component("in/coordinator").Lanes
		return len(lanes) > 0 && lanes[0].Replays > 0
	})
	fault.Remove()
	must(t, j.wait())
	if got := slices.Compact(numbersIn(c, topic)); !slices.Equal(got, span(0, 50)) {
		t.Errorf("the topic has %v", got)
	}
}
