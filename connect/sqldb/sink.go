package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/batch"
)

// SinkOption is a setting for a [Sink].
type SinkOption func(*sinkSettings)

type sinkSettings struct{ rows int }

// BulkSize sets how many rows a task of a [Sink] gathers before it writes them.
// The default is 5,000. It also writes once it has 8 MiB.
func BulkSize(rows int) SinkOption { return func(s *sinkSettings) { s.rows = rows } }

const (
	defaultBulkSize = 5000
	defaultBulkWait = 100 * time.Millisecond
)

// Sink returns a bolt for a plain topology that writes each tuple to a table at
// least once. It writes in bulk, when it has [BulkSize] rows and at each tick
// (every 100 ms, unless set by [gale.TickEvery]), and acks after the commit.
//
// The columns are as for [Insert] or, if one is a Key, as for [Upsert]. A
// replayed tuple is written again: it adds a second row, or counts twice in a
// Count or a Sum, and with Replace it can take the place of a later value. Min and
// Max come out the same.
//
// In an outage tuples fail with [gale.Outage], which uses up no attempts. A row
// that the database refuses fails alone, with [gale.Permanent].
func Sink[T any](db *DB, table string, columns []Column[T], options ...SinkOption) func(gale.Task) (gale.Bolt[T, gale.None], error) {
	columns = stored(columns)
	settings := sinkSettings{rows: defaultBulkSize}
	for _, option := range options {
		option(&settings)
	}
	return func(task gale.Task) (gale.Bolt[T, gale.None], error) {
		if settings.rows < 1 {
			return nil, fmt.Errorf("sqldb: BulkSize is %d, want 1 or more", settings.rows)
		}
		t, err := newTable(db, table, columns, task)
		if err == nil {
			err = t.prepare(task)
		}
		if err != nil {
			return nil, err
		}
		task.SetDefault(gale.TickEvery(defaultBulkWait))
		// A database that does not answer must count as down before the messages time out.
		patience := batch.Allowance{Least: task.MessageTimeout / 2}
		return &sink[T]{sinkSettings: settings, task: task, table: t, columns: columns, patience: patience}, nil
	}
}

type sink[T any] struct {
	sinkSettings
	task    gale.Task
	table   *table
	columns []Column[T]

	held     []heldRow
	bytes    int
	outage   error
	patience batch.Allowance
	// retryAt is when to ask the database again. Until then tuples fail at once,
	// so that a server which does not answer holds up no queue.
	retryAt time.Time
}

type heldRow struct {
	row
	anchor gale.Anchor
}

func (s *sink[T]) Execute(ctx context.Context, in gale.Tuple[T], out *gale.Output[gale.None]) error {
	cells := make([]cell, len(s.columns))
	readRow(s.columns, in.Value, cells)
	if err := s.table.checkRow(cells); err != nil {
		return gale.Permanent(err)
	}
	s.held = append(s.held, heldRow{row{table: s.table, key: string(s.table.appendKey(nil, cells)), cells: cells}, in.Anchor})
	if s.bytes += textBytes(cells); len(s.held) >= s.rows || s.bytes >= maxStatementBytes {
		s.flush(ctx, out)
	}
	return nil
}

func (s *sink[T]) Tick(ctx context.Context, out *gale.Output[gale.None]) error {
	s.flush(ctx, out)
	return nil
}

func (s *sink[T]) Drain(ctx context.Context, out *gale.Output[gale.None]) error {
	return s.Tick(ctx, out)
}

func (s *sink[T]) flush(ctx context.Context, out *gale.Output[gale.None]) {
	// The messages of expired tuples are being replayed, so writing them would only make duplicates.
	held := slices.DeleteFunc(s.held, func(h heldRow) bool { return out.Expired(h.anchor) })
	// With no rows, the write finds out whether the outage is over.
	if len(held) > 0 || s.outage != nil {
		s.settle(ctx, held, out)
	}
	clear(held)
	s.held, s.bytes = held[:0], 0
}

// settle acks or fails each row. It finds those that the database refuses by halving.
func (s *sink[T]) settle(ctx context.Context, held []heldRow, out *gale.Output[gale.None]) {
	err := s.write(ctx, held, out)
	if s.table.db.isBadData(err) {
		if half := len(held) / 2; half > 0 {
			s.settle(ctx, held[:half], out)
			s.settle(ctx, held[half:], out)
			return
		}
		err = gale.Permanent(err)
	}
	for _, h := range held {
		if err == nil {
			out.Ack(h.anchor)
		} else {
			out.Fail(h.anchor, err)
		}
	}
}

// write commits rows, and keeps track of an outage.
func (s *sink[T]) write(ctx context.Context, held []heldRow, out *gale.Output[gale.None]) error {
	if s.outage != nil && time.Now().Before(s.retryAt) {
		return s.outage
	}
	rows := make([]row, len(held))
	for i, h := range held {
		rows[i] = h.row
	}
	limited, patience := ctx, s.patience.Limit()
	if patience > 0 {
		var cancel func()
		limited, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	start, began := time.Now(), false
	err := s.keepingAlive(held, out, func() error {
		return s.table.db.write(limited, func(tx *sql.Tx) error {
			began = true
			return writeRows(limited, tx, rows)
		})
	})
	if len(rows) > 0 && began && (err == nil || limited.Err() != nil) {
		s.patience.Observe(time.Since(start))
	}
	switch {
	case err == nil || ctx.Err() != nil:
	case limited.Err() != nil:
		err = s.silence(patience)
	case !began: // a refused login, for one, is no fault of the rows
		err = gale.Outage(err)
	}
	if errors.Is(err, gale.ErrOutage) {
		s.outage, s.retryAt = err, time.Now().Add(outagePause)
	} else {
		s.outage = nil
	}
	s.task.SetOutage(s.outage)
	return err
}

func (s *sink[T]) silence(d time.Duration) error {
	return gale.Outage(fmt.Errorf("%s: no answer within %v", s.table.db.d.Name, d.Round(time.Millisecond)))
}

// keepingAlive calls write. If that may outlast the message timeout, the rows'
// messages are extended meanwhile, and those queued behind them are excused.
func (s *sink[T]) keepingAlive(held []heldRow, out *gale.Output[gale.None], write func() error) error {
	if s.patience.Limit() == s.patience.Least {
		return write()
	}
	done := make(chan error, 1)
	go func() { done <- write() }()
	for start := time.Now(); ; {
		for _, h := range held {
			out.Extend(h.anchor)
		}
		select {
		case err := <-done:
			return err
		case <-time.After(s.patience.Least):
			s.task.SetOutage(s.silence(time.Since(start)))
		}
	}
}
