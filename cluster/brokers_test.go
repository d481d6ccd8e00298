//go:build soak

package cluster_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/txn"
)

// trap runs what it is armed with in a commit, after the committers before it have written.
type trap struct {
	lane  txn.Lane
	armed chan func(txn.Lane) bool // it reports whether it has sprung
}

func (trap) Execute(context.Context, gale.None, *gale.Emitter[gale.None]) error { return nil }

func (t trap) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	select {
	case spring := <-t.armed:
		if !spring(t.lane) {
			t.armed <- spring
		}
	default:
	}
	return nil
}

// Three applications read one input: from Kafka to Kafka and into PostgreSQL, both
// over a crossing, and a plain one. The brokers die in the first one's commits.
func TestLeadersAndTheCoordinatorDieInACommit(t *testing.T) {
	brokers := testservice.Own(t, testservice.StartKafkaCluster, testservice.Config{}).Brokers
	s := newSiteOn(t, kafkatest.At(t, brokers[0].Addr, brokers[1].Addr, brokers[2].Addr))
	db, before, after := s.database(), s.Topic(2), s.Topic(2)
	app, store, armed := s.app, s.store(), make(chan func(txn.Lane) bool, 1)
	// With one attempt, a failure that is not taken for an outage ends the run.
	newTopology := func() *gale.Topology {
		return gale.New("test", gale.Logger(slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))),
			gale.Retry(gale.RetryPolicy{Attempts: 1}), gale.MessageTimeout(time.Minute), gale.DrainTimeout(kafkatest.Patience))
	}

	topology := newTopology()
	numbers := s.batches(topology, store)
	written := txn.AddCommitter(topology, "before", numbers.Shuffle(), kafka.Committer(store, before, kafka.EncodeJSON[int64](nil)))
	txn.AddCommitter(topology, "trap", written.Global(), txn.PerAttempt(func(a txn.Attempt) trap { return trap{a.Lane, armed} }))
	txn.AddCommitter(topology, "bolt", byKey(numbers), kafka.Committer(store, after, kafka.EncodeJSON[int64](nil)))
	workers := []*running{s.start(topology, cluster.Cross("bolt"))}

	sql, plain := *s, *s
	sql.app, plain.app, topology = app+"-sql", app+"-plain", newTopology()
	workers = append(workers, sql.start(countDigits(topology, db, sql.batches(topology, db)), cluster.Cross("count")))

	var seen tally[int64]
	topology = newTopology()
	gale.AddBasicBolt(topology, "see", byKey(plain.numbers(topology)), each(func(n int64) error { seen.add(n); return nil }))
	workers = append(workers, plain.start(topology))

	until := func(what string, condition func() bool) {
		t.Helper()
		start := time.Now()
		workers[0].until(what, func() bool {
			for _, w := range workers {
				w.until(what, func() bool { return true })
			}
			time.Sleep(200 * time.Millisecond)
			return condition()
		})
		t.Logf("%s after %v", what, time.Since(start).Round(time.Millisecond))
	}
	catchUp := func() {
		t.Helper()
		s.feed(200)
		until("all is done", func() bool { return counted(db) >= s.fed && seen.distinct() >= s.fed && len(s.Records(after)) >= s.fed })
	}
	catchUp()
	state, crossing := app+"-state", s.crossingTopic()
	for _, topic := range []string{app + ".plan", state, state + ".marks", crossing, sql.app + ".state", "gale.groups"} {
		if got := s.Safety(topic); got != "3 2 false" {
			t.Errorf("topic %s: replicas, those in sync and unclean elections are %s", topic, got)
		}
	}

	for _, victim := range []string{s.input, state, crossing, "the coordinator"} {
		killed := make(chan *testservice.Kafka, 1)
		armed <- func(lane txn.Lane) bool {
			key, _ := json.Marshal([]string{"lane", lane.Topology, lane.Spout, lane.Partition})
			id := fmt.Sprintf("%s.%.12x", state, sha256.Sum256(key))
			time.Sleep(300 * time.Millisecond) // for the records to leave
			open, _ := s.Admin.DescribeTransactions(t.Context(), id)
			node := open[id].Coordinator
			if open[id].State != "Ongoing" {
				return false
			}
			if victim != "the coordinator" {
				details, err := s.Admin.Metadata(t.Context(), victim)
				if node = details.Topics[victim].Partitions[0].Leader; err != nil || node < 0 {
					return false
				}
			}
			brokers[node].Crash()
			killed <- brokers[node]
			return true
		}
		until("the broker of "+victim+" is killed", func() bool { s.feed(40); return len(killed) > 0 })
		catchUp()
		if err := (<-killed).Start(); err != nil {
			t.Fatal(err)
		}
		until("all replicas are in sync", func() bool {
			details, err := s.Admin.Metadata(t.Context())
			behind := 0
			details.Topics.EachPartition(func(p kadm.PartitionDetail) { behind += len(p.Replicas) - len(p.ISR) })
			return err == nil && behind == 0
		})
	}
	catchUp()
	for _, w := range workers {
		w.stop()
	}

	if counted(db) != s.fed || scalar(db, "SELECT count(DISTINCT count) FROM digits") != 1 {
		t.Errorf("%d were counted, want %d, evenly", counted(db), s.fed)
	}
	for _, topic := range []string{before, after} {
		var results tally[string]
		for _, r := range s.Records(topic) {
			results.add(string(r.Value))
		}
		results.wantOnce(t, s.fed)
	}
	t.Logf("all %d numbers took effect once", s.fed)
}
