package txn_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

// In the tests of time a record is its own time, in minutes. A bubble's clock starts at minute 1000, and 0 is no time.
var minuteZero = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Add(-1000 * time.Minute)

func minute(n int) time.Time {
	if n == 0 {
		return time.Time{}
	}
	return minuteZero.Add(time.Duration(n) * time.Minute)
}

func instant(n int) event.Time { return event.TimeOf(minute(n)) }

func minutes(t event.Time) string {
	switch t {
	case event.BeginningOfTime:
		return "-"
	case event.EndOfTime:
		return "end"
	}
	return fmt.Sprint(int(t.UTC().Sub(minuteZero).Minutes()))
}

type timedSource = txn.Source[event.Of[int]]

// timed allows 5 minutes.
func timed(source txn.Source[int], options ...txn.TimeOption) timedSource {
	return txn.Timed(source, minute, 5*time.Minute, options...)
}

func topicOf(partitions map[string][]int) *topic { return &topic{records: partitions} }

func endlessTopicOf(partitions map[string][]int) *topic {
	return &topic{records: partitions, endless: true}
}

// diary has what the last attempt at each txid brought to the committers of some runs.
type diary struct {
	store txn.Store
	// finish, if set, is called by the committer that can undo, which is stateful if there is a space.
	finish func(context.Context, txn.Attempt) error
	space  *txn.Space

	mu      sync.Mutex
	batches map[int64]*noted
	plain   []string // the txids that a committer saw which cannot undo
}

type noted struct {
	txn.Attempt
	events  []event.Of[int]
	letters []gale.DeadLetter
}

func newDiary() *diary { return &diary{store: txn.NewMemoryStore(), batches: map[int64]*noted{}} }

type keeper[T any] struct {
	tuples []T
	finish func(context.Context, []T) error
}

func (k *keeper[T]) Execute(_ context.Context, tuple T, _ *gale.Emitter[gale.None]) error {
	k.tuples = append(k.tuples, tuple)
	return nil
}

func (k *keeper[T]) FinishBatch(ctx context.Context, _ *gale.Emitter[gale.None]) error {
	return k.finish(ctx, k.tuples)
}

type undoable struct{ keeper[event.Of[int]] }

func (*undoable) CanUndo() {}

func (d *diary) note(a txn.Attempt, f func(*noted)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch n := d.batches[a.TxID]; {
	case n == nil || n.Lineage != a.Lineage || n.ID < a.ID:
		d.batches[a.TxID] = &noted{Attempt: a}
	case n.ID > a.ID: // a call of an attempt that was given up can be slower than the replay
		return
	}
	f(d.batches[a.TxID])
}

func (d *diary) job(source timedSource, options ...gale.SpoutOption) *gale.Topology {
	job := newJob()
	return d.listen(job, txn.AddSpout(job, "in", d.store, source, options...))
}

// joined has a second spout in the lane of the first.
func (d *diary) joined(host timedSource, name string, guest timedSource, options ...gale.SpoutOption) *gale.Topology {
	job := newJob()
	in := txn.AddSpout(job, "in", d.store, host, options...)
	return d.listen(job, in, txn.AddSpout(job, name, d.store, guest, txn.InLaneOf("in"), gale.Parallelism(2)))
}

func (d *diary) listen(job *gale.Topology, streams ...gale.Stream[event.Of[int]]) *gale.Topology {
	var events []gale.Input[event.Of[int]]
	var letters []gale.Input[gale.DeadLetter]
	for _, s := range streams {
		events, letters = append(events, s.Global()), append(letters, txn.DeadLetters.Of(s).Global())
	}
	txn.AddCommitter(job, "events", gale.Merge(events...), func(task gale.Task) (_ func(txn.Attempt) *undoable, err error) {
		if d.space != nil {
			_, err = txn.UseState(task, *d.space)
		}
		return func(a txn.Attempt) *undoable {
			return &undoable{keeper[event.Of[int]]{finish: func(ctx context.Context, all []event.Of[int]) error {
				slices.SortFunc(all, func(a, b event.Of[int]) int { return a.ComparePlace(b.Stamp) })
				if d.note(a, func(n *noted) { n.events = all }); d.finish != nil {
					return d.finish(ctx, a)
				}
				return nil
			}}}
		}, err
	})
	txn.AddCommitter(job, "letters", gale.Merge(letters...), txn.PerAttempt(func(a txn.Attempt) *keeper[gale.DeadLetter] {
		return &keeper[gale.DeadLetter]{finish: func(_ context.Context, all []gale.DeadLetter) error {
			d.note(a, func(n *noted) { n.letters, d.plain = all, append(d.plain, fmt.Sprint(a.TxID)) })
			return nil
		}}
	}))
	return job
}

