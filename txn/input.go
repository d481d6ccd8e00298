package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
)

const maxIdlePoll = 50 * time.Millisecond

// input lets all lanes use a spout's source, one call at a time.
type input struct {
	reader  reader
	turn    chan struct{}
	numbers map[string]int // of the partitions, in the order they were first read; under turn
}

func newInput(r reader) *input {
	return &input{reader: r, turn: make(chan struct{}, 1), numbers: map[string]int{}}
}

func (in *input) call(ctx context.Context, f func() error) (err error) {
	if err := acquire(ctx, in.turn); err != nil {
		return err
	}
	defer func() { <-in.turn }()
	defer catch(&err)
	return f()
}

// catch, deferred, turns a panic in a source or a store into an error.
func catch(err *error) {
	if value := recover(); value != nil {
		*err = &gale.PanicError{Value: value, Stack: debug.Stack()}
	}
}

func (in *input) partitions(ctx context.Context) (names []string, err error) {
	err = in.call(ctx, func() error {
		listed, err := in.reader.partitions(ctx)
		names = slices.Compact(slices.Sorted(slices.Values(listed)))
		return err
	})
	for _, name := range names {
		if !utf8.ValidString(name) || strings.ContainsRune(name, 0) {
			return nil, fmt.Errorf("the partition name %q cannot be stored; use UTF-8 text without NUL", name)
		}
	}
	return names, err
}

// check returns an error if the source cannot read one of the stored positions.
func (in *input) check(positions map[string][]byte, open []*content) (err error) {
	defer catch(&err)
	for _, position := range positions {
		err = cmp.Or(err, in.reader.check(position))
	}
	for _, c := range open {
		for _, m := range c.moves() {
			err = cmp.Or(err, in.reader.check(m.To))
		}
	}
	return err
}

// use runs f on a part, and gives the part its number.
func (in *input) use(ctx context.Context, p *part, f func() error) error {
	return in.call(ctx, func() error {
		if _, ok := in.numbers[p.Partition]; !ok {
			in.numbers[p.Partition] = len(in.numbers)
		}
		p.number = in.numbers[p.Partition]
		return f()
	})
}

// gathering is the reading of one batch.
type gathering struct {
	lane      *lane
	positions map[string][]byte // where the batch starts
	limit     int
	turn      int // which partition goes first
	content   content
	parts     map[string]*part
}

// gather reads until the batch is full, its interval is over, or the input ends.
// It returns no content if the input has ended, or once hurry is closed.
func (g *gathering) gather(ctx context.Context, hurry <-chan struct{}) (c *content, eof bool, err error) {
	coordinator := g.lane.coordinator
	defer coordinator.setOutage(g, nil)
	var closes time.Time
	for idle, outages := 0, 0; ; {
		var moved bool
		if err = nil; coordinator.isActive() && !isClosed(hurry) {
			moved, err = g.round(ctx)
		}
		eof = isEOF(err)
		wait := time.Duration(0)
		switch {
		case errors.Is(err, gale.ErrOutage):
			outages++
			coordinator.setOutage(g, err)
			wait = backoff.Outage(outages)
		case err != nil && !eof:
			return nil, false, err
		default:
			outages = 0
			coordinator.setOutage(g, nil)
			if idle++; moved {
				idle = 0
			} else {
				wait = backoff.Delay(idle, time.Millisecond, maxIdlePoll)
			}
		}
		if g.content.moved() {
			if closes.IsZero() {
				closes = time.Now().Add(coordinator.config.interval)
			}
			left := time.Until(closes)
			if eof || left <= 0 || g.room() <= 0 || isClosed(hurry) {
				g.content.seal(g.positions)
				return &g.content, eof, nil
			}
			wait = min(wait, left)
		} else if eof || isClosed(hurry) {
			return nil, eof, nil
		}
		if err := sleep(ctx, wait, hurry); err != nil {
			return nil, false, err
		}
	}
}

func sleep(ctx context.Context, d time.Duration, hurry <-chan struct{}) error {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-hurry:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (g *gathering) room() int {
	bytes := 0
	for _, p := range g.content.Parts {
		if bytes += p.bytes; p.closed || bytes >= maxBatchBytes {
			return 0
		}
	}
	return g.limit - g.content.records()
}

// round gives each partition a share of the room. It returns io.EOF if all have ended.
func (g *gathering) round(ctx context.Context) (moved bool, err error) {
	in := g.lane.coordinator.input
	names, listErr := []string{g.lane.id.Partition}, error(nil)
	if !g.lane.assigned {
		if names, listErr = in.partitions(ctx); listErr != nil && (!isEOF(listErr) || len(names) == 0) {
			return false, listErr
		}
	}
	ended := 0
	var outage error
	for i := range names {
		room := g.room()
		if room <= 0 {
			break
		}
		p := g.part(names[(g.turn+i)%len(names)])
		err = in.use(ctx, p, func() error {
			more, err := in.reader.extend(ctx, p, max(room/(len(names)-i), 1))
			moved = moved || more
			return err
		})
		switch {
		case isEOF(err):
			ended++
		case errors.Is(err, gale.ErrOutage): // the other partitions go on
			outage = err
		case err != nil:
			return moved, err
		}
	}
	if ended > 0 && ended == len(names) {
		return moved, io.EOF
	}
	if moved {
		return true, nil
	}
	return false, outage
}

func (g *gathering) part(partition string) *part {
	if g.parts[partition] == nil {
		g.parts[partition] = &part{Partition: partition, From: g.positions[partition]}
		g.content.Parts = append(g.content.Parts, g.parts[partition])
	}
	return g.parts[partition]
}
