package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/txn"
)

func newFakeSite(t *testing.T) *site {
	t.Parallel()
	c, _ := kafkatest.Fake(t)
	return newSiteOn(t, c)
}

func wantLost(t *testing.T, err error, parts ...string) {
	t.Helper()
	if wantError(t, err, append(parts, "AllowLostState")...); !errors.Is(err, kafka.ErrLost) {
		t.Fatalf("%v is not ErrLost", err)
	}
}

func TestStageBeforeACrossingNeverStartsOverUnasked(t *testing.T) {
	for says, lose := range map[string]func(*site, *sqldb.DB){
		"was deleted": func(s *site, _ *sqldb.DB) { s.Delete(s.app + ".state") },
		// Only the note in the database is left to tell.
		"its topic was deleted": func(s *site, _ *sqldb.DB) {
			s.Delete(s.app + ".state.marks")
			s.Recreate(s.app+".state", 1, "cleanup.policy", "compact")
		},
		"was reset": func(s *site, db *sqldb.DB) { _ = db.Reset(s.Context(), "test") },
	} {
		t.Run(says, func(t *testing.T) {
			s := newFakeSite(t)
			db := s.database()
			start := func() *running {
				topology := newTopology()
				return s.start(countDigits(topology, db, s.batches(topology, db)), cluster.Cross("count"))
			}
			s.feed(100)
			w := start()
			w.until("all is counted", func() bool { return counted(db) == 100 })
			w.stop()
			lose(s, db)
			if wantLost(t, start().wait(), says); counted(db) != 100 {
				t.Fatalf("%d were counted", counted(db))
			}
			s.connection.AllowLostState = true
			s.feed(1)
			start().until("it goes on", func() bool { return counted(db) > 100 })
		})
	}
}

func TestDeletedCrossingIsNoticed(t *testing.T) {
	for _, batched := range []bool{false, true} {
		t.Run(fmt.Sprint("batched ", batched), func(t *testing.T) {
			s := newFakeSite(t)
			var seen tally[int64]
			start := func() *running {
				topology := newTopology()
				var numbers gale.Stream[int64]
				if batched {
					numbers = s.batches(topology, s.store())
				} else {
					numbers = s.numbers(topology)
				}
				gale.AddBasicBolt(topology, "bolt", numbers.Global(), each(func(n int64) error { seen.add(n); return nil }))
				return s.start(topology, cluster.Cross("bolt"))
			}
			works := func() {
				s.feed(10)
				w := start()
				w.until("all is seen", func() bool { return seen.distinct() == s.fed })
				w.stop()
			}
			works()
			s.Delete(s.crossingTopic())
			wantLost(t, start().wait(), "tuples on their way")
			s.connection.AllowLostState = true
			works()
		})
	}
}

func TestLaneNoticesALogThatWasCutAndHasGrownAgain(t *testing.T) {
	s := newFakeSite(t)
	store := s.store()
	s.feed(40)
	s.readLanes(store, s.fed)
	// The position is set as if its last five records had come from a leader whose log did not survive.
	details, _ := s.Admin.Metadata(t.Context(), s.input)
	if err := s.Fake.MoveTopicPartition(s.input, 0, (details.Topics[s.input].Partitions[0].Leader+1)%3); err != nil {
		t.Fatal(err)
	}
	s.feed(40)
	state, err := store.Claim(t.Context(), txn.Lane{Topology: "test", Spout: "numbers", Partition: s.input + "/0"})
	from := state.Positions[s.input+"/0"]
	move := txn.Move{Partition: s.input + "/0", From: from, To: bytes.Replace(from, []byte(`"offset":10`), []byte(`"offset":15`), 1)}
	tx, beginErr := store.Begin(t.Context(), txn.Commit{Claim: state.Claim, TxID: state.TxID + 1, Moves: []txn.Move{move}})
	if err != nil || beginErr != nil || tx.Commit(t.Context()) != nil {
		t.Fatal(err, beginErr)
	}
	seen := s.readLanes(store, 40, kafka.AllowLoss())
	seen.wantOnce(t, 40)
}

func TestDifferentKeyFunctionsAreRefused(t *testing.T) {
	for _, batched := range []bool{false, true} {
		t.Run(fmt.Sprint("batched ", batched), func(t *testing.T) {
			s := newFakeSite(t)
			var seen tally[int64]
			var stuck atomic.Bool
			start := func(key func(int64) gale.Key, options ...cluster.Option) *running {
				topology := newTopology()
				var numbers gale.Stream[int64]
				if batched {
					numbers = s.batches(topology, s.store())
				} else {
					numbers = s.numbers(topology)
				}
				gale.AddBasicBolt(topology, "bolt", numbers.ByKey(key), each(func(n int64) error {
					if stuck.Load() && !batched && topology.Stats().Component("numbers").Acked < 400 {
						return gale.Outage(errors.New("not all have crossed yet"))
					} else if stuck.Load() {
						return gale.Permanent(errors.New("left in the topic"))
					}
					seen.add(n)
					return nil
				}))
				return s.start(topology, append(options, cluster.Cross("bolt"))...)
			}
			s.feed(400)
			stuck.Store(true)
			wantError(t, start(gale.IntKey).wait(), "left in the topic")
			stuck.Store(false)
			wantError(t, start(digitKey).wait(), "different key functions", `"bolt"`, "Upgrade")
			start(digitKey, cluster.Upgrade()).until("all is seen", func() bool { return seen.distinct() == s.fed })
		})
	}
}

func TestKeysThatCannotBeCheckedAreNotRefused(t *testing.T) {
	type tagged struct {
		N    int64
		Home int64 `gale:"local"`
	}
	var turn atomic.Int64
	for name, key := range map[string]func(tagged) gale.Key{
		"left behind": func(v tagged) gale.Key { return gale.IntKey(v.Home) },
		"in turn":     func(tagged) gale.Key { return gale.IntKey(turn.Add(1)) },
	} {
		t.Run(name, func(t *testing.T) {
			s, topology := newFakeSite(t), newTopology()
			var seen tally[int64]
			values := gale.AddBasicBolt(topology, "tag", s.numbers(topology).Shuffle(), gale.Func(func(_ context.Context, n int64, out *gale.Emitter[tagged]) error {
				out.Emit(tagged{n, n})
				return nil
			}))
			gale.AddBasicBolt(topology, "bolt", values.ByKey(key), each(func(v tagged) error { seen.add(v.N); return nil }))
			s.feed(1000)
			s.start(topology).until("all is seen", func() bool { return seen.distinct() == s.fed })
		})
	}
}
