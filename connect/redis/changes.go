package redis

import (
	"context"
	_ "embed" // the script
	"errors"
	"fmt"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/aggregate"
)

// Changes collects what one tuple does to Redis. It is good only during the call that it is passed to.
type Changes struct {
	list  []change
	place place
}

// Add adds n to the counter at key, as INCRBY does.
func (c *Changes) Add(key string, n int64) {
	c.list = append(c.list, change{cell{key: key}, effect{n: n}})
}

// AddField adds n to a field of the hash at key, as HINCRBY does.
func (c *Changes) AddField(key, field string, n int64) {
	c.list = append(c.list, change{cell{key, field, true}, effect{n: n}})
}

// SetField sets a field of the hash at key, as HSET does. The value with the latest
// [Changes.Place] wins, and otherwise the last that a task gives; a [Sink] needs its
// input grouped by the key, and so does a [Committer] that is given no places.
func (c *Changes) SetField(key, field, value string) {
	c.list = append(c.list, change{cell{key, field, true}, effect{set: true, text: value}})
}

// Place gives the tuple's place in its source's order, as two numbers of which the first
// counts most. A [Committer] compares places within a batch. A [Sink] compares them over the
// run, so there they must grow through the run, and be the same in a replay.
func (c *Changes) Place(major, minor int64) { c.place = place{Major: major, Minor: minor} }

type place = aggregate.Place

// collect appends a tuple's changes to the list, or with an error none.
func collect[T any](c *Changes, update func(T, *Changes) error, tuple T) error {
	from := len(c.list)
	c.place = place{}
	err := update(tuple, c)
	for i := from; i < len(c.list) && err == nil; i++ {
		if c.list[i].place = c.place; strings.HasPrefix(c.list[i].key, markerPrefix) {
			err = gale.Permanent(fmt.Errorf("redis: %v: keys that start with %q are reserved; give yours a prefix", c.list[i].cell, markerPrefix))
		}
	}
	if err != nil {
		c.list = c.list[:from]
	}
	return err
}

// cell is a counter or a field of a hash.
type cell struct {
	key, field string
	inHash     bool
}

func (c cell) String() string {
	if c.inHash {
		return fmt.Sprintf("field %q of key %q", c.field, c.key)
	}
	return fmt.Sprintf("key %q", c.key)
}

type effect struct {
	set   bool
	text  string
	n     int64
	place place
}

type change struct {
	cell
	effect
}

// tally combines changes into one for each cell. Its errors are permanent.
type tally struct {
	table *aggregate.Table
	first []change // by group
	key   []byte
}

var tallyPlan = aggregate.NewPlan(
	aggregate.Column{Name: "the sum", Kind: aggregate.Int, Op: aggregate.Sum},
	aggregate.Column{Kind: aggregate.Text, Op: aggregate.Replace})

func newTally() *tally { return &tally{table: aggregate.NewTable(tallyPlan, 0)} }

func (t *tally) add(changes ...change) error {
	for _, c := range changes {
		if t.key = aggregate.Text.AppendKey(t.key[:0], &aggregate.Value{Text: c.key}); c.inHash {
			t.key = append(append(t.key, '.'), c.field...)
		}
		group, err := t.table.Add(string(t.key), aggregate.Row{Values: []aggregate.Value{{Number: c.n}, {Text: c.text}}, Place: c.place})
		switch {
		case err != nil:
			return gale.Permanent(fmt.Errorf("redis: %v: %w; count in a larger unit", c.cell, err))
		case group == len(t.first):
			t.first = append(t.first, c)
		case t.first[group].set != c.set:
			return gale.Permanent(fmt.Errorf("redis: %v is both set and added to; use a field for each", c.cell))
		}
	}
	return nil
}

// changes returns the tally's own slice.
func (t *tally) changes() []change {
	for group := range t.first {
		row, c := t.table.Row(group), &t.first[group]
		c.n, c.text, c.place = row.Values[0].Number, row.Values[1].Text, row.Place
	}
	return t.first
}

var (
	//go:embed apply.lua
	applySource string
	applyScript = goredis.NewScript(applySource)
)

// The script's modes.
const (
	modeWrite = "write"
	modeWary  = "wary"
	modePeek  = "peek"
)

// valueError is the script's refusal of some change, and not of the batch as such.
type valueError struct{ error }

var errDoubt = errors.New("the first batch adds to a value that exists")

// apply writes all of the changes, each to a cell of its own, or none. What the script refuses is
// a permanent error. Anything else, a revoked right too, is no fault of the tuples: an outage.
func (c *client) apply(ctx context.Context, changes []change, m marker, mode string) (peeked []any, err error) {
	keys := make([]string, 0, 1+len(changes))
	if m.key != "" {
		keys = append(keys, m.key)
	}
	args := append(make([]any, 0, 9+3*len(changes)), m.key != "", m.partition, m.lineage, m.txID, m.attempt, m.previousAttempt, mode, m.doubt, m.afterProvisional)
	for _, change := range changes {
		switch keys = append(keys, change.key); {
		case change.set:
			args = append(args, "set", change.field, change.text)
		case change.inHash:
			args = append(args, "field", change.field, change.n)
		default:
			args = append(args, "counter", "", change.n)
		}
	}
	reply, err := c.run(ctx, applyScript, keys, args...)
	if err != nil || len(reply) == 0 {
		return nil, gale.Outage(err)
	}
	switch err = fmt.Errorf("redis: %s: nothing was written: %v", c.addr, reply[1]); reply[0] {
	case "cells":
		return reply[1].([]any), nil
	case "doubt":
		return nil, errDoubt
	case "value":
		err = valueError{err}
	}
	return nil, gale.Permanent(err)
}
