package txn

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/txn"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }

// rig has two stores on one topic, as two processes would, and a topic for results.
type rig struct {
	*testing.T
	kafka   *kafkatest.Cluster
	results string
	a, b    *Store
}

func newRig(t *testing.T) rig {
	t.Parallel()
	r := rig{T: t, kafka: kafkatest.Real(t)}
	r.results = r.kafka.Topic(1)
	connection := conn.Settings{Brokers: r.kafka.Brokers}
	r.a, r.b = New(connection, r.results+"-state"), New(connection, r.results+"-state")
	t.Cleanup(r.a.Close)
	t.Cleanup(r.b.Close)
	return r
}

func laneOf(partition string) txn.Lane {
	return txn.Lane{Topology: "t", Spout: "s", Partition: partition}
}

func (r rig) retry(f func() error) (err error) {
	kafkatest.Until(r, "the outage is over", func() bool { err = f(); return !errors.Is(err, gale.ErrOutage) })
	return err
}

func (r rig) must(f func() error) {
	r.Helper()
	if err := r.retry(f); err != nil {
		r.Fatal(err)
	}
}

func (r rig) claim(s *Store, partition string) (state txn.LaneState) {
	r.must(func() (err error) { state, err = s.Claim(r.Context(), laneOf(partition)); return err })
	return state
}

func (r rig) load(s *Store, partition string) (state txn.LaneState) {
	r.must(func() (err error) { state, err = s.Load(r.Context(), laneOf(partition)); return err })
	return state
}

// begin opens the next transaction, which moves partition p, and has the broker take a result.
func (r rig) begin(s *Store, state txn.LaneState, result string) txn.Tx {
	var tx txn.Tx
	r.must(func() (err error) {
		tx, err = s.Begin(r.Context(), txn.Commit{Claim: state.Claim, TxID: state.TxID + 1, Moves: []txn.Move{{Partition: "p", From: state.Positions["p"], To: []byte(result)}}})
		return err
	})
	_ = tx.(*Tx).produce(r.Context(), []*kgo.Record{{Topic: r.results, Value: []byte(result)}}, func() {})
	_ = tx.(*Tx).client.Flush(r.Context())
	return tx
}

func (r rig) commit(s *Store, state txn.LaneState, result string) {
	r.Helper()
	if err := r.begin(s, state, result).Commit(r.Context()); err != nil {
		r.Fatal(err)
	}
}

func (r rig) wantResults(want string) {
	r.Helper()
	var got []string
	for _, record := range r.kafka.Records(r.results) {
		got = append(got, string(record.Value))
	}
	if fmt.Sprint(got) != want {
		r.Errorf("the results are %v, want %s", got, want)
	}
}

func TestZombieIsFenced(t *testing.T) {
	for name, lanes := range map[string][2]string{"same lane": {"p", "p"}, "one to many": {"", "p"}, "many to one": {"p", ""}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			old := r.claim(r.a, lanes[0])
			r.commit(r.a, old, "first")
			old = r.load(r.a, lanes[0])
			frozen := r.begin(r.a, old, "zombie")
			successor := r.claim(r.b, lanes[1])
			if string(successor.Positions["p"]) != "first" {
				t.Errorf("the successor starts at %+v", successor)
			}
			if frozen.Commit(t.Context()) == nil || r.load(r.a, lanes[0]).Claim == old.Claim {
				t.Error("the zombie goes on")
			}
			if err := r.retry(func() error { return r.a.Save(t.Context(), old.Claim, txn.OpenBatch{TxID: 2}) }); !errors.Is(err, txn.ErrFenced) {
				t.Errorf("the zombie's Save: %v", err)
			}
			r.commit(r.b, successor, "second") // the zombie's attempts have not disturbed it
			r.wantResults("[first second]")
		})
	}
}

func TestLaneGoesOnAfterALostSessionAndAfterAReset(t *testing.T) {
	r := newRig(t)
	state := r.claim(r.a, "p")
	r.must(func() error {
		return r.a.Save(t.Context(), state.Claim, txn.OpenBatch{TxID: 1, Metadata: []byte("one")})
	})
	r.must(func() error { return r.begin(r.a, state, "rolled back").Rollback(t.Context()) })
	broken := r.begin(r.a, state, "cut off")
	broken.(*Tx).client.Close()
	if broken.Commit(t.Context()) == nil {
		t.Fatal("a closed client has committed")
	}
	if now := r.load(r.a, "p"); now.Claim != state.Claim || now.TxID != 0 || len(now.Open) != 1 || string(now.Open[0].Metadata) != "one" {
		t.Fatalf("the lane is %+v", now)
	}
	r.commit(r.a, state, "kept")
	if _, err := r.a.Begin(t.Context(), txn.Commit{Claim: state.Claim, TxID: 2, Moves: []txn.Move{{Partition: "p", To: []byte("x")}}}); !errors.Is(err, txn.ErrFenced) {
		t.Errorf("a move from the wrong position: %v", err)
	}
	next := r.claim(r.b, "p")
	if lanes, err := r.b.Lanes(t.Context(), "t"); err != nil || len(lanes) != 1 || lanes[0].Epoch != 2 || lanes[0].TxID != 1 || len(lanes[0].Open) != 0 {
		t.Errorf("the lanes are %+v, %v", lanes, err)
	}
	r.must(func() error { return r.a.Reset(t.Context(), "t") })
	if fresh := r.claim(r.b, "p"); fresh.Lineage == next.Lineage || fresh.Epoch != 1 || fresh.TxID != 0 || len(fresh.Positions) != 0 {
		t.Errorf("after a reset the lane is %+v", fresh)
	}
	r.wantResults("[kept]")
}

