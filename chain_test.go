package gale_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

func goroutine() string {
	var header [32]byte
	return strings.Fields(string(header[:runtime.Stack(header[:], false)]))[1]
}

const (
	warmUp  = 1000 // messages after which a chain's bolts count as fast
	trapped = warmUp + 5
)

// chain is the bolts "a", "b" and "c" in a row, behind a spout that emits when told to.
type chain struct {
	*gale.Topology
	*feed
	fromA   gale.Stream[int]
	values  chan int
	given   int
	seen    [3]list[int]
	running [3]atomic.Value // each bolt's goroutine, as of its last hundredth call
}

// newChain has "b" call middle before it emits.
func newChain(middle func(ctx context.Context, v int) error, options ...gale.TopologyOption) *chain {
	c := &chain{Topology: gale.New("t", append(options, gale.MaxPending(1000))...), values: make(chan int, 1000)}
	c.feed = fromValues(c.values)
	stream := c.addTo(c.Topology, "in")
	for i, name := range []string{"a", "b", "c"} {
		stream = gale.AddBasicBolt(c.Topology, name, stream.Shuffle(), gale.Func(func(ctx context.Context, v int, out *emitter) error {
			if v%100 == 99 {
				c.running[i].Store(goroutine())
			}
			if name == "b" {
				if err := middle(ctx, v); err != nil {
					return err
				}
			}
			c.seen[i].add(v)
			out.Emit(v)
			return nil
		}))
		if name == "a" {
			c.fromA = stream
		}
	}
	return c
}

// give has the spout emit n more messages at its next poll.
func (c *chain) give(n int) {
	for range n {
		c.values <- c.given
		c.given++
	}
	for len(c.values) > 0 {
		pass(100 * time.Microsecond)
	}
}

func (c *chain) sharesGoroutine(i, j int) bool { return c.running[i].Load() == c.running[j].Load() }

func (c *chain) form(t *testing.T) (stop func() error) {
	t.Helper()
	stop = start(t, c.Topology)
	c.give(warmUp - 100)
	c.give(100)
	if !c.sharesGoroutine(0, 1) || !c.sharesGoroutine(1, 2) {
		t.Fatal("the bolts have formed no chain")
	}
	return stop
}

// trap returns a middle that calls f for one message.
func trap(f func(context.Context) error) func(context.Context, int) error {
	return func(ctx context.Context, v int) error {
		if v == trapped {
			return f(ctx)
		}
		return nil
	}
}

func without(numbers []int, v int) []int {
	return slices.DeleteFunc(numbers, func(n int) bool { return n == v })
}

func TestChainedBoltsKeepTheirOwnFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newChain(trap(func(context.Context) error { time.Sleep(ms); return errBoom }))
		c.form(t)
		c.give(100)
		pass(ms)
		wantSlice(t, "order", c.seen[2].all(), without(upTo(1100), trapped))
		stats := c.Stats()
		for name, want := range map[string][4]int64{"a": {1100, 1100, 0, 0}, "b": {1099, 1099, 1, 0}, "c": {1099, 1099, 0, 0}} {
			s := stats.Component(name)
			wantEqual(t, name+": emitted, acked, failed, queued", [4]int64{s.Emitted, s.Acked, s.Failed, s.Queued}, want)
			wantEqual(t, name+" was busy", s.Busy > 0, name == "b")
			wantEqual(t, name+" took time", s.Latency.Max > time.Microsecond, name == "b")
			wantEqual(t, name+" has errors", len(s.Errors) > 0, name == "b")
		}
		for i, sent := range []int64{1100, 1100, 1099} {
			wantEqual(t, "sent to "+stats.Edges[i].To, stats.Edges[i].Sent, sent)
		}
		c.want(t, without(upTo(1100), trapped), []int{trapped})
		wantEqual(t, "blamed", wantAs[*gale.BoltError](t, c.onlyFailure(t).cause).Bolt, "b")
	})
}

