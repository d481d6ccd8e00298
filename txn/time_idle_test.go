package txn_test

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/txnrun"
	"github.com/gale/gale/txn"
)

func TestAQuietPartitionLetsGoAfterAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, records := newDiary(), endlessTopicOf(map[string][]int{"a": {20}, "b": {50}, "empty": nil})
		job := d.job(timed(records.partitioned()))
		stop := start(t, job)
		held := func(by string, quiet ...string) {
			t.Helper()
			want(t, "held by", laneStats(job)[0].HeldBy, by)
			want(t, "quiet", laneStats(job)[0].Quiet, quiet)
		}
		time.Sleep(30 * time.Second)
		records.add("b", 60)
		time.Sleep(29 * time.Second)
		d.wantStory(t, "[20 50] -", "[60] -")
		held(`in: partition "empty"`)
		time.Sleep(2 * time.Second)
		d.wantStory(t, "[20 50] -", "[60] -", "[] 55")
		held(`in: partition "b"`)

		time.Sleep(3 * time.Minute)
		held("in", "in")
		want(t, "txid while idle", stateOf(t, d.store).TxID, 3)

		records.add("a", 54, 56)
		records.add("b", 70)
		time.Sleep(time.Second)
		d.wantStory(t, "[20 50] -", "[60] -", "[] 55", "[56 70] 55")
		want(t, "refused", d.refused(), []int{54})
		held(`in: partition "a"`)
		want(t, "stop", stop(), nil)
		want(t, "txid after a stop", stateOf(t, d.store).TxID, 4)
	})
}

// stalling gives nothing of partition "a" while stalled has a cause: io.EOF stands for being busy.
type stalling struct {
	consumer
	stalled atomic.Pointer[error]
}

func (s *stalling) Read(ctx context.Context, partition string, from, limit int) (txn.Part[int, int], error) {
	switch cause := s.stalled.Load(); {
	case partition != "a" || cause == nil:
		return s.consumer.Read(ctx, partition, from, limit)
	case errors.Is(*cause, io.EOF):
		return txn.Part[int, int]{Busy: true}, nil
	default:
		return txn.Part[int, int]{}, *cause
	}
}

func TestAPartitionThatCannotBeReadIsNotQuiet(t *testing.T) {
	for name, cause := range map[string]error{"busy": io.EOF, "down": errDown} {
		bubble(t, name, func(t *testing.T) {
			d, s := newDiary(), &stalling{consumer: consumer{topic: endlessTopicOf(map[string][]int{"a": {20}, "b": {50}})}}
			s.stalled.Store(&cause)
			start(t, d.job(timed(txn.Partitioned(just(s)), txn.FollowClock())))
			time.Sleep(2 * time.Minute)
			s.stalled.Store(nil)
			time.Sleep(5 * time.Second)
			d.wantStory(t, "[50] -", "[20] 15")
		})
	}
}

func TestTimeFollowsTheClockOnlyWhenSomethingIsDue(t *testing.T) {
	for name, c := range map[string]struct {
		source func(txn.Source[int]) timedSource
		story  []string
	}{
		"by default": {func(s txn.Source[int]) timedSource { return timed(s) }, []string{"[999] 994"}},
		"if asked":   {func(s txn.Source[int]) timedSource { return timed(s, txn.FollowClock()) }, []string{"[999] 994", "[] 1001"}},
		"clocked":    {txn.Clocked[int], []string{"[999] 1000", "[] 1001"}},
	} {
		bubble(t, name, func(t *testing.T) {
			d := newDiary()
			d.timers(instant(1001), event.Never)
			start(t, d.job(c.source(endlessTopicOf(map[string][]int{"a": {999}}).partitioned())))
			time.Sleep(8 * time.Minute)
			d.wantStory(t, c.story...)
			d.checkTime(t)
			if first := d.all()[0]; name == "clocked" {
				want(t, "time", first.events[0].Time, first.Time.Clock)
			}
		})
	}
}

func TestClockTimersFireWithoutInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, records := newDiary(), endlessTopicOf(map[string][]int{"a": {20}})
		d.timers(event.Never, instant(1001)+123)
		stop := start(t, d.job(timed(records.partitioned())))
		time.Sleep(3 * time.Minute)
		d.wantStory(t, "[20] 15", "[] 15")
		want(t, "clock", d.all()[1].Time.Clock, instant(1001)+123)

		d.timers(event.Never, instant(1010))
		records.add("a", 21)
		time.Sleep(time.Second)
		want(t, "stop", stop(), nil)
		time.Sleep(time.Hour)
		records.endless = false
		mustRun(t, d.job(timed(records.partitioned())))
		d.wantStory(t, "[20] 15", "[] 15", "[21] 16", "[] 16", "[] end?")
	})
}

func TestAFailingTimerEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDiary()
		d.timers(event.Never, instant(1001))
		set := d.finish
		d.finish = func(ctx context.Context, a txn.Attempt) error {
			if a.TxID > 1 {
				return errBoom
			}
			return set(ctx, a)
		}
		wantError(t, runJob(t, d.job(timed(endlessTopicOf(map[string][]int{"a": {20}}).opaque()))), "txid 2", "boom", "6 failures")
	})
}

func TestTheEndOfFiniteInput(t *testing.T) {
	for _, kind := range []string{"partitioned", "opaque"} {
		bubble(t, kind, func(t *testing.T) {
			d, records := newDiary(), topicOf(map[string][]int{"a": nil})
			var provisional list[int64]
			d.store = &beginning{d.store, func(c txn.Commit) {
				if c.Provisional {
					provisional.add(c.TxID)
				}
			}}
			run := func(options ...gale.SpoutOption) error {
				if kind == "opaque" {
					return runJob(t, d.job(timed(records.opaque()), options...))
				}
				return runJob(t, d.job(timed(records.partitioned()), options...))
			}
			want(t, "no input", run(), nil)
			d.wantStory(t)

			records.add("a", 20)
			d.finish = func(_ context.Context, a txn.Attempt) error {
				if a.Time.Provisional {
					return errBoom
				}
				return nil
			}
			wantError(t, run(), "txid 2", "6 failures")
			d.finish, provisional.items = nil, nil
			want(t, "making up for it", run(), nil)
			d.wantStory(t, "[20] 15", "[] end?")

			before := stateOf(t, d.store)
			time.Sleep(time.Hour)
			want(t, "no new input", run(), nil)
			before.Epoch++
			want(t, "state", stateOf(t, d.store), before)

			records.add("a", 16)
			want(t, "more input", run(), nil)
			want(t, "after a provisional batch", []bool{d.all()[2].AfterProvisional, d.all()[3].AfterProvisional}, []bool{true, false})
			want(t, "closing", run(txn.Final()), nil)
			want(t, "closing again", errors.Join(run(txn.Final()), run()), nil)
			d.wantStory(t, "[20] 15", "[] end?", "[16] 15", "[] end?", "[] end")
			want(t, "stored", d.time(t), txn.LaneTime{Watermark: minute(15), Closed: true})
			want(t, "the store was told", provisional.all(), []int64{2, 4})
			want(t, "seen by a committer that cannot undo", d.plain, []string{"1", "3", "5"})

			records.add("a", 30)
			want(t, "too late", run(), nil)
			wantError(t, d.letters()[0].Cause, "closed all results for good")
			want(t, "txid", stateOf(t, d.store).TxID, 6)
			d.checkTime(t)
		})
	}
}

// beginning is a store without keyed state that shows each commit.
type beginning struct {
	txn.Store
	see func(txn.Commit)
}

func (b *beginning) Begin(ctx context.Context, c txn.Commit) (txn.Tx, error) {
	b.see(c)
	return b.Store.Begin(ctx, c)
}

func TestAStopIsNotTheEndOfInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDiary()
		d.finish = func(context.Context, txn.Attempt) error { time.Sleep(2 * time.Second); return nil }
		stop := start(t, d.job(timed(txn.FromSlice([]int{20})), txn.Final(), txn.BatchSize(9)))
		time.Sleep(time.Second)
		want(t, "stop", stop(), nil)
		d.wantStory(t, "[20] 15")
	})
}

func TestADetourHoldsTimeAndPutsProvisionalResultsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, records := newDiary(), topicOf(map[string][]int{"a": {20}})
		again := txn.FromSlice([]event.Of[int]{{Value: 99, Stamp: event.Stamp{Time: instant(99), Watermark: instant(15)}}})
		mustRun(t, d.job(txn.Detour(timed(records.partitioned()), "again", again, false)))
		records.add("a", 21)
		mustRun(t, d.job(txn.Detour(timed(records.partitioned()), "again", again, true), txn.Final()))
		mustRun(t, d.job(txn.Detour(timed(records.partitioned()), "again", again, false)))
		d.wantStory(t, "[20] 15", "[] end?", "[99] 15", "[] end?", "[21] 16", "[] end?")
	})
}

func TestUseStateRefusesWhatCannotKeepIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDiary()
		d.timers(event.Never, event.Never)
		events := txn.FromSlice([]event.Of[int]{{Value: 1}})
		clustered := context.WithValue(t.Context(), txnrun.OneOwnerKey{}, func(string) error { return nil })
		wantError(t, d.job(events).Run(clustered), `bolt "events"`, "cluster.Run", "txn.AddStatefulBolt")
		d.store = newDatabase()
		wantError(t, runJob(t, d.job(events)), `bolt "events"`, "SQLite or PostgreSQL")
		want(t, "epoch", stateOf(t, d.store).Epoch, 0)
	})
}
