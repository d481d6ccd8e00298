package redis

import (
	"context"
	_ "embed" // the script
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/gale/gale"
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
func (c *Changes) Place(major, minor int64) { c.place = place{major, minor} }

type place [2]int64

func (p place) before(other place) bool { return slices.Compare(p[:], other[:]) < 0 }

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

// tally is the sum of many changes. Its errors are permanent.
type tally map[cell]*effect

func (t tally) add(changes ...change) error {
	for _, c := range changes {
		sum, ok := t[c.cell]
		switch {
		case !ok:
			t[c.cell] = new(c.effect)
		case sum.set != c.set:
			return gale.Permanent(fmt.Errorf("redis: %v is both set and added to; use a field for each", c.cell))
		case c.set:
			if !c.place.before(sum.place) {
				*sum = c.effect
			}
		case overflows(sum.n, c.n):
			return gale.Permanent(fmt.Errorf("redis: %v: adding %d to %d overflows 64 bits; count in a larger unit", c.cell, c.n, sum.n))
		default:
			sum.n += c.n
		}
	}
	return nil
}

func overflows(a, b int64) bool { return (a+b > a) != (b > 0) }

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

// apply writes all of a tally or none of it. What the script refuses is a permanent
// error. Anything else, a revoked right too, is no fault of the tuples: an outage.
func (c *client) apply(ctx context.Context, t tally, m marker, mode string) error {
	_, err := c.runApply(ctx, slices.Collect(maps.Keys(t)), t, m, mode)
	return err
}

func (c *client) runApply(ctx context.Context, cells []cell, t tally, m marker, mode string) (peeked []any, err error) {
	keys := make([]string, 0, 1+len(cells))
	if m.key != "" {
		keys = append(keys, m.key)
	}
	args := append(make([]any, 0, 8+3*len(cells)), m.key != "", m.partition, m.lineage, m.txID, m.attempt, m.previousAttempt, mode, m.doubt)
	for _, cell := range cells {
		keys = append(keys, cell.key)
		switch e := t[cell]; {
		case e.set:
			args = append(args, "set", cell.field, e.text)
		case cell.inHash:
			args = append(args, "field", cell.field, e.n)
		default:
			args = append(args, "counter", "", e.n)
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