func TestChainedBoltThatBlocksHoldsUpOnlyItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		c := newChain(trap(func(context.Context) error { <-release; return nil }))
		beside := new(list[int])
		gale.AddBolt(c.Topology, "beside", c.fromA.Shuffle(), manual(func(in tuple, out *output) error {
			beside.add(in.Value)
			out.Ack(in.Anchor)
			return nil
		}))
		c.form(t)
		c.give(100)
		c.give(100)
		pass(5 * ms)
		wantSlice(t, "through the sender", beside.all(), upTo(1200))
		wantSlice(t, "through the receiver", c.seen[2].all(), upTo(trapped))
		c.want(t, upTo(trapped), nil)
		pass(time.Second)
		wantSlice(t, "holders", c.Stats().Component("in").Oldest[0].Holders, []string{"b"})

		close(release)
		pass(0)
		wantSlice(t, "in all", c.seen[2].all(), upTo(1200))
		c.want(t, upTo(1200), nil)
	})
}

func TestChainedBoltThatTurnsSlowRunsBesideItsSenderUntilItIsCheapAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var each atomic.Int64
		c := newChain(func(context.Context, int) error { time.Sleep(time.Duration(each.Load())); return nil })
		c.form(t)
		for _, slow := range []time.Duration{800 * time.Nanosecond, 40 * time.Microsecond} { // neither wakes the watchdog
			each.Store(int64(slow))
			apart := 0
			for range 10 {
				c.give(max(int(400*time.Microsecond/slow), 100))
				if pass(ms + 100*slow); !c.sharesGoroutine(0, 1) {
					apart++
				}
			}
			wantBetween(t, fmt.Sprint("rounds apart at ", slow), apart, 5, 10)
		}
		each.Store(0)
		pass(2 * time.Second)
		for range 30 {
			c.give(100)
		}
		wantEqual(t, "chained again", c.sharesGoroutine(0, 1), true)
		wantSlice(t, "order", c.seen[2].all(), upTo(c.given))
	})
}

func TestFaultsStayWithTheChainedBolt(t *testing.T) {
	bubble(t, "a retry keeps its message open", func(t *testing.T) {
		panicked := false
		c := newChain(trap(func(context.Context) error {
			if !panicked {
				panicked = true
				panic("once")
			}
			return nil
		}), gale.Retry(gale.RetryPolicy{Backoff: time.Second}))
		c.form(t)
		c.give(100)
		c.want(t, without(upTo(1100), trapped), nil)
		wantEqual(t, "errors of a and b", [2]int{len(reported(c.Topology, "a")), len(reported(c.Topology, "b"))}, [2]int{0, 1})
		pass(2 * time.Second)
		c.want(t, upTo(1100), nil)
		wantSlice(t, "executed by the sender", c.seen[0].all(), upTo(1100))
	})
	bubble(t, "a timeout", func(t *testing.T) {
		c := newChain(trap(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }), gale.MessageTimeout(time.Second))
		c.form(t)
		c.give(100)
		pass(2 * time.Second)
		wantSlice(t, "holders", wantAs[*gale.TimeoutError](t, c.fails.all()[0].cause).Holders, []string{"b"})
		wantEqual(t, "errors of a and b", [2]int{len(reported(c.Topology, "a")), len(reported(c.Topology, "b"))}, [2]int{0, 1})
	})
	for name, fault := range map[string]struct {
		call func(release <-chan struct{})
		want string
	}{
		"Goexit":                    {func(<-chan struct{}) { runtime.Goexit() }, "it called runtime.Goexit"},
		"a call that never returns": {func(release <-chan struct{}) { <-release }, "the call did not return"},
	} {
		bubble(t, name, func(t *testing.T) {
			release := make(chan struct{})
			defer close(release)
			c := newChain(trap(func(context.Context) error { fault.call(release); return nil }))
			stop := c.form(t)
			c.give(100)
			err := stop()
			wantMention(t, err, `bolt "b": Execute: `+fault.want)
			wantEqual(t, "bolts blamed", strings.Count(err.Error(), "gale: bolt"), 1)
		})
	}
}

// tree is a spout that checks, at each Ack, that the message's tuples have all been executed.
type tree struct {
	counter
	t    *testing.T
	open []atomic.Int32
	acks int
}

func (s *tree) Ack(id int) {
	if s.acks++; s.open[id].Load() != 0 {
		s.t.Errorf("message %d was acked with %d tuples to go", id, s.open[id].Load())
	}
}

