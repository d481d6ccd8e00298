package job

import (
	"context"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/txn"
)

type recordCommitter = func(gale.Task) (func(txn.Attempt) txn.Committer[record.Record, gale.None], error)

// keeper deletes a table's old windows. It goes by the watermark, so the rows that stay depend only on the input.
type keeper struct {
	txn.Committer[record.Record, gale.None]
	slot   int
	oldest event.Time
	sweep  func(context.Context) error // nil unless oldest has moved
}

// retention returns what puts a sql bolt's setting keep around its committer.
func (c *component) retention(db *database, s *sqlSettings, written []record.Field) func(recordCommitter) recordCommitter {
	column, found := c.windowColumn(written)
	switch {
	case c.Line(&s.Keep) == 0 || c.blind:
		return func(prepare recordCommitter) recordCommitter { return prepare }
	case !found:
		c.complain(&s.Keep, "keep is for a table of windows; put a window before it, and write the window's start or end")
	case s.Keep < time.Minute:
		c.complain(&s.Keep, "keep is %v, want 1m or more", s.Keep)
	}
	// A sweep may read the whole table, so the limit moves in steps.
	step := min(max(s.Keep/24, time.Minute).Truncate(time.Minute), time.Hour)
	oldestAt := func(watermark event.Time) event.Time {
		if watermark == event.BeginningOfTime || watermark == event.EndOfTime {
			return event.BeginningOfTime
		}
		return event.TimeOf(watermark.UTC().Add(-s.Keep).Truncate(step))
	}
	return func(prepare recordCommitter) recordCommitter {
		return func(task gale.Task) (func(txn.Attempt) txn.Committer[record.Record, gale.None], error) {
			newCommitter, err := prepare(task)
			var first int64 // the run's first batch sweeps, since keep may have changed
			return func(a txn.Attempt) txn.Committer[record.Record, gale.None] {
				before := oldestAt(a.Time.Before)
				k := &keeper{Committer: newCommitter(a), slot: column.Slot, oldest: max(before, oldestAt(a.Time.Watermark))}
				if first == 0 {
					first = a.TxID
				}
				if task.Index == 0 && !a.Time.Provisional && k.oldest != event.BeginningOfTime && (k.oldest != before || a.TxID == first) {
					k.sweep = func(ctx context.Context) error { return db.DeleteBefore(ctx, s.Table, column.Name, k.oldest.UTC()) }
				}
				return asUndoable(k, k.Committer)
			}, err
		}
	}
}

// windowColumn finds the end, or else the start, of the nearest window whose bounds are written.
func (c *component) windowColumn(written []record.Field) (record.Field, bool) {
	for _, bolt := range slices.Backward(c.belowState) {
		for _, bound := range slices.Backward(bolt.keyed.bounds) {
			if f, ok := (record.Schema{Fields: written}).Find(bound.Name); ok && f.Type == record.Time && !f.Optional {
				return f, true
			}
		}
	}
	return record.Field{}, false
}

func (k *keeper) Execute(ctx context.Context, in record.Record, out *gale.Emitter[gale.None]) error {
	if event.Time(in.Get(k.slot).Number) < k.oldest {
		return nil
	}
	return k.Committer.Execute(ctx, in, out)
}

func (k *keeper) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	if k.sweep != nil {
		if err := k.sweep(ctx); err != nil {
			return err
		}
	}
	return k.Committer.FinishBatch(ctx, out)
}
