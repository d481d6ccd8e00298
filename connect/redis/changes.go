package redis

import (
	"context"
	_ "embed" // the script
	"fmt"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/gale/gale"
)

// Changes collects what one tuple does to Redis. It is good only during the call that it is passed to.
type Changes struct{ list []change }

// Add adds n to the counter at key, as INCRBY does.
func (c *Changes) Add(key string, n int64) {
	c.list = append(c.list, change{cell{key: key}, effect{n: n}})
}

// AddField adds n to a field of the hash at key, as HINCRBY does.
func (c *Changes) AddField(key, field string, n int64) {
	c.list = append(c.list, change{cell{key, field, true}, effect{n: n}})
}

// SetField sets a field of the hash at key, as HSET does. Of the values that one
// task gives a field, the last wins; group by the key to have one task give them all.
func (c *Changes) SetField(key, field, value string) {
	c.list = append(c.list, change{cell{key, field, true}, effect{set: true, text: value}})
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
	set  bool
	text string
	n    int64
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
		case !ok && strings.HasPrefix(c.key, markerPrefix):
			return gale.Permanent(fmt.Errorf("redis: %v: keys that start with %q are reserved; give yours a prefix", c.cell, markerPrefix))
		case !ok:
			t[c.cell] = new(c.effect)
		case sum.set != c.set:
			return gale.Permanent(fmt.Errorf("redis: %v is both set and added to; use a field for each", c.cell))
		case c.set:
			sum.text = c.text
		case (sum.n+c.n > sum.n) != (c.n > 0):
			return gale.Permanent(fmt.Errorf("redis: %v: adding %d to %d overflows 64 bits; count in a larger unit", c.cell, c.n, sum.n))
		default:
			sum.n += c.n
		}
	}
	return nil
}

var (
	//go:embed apply.lua
	applySource string
	applyScript = goredis.NewScript(applySource)
)

// apply writes all of a tally or none of it. Only what the script refuses is a permanent error.
func (c *client) apply(ctx context.Context, t tally, m marker) error {
	keys := make([]string, 0, 1+len(t))
	if m.key != "" {
		keys = append(keys, m.key)
	}
	args := append(make([]any, 0, 6+3*len(t)), m.key != "", m.partition, m.lineage, m.txID, m.attempt, m.previousAttempt)
	for cell, e := range t {
		keys = append(keys, cell.key)
		switch {
		case e.set:
			args = append(args, "set", cell.field, e.text)
		case cell.inHash:
			args = append(args, "field", cell.field, e.n)
		default:
			args = append(args, "counter", "", e.n)
		}
	}
	refusal, err := c.run(ctx, applyScript, keys, args...)
	if err != nil || len(refusal) == 0 {
		return err
	}
	return gale.Permanent(fmt.Errorf("redis: %s: nothing was written: %v", c.addr, refusal[0]))
}
