package job

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/job/internal/record"
)

// A sink that keeps the latest record of each key by the order of the input alone
// would take a replayed record for the latest, and may have a later one.

// firstReplayedOrder begins the Origin.Order of replayed records. A source's is never negative.
const firstReplayedOrder = math.MinInt64

// guardSuffix ends the name of the bolt that a pass puts before such a table.
const guardSuffix = "/again"

var errMayBeOlder = errors.New("the table has a row with its key, which may be from a later record; drop it, or else replay it with --as-latest")

// guardLatest lets a replayed record through only to a key that had no row.
func (c *component) guardLatest(in gale.Input[record.Record], db *database, s *sqlSettings, columns []sqldb.Column[record.Record], key keyFunc) gale.Input[record.Record] {
	if c.replay == nil || c.replay.asLatest || len(s.Key) == 0 || s.Latest != "" {
		return in
	}
	stream := gale.AddBasicBolt(c.t, c.name+guardSuffix, in, func(gale.Task) (*keyGuard, error) {
		hasRow, err := sqldb.KeyFinder(db.DB, s.Table, columns...)
		return &keyGuard{c.in, pick(c.in, s.Key), hasRow, map[string]bool{}}, err
	})
	if c.collectRejects(stream, c.in); key == nil {
		return stream.Shuffle()
	}
	return stream.ByKey(key)
}

type keyGuard struct {
	in     record.Schema
	keys   []record.Field
	hasRow func(context.Context, record.Record) (bool, error)
	free   map[string]bool // keys whose rows are from this pass, which keeps the input's order
}

func (g *keyGuard) Execute(ctx context.Context, in record.Record, out *emitter) error {
	var key []byte
	for _, f := range g.keys {
		key = fmt.Appendf(key, "%q", in.Get(f.Slot).Canonical())
	}
	if in.Origin.Order < 0 && !g.free[string(key)] {
		if taken, err := g.hasRow(ctx, in); err != nil {
			return err
		} else if taken {
			return reject(ctx, out, in, errMayBeOlder)
		}
		g.free[string(key)] = true
	}
	out.Emit(in)
	return nil
}

// unguarded returns such a sink below the entry that no guard can protect, if there is one.
func (e *entry) unguarded() *component {
	var below []*component
	for _, in := range e.bolts {
		below = append(below, in.source.find(componentOf(in.source.name))) // the join, for one of its sides
	}
	for i := 0; i < len(below); i++ {
		c := below[i]
		if s, ok := c.own.(*redisSinkSettings); ok && s.Set != "" {
			return c
		}
		if s, ok := c.own.(*sqlSettings); ok && len(s.Key) > 0 && s.Latest == "" && c.unplaced {
			return c
		}
		// A key's running totals replace those before them, unless the record is counted into them.
		if i < len(e.bolts) && len(c.holdsBack()) < len(c.belowState) {
			return c
		}
		for _, next := range c.subscribers(c) {
			if !slices.Contains(below, next) {
				below = append(below, next)
			}
		}
	}
	return nil
}