// flushState takes a transaction as far as a worker that stops just before it asks to commit.
func (r rig) flushState(open txn.Tx) *Tx {
	tx := open.(*Tx)
	if err := tx.client.ProduceSync(r.Context(), tx.records...).FirstErr(); err != nil {
		r.Fatal(err)
	}
	return tx
}

func TestAbortedStateIsNotRead(t *testing.T) {
	r := newRig(t)
	frozen := r.flushState(r.begin(r.a, r.claim(r.a, "p"), "zombie"))
	if successor := r.claim(r.b, "p"); successor.TxID != 0 || len(successor.Positions) != 0 {
		t.Errorf("the successor starts at %+v", successor)
	}
	if frozen.Commit(t.Context()) == nil {
		t.Error("the zombie has committed")
	}
}

func TestCommitWhoseAnswerIsLostIsFoundBehindAnOpenTransaction(t *testing.T) {
	r := newRig(t)
	state := r.claim(r.a, "p")
	endOther := r.kafka.Begin(r.a.log.laneRecord(txn.LaneState{Claim: txn.Claim{Lane: laneOf("other"), Epoch: 1}}, false))
	tx := r.flushState(r.begin(r.a, state, "once"))
	if err := tx.client.EndTransaction(t.Context(), kgo.TryCommit); err != nil {
		t.Fatal(err)
	}
	if tx.client.Close(); tx.Commit(t.Context()) == nil {
		t.Fatal("a closed client has committed")
	}
	kafkatest.Until(t, "Load says what it waits for", func() bool {
		hurried, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		now, err := r.a.Load(hurried, laneOf("p"))
		if err == nil {
			t.Fatalf("Load has not waited, and says %+v", now)
		}
		return strings.Contains(err.Error(), "waiting for the transaction at offset")
	})
	endOther(false)
	if now := r.load(r.a, "p"); now.Claim != state.Claim || now.TxID != 1 {
		t.Errorf("the lane is %+v", now)
	}
	r.wantResults("[once]")
}

func TestRenameKeepsProgressAndFencesBothNames(t *testing.T) {
	r := newRig(t)
	from, to := laneOf(""), txn.Lane{Topology: "new", Spout: "name"}
	old := r.claim(r.a, "p")
	r.commit(r.a, old, "first")
	r.must(func() error { return r.a.SaveShape(t.Context(), from, []byte("shape")) })
	r.must(func() error { return r.b.Rename(t.Context(), from, to) })
	if err := r.retry(func() error { return r.a.Save(t.Context(), old.Claim, txn.OpenBatch{TxID: 2}) }); !errors.Is(err, txn.ErrFenced) {
		t.Errorf("a Save under the old name: %v", err)
	}
	var now txn.LaneState
	r.must(func() (err error) {
		now, err = r.b.Claim(t.Context(), txn.Lane{Topology: "new", Spout: "name", Partition: "p"})
		return err
	})
	if now.Lineage != old.Lineage || now.TxID != 1 || now.Epoch != 3 || string(now.Positions["p"]) != "first" {
		t.Errorf("the lane is %+v", now)
	}
	if spouts, err := r.b.Spouts(t.Context()); err != nil || !reflect.DeepEqual(spouts, []txn.SpoutState{{Spout: to, Batches: 1, Shape: []byte("shape")}}) {
		t.Errorf("the spouts are %+v, %v", spouts, err)
	}
}

func TestCommitThatOutlivesItsTimeoutGetsALongerOne(t *testing.T) {
	r := newRig(t)
	r.a.timeout = time.Second
	state := r.claim(r.a, "p")
	slow := r.begin(r.a, state, "too slow")
	kafkatest.Until(t, "the broker has aborted it", func() bool { return r.kafka.Ends(r.results)[0] > 1 })
	if err := slow.Commit(t.Context()); !errors.Is(err, gale.ErrOutage) || !strings.Contains(err.Error(), "timeout is 1s") || r.a.transactionTimeout() != 2*time.Second {
		t.Fatalf("got %v", err)
	}
	r.a.timeout = time.Minute // this machine may be slow
	r.commit(r.a, r.load(r.a, "p"), "in time")
	r.wantResults("[in time]")
}
