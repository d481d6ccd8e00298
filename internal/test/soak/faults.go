package main

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
)

type fault string

const (
	faultError  fault = "errors"
	faultOutage fault = "outages"
	faultPanic  fault = "panics"
	faultSlow   fault = "slow calls"
	faultStall  fault = "stalls" // past the timeout
	faultDrop   fault = "tuples never acked"
	faultCrash  fault = "kills inside a call"
)

var (
	errInjected = errors.New("injected fault")
	errDropped  = errors.New("dropped") // asks a manual bolt to forget the tuple
)

// site is a place in a node where a fault can strike.
type site struct {
	node   *node
	ending bool // in Tick or FinishBatch
}

// injector arms one fault at a time, at one site. Faults come in storms with a
// calm between, so that a sound engine makes progress whatever its batch size.
type injector struct {
	timeout time.Duration
	crash   func()
	armed   atomic.Pointer[armedFault]

	mu     sync.Mutex
	struck map[string]int64
}

type armedFault struct {
	site
	fault fault
	fired chan struct{}
}

func (in *injector) run(ctx context.Context, d dice, g *design, mayCrash bool) {
	var sites []site
	for _, n := range g.nodes {
		if !n.isSink() {
			sites = append(sites, site{n, false})
		}
		if n.kind == gatherBolt || n.kind == batchBolt || n.kind == commitBolt || n.kind == ownSink {
			sites = append(sites, site{n, true})
		}
	}
	for ctx.Err() == nil {
		for range d.between(3, 25) {
			next := &armedFault{pick(d, sites...), pick(d, faultError, faultError, faultOutage, faultPanic, faultPanic, faultSlow), make(chan struct{})}
			if d.oneIn(12) {
				next.fault = pick(d, faultStall, faultDrop)
			} else if mayCrash && d.oneIn(25) {
				next.fault = faultCrash
			}
			if next.fault == faultDrop && (g.batches || next.node.kind == basicBolt || next.ending) {
				next.fault = faultStall
			}
			in.armed.Store(next)
			select {
			case <-next.fired:
			case <-time.After(100 * time.Millisecond):
			case <-ctx.Done():
				return
			}
			_ = backoff.Sleep(ctx, d.millis(0, 20))
		}
		in.armed.Store(nil)
		_ = backoff.Sleep(ctx, d.millis(200, 2000))
	}
}

// strike lets the armed fault happen, if it is meant for this site.
func (in *injector) strike(ctx context.Context, at site) error {
	armed := in.armed.Load()
	if armed == nil || armed.site != at || !at.ending && rand.N(10) > 0 || !in.armed.CompareAndSwap(armed, nil) {
		return nil
	}
	close(armed.fired)
	in.mu.Lock()
	in.struck[string(armed.fault)]++
	in.mu.Unlock()
	switch armed.fault {
	case faultOutage:
		return gale.Outage(errInjected)
	case faultPanic:
		panic(errInjected)
	case faultSlow:
		return backoff.Sleep(ctx, in.timeout/10)
	case faultStall:
		return backoff.Sleep(ctx, in.timeout*5/4)
	case faultDrop:
		return errDropped
	case faultCrash:
		in.crash()
	}
	return errInjected
}

func (in *injector) counts() map[string]int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return maps.Clone(in.struck)
}

// defect is a bug put into a worker on purpose, to show that a check can fail.
type defect string

const (
	defectLose       defect = "lose"
	defectDouble     defect = "double"
	defectHang       defect = "hang"
	defectHeap       defect = "heap"
	defectGoroutines defect = "goroutines"
)

var hoard [][]byte

func (d defect) leak() {
	if d == defectHeap {
		hoard = append(hoard, make([]byte, 2<<20))
	}
	for i := 0; d == defectGoroutines && i < 10; i++ {
		go time.Sleep(time.Hour)
	}
}

// repeats says how often the first node passes a record on.
func (d defect) repeats(id int64) int {
	switch {
	case id%30 != 0:
	case d == defectLose:
		return 0
	case d == defectDouble:
		return 2
	case d == defectHang:
		time.Sleep(time.Hour)
	}
	return 1
}