func (d *diary) all() (all []noted) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, txid := range slices.Sorted(maps.Keys(d.batches)) {
		all = append(all, *d.batches[txid])
	}
	return all
}

// story shows each batch as in "[10 20] 15": its records, and its watermark. A provisional one has "end?".
func (d *diary) story() (story []string) {
	for _, n := range d.all() {
		var values []int
		for _, e := range n.events {
			values = append(values, e.Value)
		}
		line := fmt.Sprint(values, " ", minutes(n.Time.Watermark))
		if n.Time.Provisional {
			line += "?"
		}
		story = append(story, line)
	}
	return story
}

func (d *diary) wantStory(t *testing.T, story ...string) {
	t.Helper()
	want(t, "batches", d.story(), story)
}

func (d *diary) events() (all []event.Of[int]) {
	for _, n := range d.all() {
		all = append(all, n.events...)
	}
	return all
}

func (d *diary) letters() (all []gale.DeadLetter) {
	for _, n := range d.all() {
		all = append(all, n.letters...)
	}
	return all
}

func (d *diary) refused() (values []int) {
	for _, letter := range d.letters() {
		values = append(values, letter.Value.(int))
	}
	return sorted(values)
}

// checkTime checks what every batch promises.
func (d *diary) checkTime(t *testing.T) {
	t.Helper()
	last := event.Batch{Clock: event.BeginningOfTime, Watermark: event.BeginningOfTime}
	for _, n := range d.all() {
		b := n.Time
		if b.Clock < last.Clock || b.Before != last.Watermark || b.Watermark < b.Before {
			t.Errorf("txid %d has %+v after %+v", n.TxID, b, last)
		}
		for _, e := range n.events {
			if e.Watermark < b.Before || e.Watermark > b.Watermark || e.Time < e.Watermark {
				t.Errorf("txid %d has %+v in %+v", n.TxID, e, b)
			}
		}
		if !b.Provisional {
			last = b
		}
	}
}

func (d *diary) time(t *testing.T) txn.LaneTime {
	t.Helper()
	stored, err := stateOf(t, d.store).Time()
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

// timers makes the diary's committer stateful, with one key. Each of its timers is cleared by the batch that reaches it.
func (d *diary) timers(due, wake event.Time) {
	d.space = &txn.Space{Topology: "job", Name: "events"}
	d.finish = func(ctx context.Context, a txn.Attempt) error {
		if a.Time.Provisional {
			return nil
		}
		row := txn.KeyRow{Key: "k", Value: []byte{1}, Due: due, Wake: wake}
		if a.Time.Watermark >= due {
			row.Due = event.Never
		}
		if a.Time.Clock >= wake {
			row.Wake = event.Never
		}
		return txn.InTransaction(ctx, func(tx txn.Tx) error {
			if err := tx.(txn.KeyedTx).Describe(ctx, *d.space, []byte("{}")); err != nil {
				return err
			}
			return tx.(txn.KeyedTx).Write(ctx, *d.space, txn.KeyChanges{Rows: []txn.KeyRow{row}})
		})
	}
}

// failAt makes the committer end the run at a txid, until the returned function is called.
func (d *diary) failAt(txid int64) (mend func()) {
	before := d.finish
	d.finish = func(_ context.Context, a txn.Attempt) error {
		if a.TxID == txid {
			return gale.Permanent(errBoom)
		}
		return nil
	}
	return func() { d.finish = before }
}