func TestChainsThatFormAndBreakAckNothingEarlyAndKeepOrder(t *testing.T) {
	const messages, depth = 3000, 5
	type child struct{ message, serial int }
	for seed := range uint64(4) {
		bubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			top := gale.New("t", gale.MaxPending(100<<seed), gale.Retry(gale.RetryPolicy{Attempts: -1, Backoff: ms}))
			spout := &tree{counter: *finite(messages), t: t, open: make([]atomic.Int32, messages+1)}
			spout.emit = func(out *spoutOut, v int) { spout.open[v].Add(1); out.Emit(v, v) }
			in := gale.Convert(gale.AddSpout(top, "in", just(spout)).Shuffle(), func(v int) child { return child{v, v} })
			for level := range depth {
				random, last, sent := rand.New(rand.NewPCG(seed, uint64(level))), 0, 0
				again := map[child]bool{}
				in = gale.AddBasicBolt(top, fmt.Sprint(level), in, gale.Func(func(_ context.Context, c child, out *gale.Emitter[child]) error {
					if !again[c] {
						wantEqual(t, "serial", c.serial, last+1)
						last = c.serial
					}
					children := 1
					switch n := random.IntN(2000); {
					case n == 0:
						again[c] = true
						panic("retry")
					case n < 3:
						time.Sleep(time.Duration(random.IntN(6000)) * time.Microsecond)
					case n < 5:
						children = 100
					case n < 400:
						children = n % 3
					}
					for i := 0; i < children && level < depth-1; i++ {
						spout.open[c.message].Add(1)
						sent++
						out.Emit(child{c.message, sent})
					}
					spout.open[c.message].Add(-1)
					return nil
				})).Shuffle()
			}
			run(t, top)
			wantEqual(t, "acks", spout.acks, messages)
		})
	}
}

func TestChainsEndAtAKeyedEdgeAndAfterSixBolts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &chain{Topology: gale.New("t", gale.MaxPending(1000)), values: make(chan int, 1000)}
		stream := fromValues(c.values).addTo(c.Topology, "in")
		var running [10]atomic.Value
		for i := range running {
			in, tasks := stream.Shuffle(), 1
			if i == 8 {
				in, tasks = stream.ByKey(func(int) gale.Key { return gale.Key{} }), 2
			}
			stream = gale.AddBasicBolt(c.Topology, fmt.Sprint(i), in, basic(func(v int, out *emitter) error {
				if out.Emit(v); v == warmUp {
					running[i].Store(goroutine())
				}
				return nil
			}), gale.Parallelism(tasks))
		}
		start(t, c.Topology)
		c.give(warmUp)
		c.give(100)
		var first []int
		for i := range running {
			if i == 0 || running[i].Load() != running[i-1].Load() {
				first = append(first, i)
			}
		}
		wantSlice(t, "the first bolts of chains", first, []int{0, 6, 8})
	})
}

// The filter hands over in the middle of a run, and goes on to ack that run while its children are stuck.
func TestAckOfALongRunDoesNotOvertakeItsChainedChildren(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &chain{Topology: gale.New("t"), values: make(chan int, 1)}
		c.feed = fromValues(c.values)
		many := gale.AddBolt(c.Topology, "many", c.addTo(c.Topology, "in").Shuffle(), manual(func(in tuple, out *output) error {
			for i := range 4000 {
				_ = out.Emit(i, in.Anchor)
			}
			out.Ack(in.Anchor)
			return nil
		}))
		some := gale.AddBasicBolt(c.Topology, "filter", many.Shuffle(), basic(func(i int, out *emitter) error {
			if i < 600 {
				out.Emit(i)
			}
			return nil
		}))
		var stuck atomic.Bool
		gale.AddBasicBolt(c.Topology, "last", some.Shuffle(), basic(func(int, *emitter) error {
			if stuck.Swap(false) {
				time.Sleep(time.Second)
			}
			return nil
		}))
		start(t, c.Topology)
		for range 5 {
			c.give(1)
		}
		pass(10 * ms)
		stuck.Store(true)
		c.give(1)
		pass(500 * ms)
		c.want(t, upTo(5), nil)
		pass(time.Second)
		c.want(t, upTo(6), nil)
	})
}
