package engine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/ledger"
)

// cursor is a bolt task's place in its input. It lives outside the stack so that
// execution can go on after a panic, or after a pause for a tick.
type cursor[In any] struct {
	_     flow.Pad
	task  *boltTask
	inbox *flow.Inbox[In]
	chunk *flow.Chunk[In] // nil when there is none
	// The task's and the run's, kept close for mayBeCancelled.
	scoped   bool
	failures *atomic.Uint64

	next     int // value to execute next
	reported int // values already counted as finished

	// The chunk's Runs[run:nextRun], one for each root, are the run that next is in, or that has just ended.
	run, nextRun int
	roots        []ledger.Root // for currentRoots
	ctx          context.Context
	signal       context.Context // if the run belongs to one

	// A tuple that is retried comes in a chunk of its own.
	retried  flow.Chunk[In]
	past     history       // that tuple's
	retryCut time.Duration // retries due by then go before the next chunk of the inbox
}

func newCursor[In any](b *boltTask, inbox *flow.Inbox[In]) cursor[In] {
	return cursor[In]{task: b, inbox: inbox, scoped: b.scoped, failures: &b.run.failures}
}

// fetch reports whether there is a value to execute.
func (c *cursor[In]) fetch() bool {
	if c.chunk != nil && c.next < len(c.chunk.Values) {
		return true
	}
	done := c.chunk
	if done == &c.retried {
		clear(done.Values)
		done = nil
	}
	c.next, c.reported, c.run, c.nextRun, c.past = 0, 0, 0, 0, history{}
	// Retries and new tuples take turns, so that neither starves the other.
	due, _ := c.task.nextRetry()
	if done != nil || due > c.retryCut {
		if c.chunk, c.retryCut = c.inbox.Next(done), c.task.now; c.chunk != nil || due > c.retryCut {
			return c.chunk != nil
		}
	}
	c.load(c.task.takeRetry())
	return true
}

func (c *cursor[In]) load(t failedTuple) {
	runs := c.retried.Runs[:0]
	for _, root := range t.roots {
		runs = append(runs, flow.Run{Root: root})
	}
	if len(runs) == 0 {
		runs = append(runs, flow.Run{})
	}
	c.retried = flow.Chunk[In]{
		Values: append(c.retried.Values[:0], unboxed[In](t.value)), Runs: append(runs, flow.Run{Start: 1}), From: []Source{*t.source},
	}
	c.chunk, c.past = &c.retried, t.history
}

// progress returns how many of the inbox's values the cursor has passed since the last call.
func (c *cursor[In]) progress() int {
	n := c.next - c.reported
	if c.reported = c.next; c.chunk == &c.retried {
		return 0
	}
	return n
}

func (c *cursor[In]) betweenRuns() bool { return c.next == c.end() }

func (c *cursor[In]) betweenChunks() bool { return c.next == len(c.chunk.Values) }

// enterRun moves to the run that holds the next value, and returns where that run ends.
func (c *cursor[In]) enterRun(runs []flow.Run) (end int) {
	i := c.nextRun
	if next := uint32(c.next); runs[i].Start == next {
		for c.run = i; runs[i].Start == next; {
			i++
		}
		c.nextRun = i
	}
	return int(runs[i].Start)
}

// first has the current run's start, its edge and its first root.
func (c *cursor[In]) first() flow.Run { return c.chunk.Runs[c.run] }

func (c *cursor[In]) end() int { return int(c.chunk.Runs[c.nextRun].Start) }

func (c *cursor[In]) currentSource() *Source { return &c.sources()[c.first().Edge] }

// sources lists, by edge, where the chunk's tuples came from.
func (c *cursor[In]) sources() []Source { return c.chunk.From.([]Source) }

// hasSignals reports whether the chunk is a coordinator's.
func (c *cursor[In]) hasSignals() bool {
	if !c.scoped {
		return false
	}
	from := c.task.run.byName[c.sources()[0].Component]
	return from != nil && from.isCoordinator()
}

// injection returns what was injected into the bolt, if anything, shielded from a coordinator's signals.
func (c *cursor[In]) injection() func(any) error {
	r := c.task.run
	injected := r.injections[c.task.Component]
	if injected == nil {
		return nil
	}
	return func(value any) (err error) {
		if !r.byName[c.currentSource().Component].isCoordinator() {
			for i := 0; i < len(injected) && err == nil; i++ {
				err = injected[i](value)
			}
		}
		return err
	}
}

// currentRoots lists the messages of the current run.
func (c *cursor[In]) currentRoots() []ledger.Root {
	c.roots = c.roots[:0]
	for _, run := range c.chunk.Runs[c.run:c.nextRun] {
		if run.Root != 0 {
			c.roots = append(c.roots, run.Root)
		}
	}
	return c.roots
}

// mayBeCancelled is false if no message can have failed.
func (c *cursor[In]) mayBeCancelled() bool { return c.scoped || c.failures.Load() != 0 }

// cancelled reports whether nobody waits for the current run any more. Otherwise it
// leaves the context for its calls in c.ctx.
func (c *cursor[In]) cancelled() bool {
	r, root := c.task.run, c.first().Root
	if !c.scoped || root == 0 {
		c.ctx, c.signal = c.task.calls.ctx, nil
		return r.allFailed(c.currentRoots())
	}
	ctx, open := r.contexts.Load(root)
	if !open {
		return true
	}
	if c.signal = ctx.(context.Context); c.signal.Err() != nil {
		return true
	}
	c.ctx = c.task.contextWithin(root, c.signal)
	return false
}

// skipRun passes over the rest of the current run.
func (c *cursor[In]) skipRun() {
	if !c.hasSignals() {
		c.task.skipped.Add(uint64(c.end() - c.next))
	}
	c.next = c.end()
}
