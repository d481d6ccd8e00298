package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/aggregate"
	"github.com/gale/gale/internal/bulk"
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
// Count or a Sum. Min, Max and Latest come out the same, and so does Replace if a
// [Place] is given, for which each task remembers the keys that it has lately written.
//
// A row that the database refuses for its values fails alone, with [gale.Permanent].
// Any other error is an outage, through which the task keeps its tuples.
func Sink[T any](db *DB, table string, columns []Column[T], options ...SinkOption) func(gale.Task) (gale.Bolt[T, gale.None], error) {
	columns = slices.Clone(columns)
	settings := sinkSettings{rows: defaultBulkSize}
	for _, option := range options {
		option(&settings)
	}
	return func(task gale.Task) (gale.Bolt[T, gale.None], error) {
		if settings.rows < 1 {
			return nil, fmt.Errorf("sqldb: BulkSize is %d, want 1 or more", settings.rows)
		}
		r, err := newReader(db, table, columns, task)
		if err == nil {
			err = r.checkOrder(task)
		}
		if err == nil {
			err = r.prepare(task)
		}
		if err != nil {
			return nil, err
		}
		return bulk.NewSink(task, &sink[T]{sinkSettings: settings, reader: r}, defaultBulkWait), nil
	}
}

// sink is a [bulk.Writer].
type sink[T any] struct {
	sinkSettings
	*reader[T]
	held    []row
	bytes   int
	written lastWritten
}

func (s *sink[T]) Add(tuple T) (full bool, err error) {
	r, err := s.rowOf(tuple)
	if err != nil {
		return false, gale.Permanent(err)
	}
	s.held, s.bytes = append(s.held, r), s.bytes+r.textBytes()
	return len(s.held) >= s.rows || s.bytes >= maxStatementBytes, nil
}

func (s *sink[T]) Clear() {
	clear(s.held)
	s.held, s.bytes = s.held[:0], 0
}

func (s *sink[T]) Write(ctx context.Context, items []int) error {
	tuples := make([]row, len(items))
	for i, item := range items {
		tuples[i] = s.held[item]
	}
	sortByPlace(tuples)
	remembers := s.replaces && s.placed
	steps, err := s.steps(tuples)
	for i := 0; i < len(steps) && remembers; i++ {
		if s.written.supersedes(&steps[i]) {
			steps[i].how |= stale
		}
	}
	if err == nil {
		var w *rowWriter
		err = s.db.write(ctx, func(tx *sql.Tx) error {
			w = s.db.newRowWriter(tx)
			return w.write(ctx, steps)
		})
		if err == nil {
			w.keep(ctx)
		}
	}
	if s.db.isBadData(err) {
		return gale.Permanent(err)
	}
	if err == nil && remembers {
		s.written.note(steps)
	}
	return err
}

// lastWritten remembers which tuple holds each key's row. It forgets a key only
// when it has many, and has not written that one for an hour, by when no replay is left.
type lastWritten struct {
	recent, older map[keyHash]mark
	since         time.Time // when recent was begun
}

type keyHash [2]uint64

var keySeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func hashOf(key string) keyHash {
	return keyHash{maphash.String(keySeeds[0], key), maphash.String(keySeeds[1], key)}
}

type mark struct {
	place  aggregate.Place
	latest *aggregate.Value // if a column has that role
}

// supersedes reports whether a later tuple than a row's has been written with its key.
func (w *lastWritten) supersedes(r *row) bool {
	key := hashOf(r.key)
	m, known := w.recent[key]
	if !known {
		m, known = w.older[key]
	}
	order := 0
	if m.latest != nil {
		order = r.table.fields[r.table.latest].compared().Compare(m.latest, &r.Values[r.table.latest])
	}
	return known && cmp.Or(order, m.place.Compare(r.Place)) > 0
}

func (w *lastWritten) note(rows []row) {
	if w.recent == nil || len(w.recent) > 1<<18 && time.Since(w.since) > time.Hour {
		w.recent, w.older, w.since = map[keyHash]mark{}, w.recent, time.Now()
	}
	for i := range rows {
		if r := &rows[i]; !w.supersedes(r) {
			m := mark{place: r.Place}
			if at := r.table.latest; at >= 0 {
				m.latest = new(r.Values[at])
				m.latest.Text = strings.Clone(m.latest.Text)
			}
			w.recent[hashOf(r.key)] = m
		}
	}
}
