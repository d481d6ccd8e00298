package galetest

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/gale/gale"
)

// verdict is what the probe does with a tuple.
type verdict int

const (
	ack verdict = iota
	fail
	hold   // until the check settles it
	forget // so that it times out
)

var errOnPurpose = errors.New("failed on purpose by galetest")

// sighting is what the probe knows of one record.
type sighting struct {
	times int
	acked bool
}

// probe is the bolt behind a spout under test. It takes record numbers.
type probe struct {
	mu    sync.Mutex
	judge func(record, attempt int) verdict // nil acks all
	out   *gale.Output[gale.None]
	seen  map[int]sighting
	held  map[int][]gale.Anchor
	acks  int64
}

func newProbe(judge func(record, attempt int) verdict) *probe {
	return &probe{judge: judge, seen: map[int]sighting{}, held: map[int][]gale.Anchor{}}
}

func (p *probe) Execute(_ context.Context, in gale.Tuple[int], out *gale.Output[gale.None]) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.out == nil {
		p.out = out.Async(math.MaxInt32)
	}
	seen, v := p.seen[in.Value], ack
	seen.times++
	p.seen[in.Value] = seen
	if p.judge != nil {
		v = p.judge(in.Value, seen.times)
	}
	p.apply(in.Value, in.Anchor, v)
	return nil
}

func (p *probe) apply(record int, tuple gale.Anchor, v verdict) {
	switch v {
	case ack:
		p.seen[record] = sighting{p.seen[record].times, true}
		p.acks++
		p.out.Ack(tuple)
	case fail:
		p.out.Fail(tuple, errOnPurpose)
	case hold:
		p.held[record] = append(p.held[record], tuple)
	case forget:
	}
}

// settle acks or fails the held tuples of a record.
func (p *probe) settle(record int, v verdict) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, tuple := range p.held[record] {
		p.apply(record, tuple, v)
	}
	delete(p.held, record)
}

// release acks what is held, and all that comes later.
func (p *probe) release() {
	p.mu.Lock()
	p.judge = nil
	p.mu.Unlock()
	for _, record := range p.holding() {
		p.settle(record, ack)
	}
}

func (p *probe) holding() []int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.held))
}

func (p *probe) ackCount() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.acks
}

func (p *probe) filter(records []int, keep func(sighting) bool) (kept []int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, record := range records {
		if keep(p.seen[record]) {
			kept = append(kept, record)
		}
	}
	return kept
}

func (p *probe) cameAtLeast(times int, records []int) []int {
	return p.filter(records, func(seen sighting) bool { return seen.times >= times })
}

// outside returns the records seen that are not among the first n.
func (p *probe) outside(n int) (strays []int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, record := range slices.Sorted(maps.Keys(p.seen)) {
		if record < 0 || record >= n {
			strays = append(strays, record)
		}
	}
	return strays
}
