// Package lookup keeps a table in memory, and in step with the file or the database that it is read from.
package lookup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/txn"
)

// grace is how long a row outlives its removal, since the table may only be half written.
const grace = time.Minute

// Row is what a key leads to.
type Row struct {
	Values []record.Value
	Place  int64 // a line, or the number of a row
}

// Content is a table as it was read once.
type Content struct {
	Rows map[string]Row
	// Doubtful has the key of a row that may have been cut short.
	Doubtful []string
	// Open says that it is known to be still written.
	Open bool
}

// Source reads a table. It gives no content if that has not changed, and says how long to leave it alone.
type Source func(ctx context.Context) (_ *Content, rest time.Duration, _ error)

// Version is a table at one time. It never changes.
type Version struct {
	// Problem says why a newer one was refused.
	Problem error

	rows map[string]Row
	held map[string]heldRow // of earlier versions; these outrank rows
	// When to look at the source, and when for held rows that have expired.
	next, sweep time.Time
}

type heldRow struct {
	Row
	until time.Time
}

// Find returns a key's values, or nil.
func (v *Version) Find(key []byte) []record.Value {
	if row, ok := v.held[string(key)]; ok {
		return row.Values
	}
	return v.rows[string(key)].Values
}

// hold returns the rows of v that must outlast its successor for a while.
func (v *Version) hold(c *Content, now time.Time) map[string]heldRow {
	held := map[string]heldRow{}
	consider := func(key string, old heldRow) {
		if _, found := c.Rows[key]; !found || slices.Contains(c.Doubtful, key) {
			if c.Open {
				old.until = now.Add(grace)
			}
			held[key] = old
		}
	}
	for key, row := range v.rows {
		consider(key, heldRow{row, now.Add(grace)})
	}
	for key, old := range v.held {
		consider(key, old)
	}
	return held
}

// Table is safe for concurrent use.
type Table struct {
	source      Source
	openBatches int64
	current     atomic.Pointer[Version]
	refreshing  sync.Mutex

	pinning sync.Mutex
	pinned  map[batch]*Version
}

type batch struct {
	lane txn.Lane
	txid int64
}

// Open reads the first version. openBatches is the most that a lane has.
func Open(ctx context.Context, source Source, openBatches int) (*Table, error) {
	content, rest, err := source(ctx)
	if err != nil {
		return nil, err
	}
	t := &Table{source: source, openBatches: int64(openBatches), pinned: map[batch]*Version{}}
	t.current.Store(&Version{rows: content.Rows, next: time.Now().Add(rest)})
	return t, nil
}

// Last returns the version that was last in use.
func (t *Table) Last() *Version { return t.current.Load() }

// Current looks at the source if it is time to. report is told once of a version that is refused.
func (t *Table) Current(ctx context.Context, report func(error)) *Version {
	if v := t.Last(); time.Until(v.next) > 0 {
		return v
	}
	t.refreshing.Lock()
	defer t.refreshing.Unlock()
	old := t.Last()
	if time.Until(old.next) > 0 {
		return old
	}
	content, rest, err := t.source(ctx)
	if content != nil && len(content.Rows) == 0 && len(old.rows) > 0 {
		err = errors.New("it has no rows")
	}
	v, now := *old, time.Now()
	expired := func(_ string, row heldRow) bool { return !now.Before(row.until) }
	switch {
	case err != nil && ctx.Err() != nil:
		return old
	case err != nil:
		if v.Problem = err; old.Problem == nil || old.Problem.Error() != err.Error() {
			report(err)
		}
	case content != nil:
		v.Problem, v.rows, v.held = nil, content.Rows, old.hold(content, now)
	}
	if v.Problem == nil && (content != nil || !now.Before(v.sweep)) {
		v.held, v.sweep = maps.Clone(v.held), now.Add(time.Second)
		maps.DeleteFunc(v.held, expired)
	}
	v.next = now.Add(rest)
	t.current.Store(&v)
	return &v
}

// For returns one version to all tasks and all attempts of a batch, so that its replay gives the same.
func (t *Table) For(ctx context.Context, a txn.Attempt, report func(error)) *Version {
	t.pinning.Lock()
	defer t.pinning.Unlock()
	b := batch{a.Lane, a.TxID}
	if t.pinned[b] == nil {
		maps.DeleteFunc(t.pinned, func(other batch, _ *Version) bool { return other.lane == b.lane && other.txid < b.txid-t.openBatches })
		t.pinned[b] = t.Current(ctx, report)
	}
	return t.pinned[b]
}
