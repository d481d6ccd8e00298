package gale

import (
	"context"
	"maps"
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
	// The task's and the run's, kept close for mayBeMoot.
	scoped   bool
	failures *atomic.Uint64

	next     int // value to execute next
	reported int // values already counted as finished

	// The run that next is in, or that has just ended if next == end.
	start, end int
	nextRun    int
	edge       uint32
	root       ledger.Root   // its first root
	roots      []ledger.Root // all of them, if there are several
	ctx        context.Context
	signal     context.Context // if the run belongs to one
	one        [1]ledger.Root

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
	c.next, c.reported, c.start, c.end, c.nextRun, c.past = 0, 0, 0, 0, 0, history{}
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

// enterRun moves to the chunk's next run. If it reports that the run has several
// roots, gatherRoots must follow; the two are apart so that this one is inlined.
func (c *cursor[In]) enterRun(runs []flow.Run) (shared bool) {
	first := &runs[c.nextRun]
	c.nextRun++
	c.root, c.roots, c.edge = first.Root, c.roots[:0], first.Edge
	c.start, c.end = c.end, int(runs[c.nextRun].Start)
	return c.start == c.end
}

func (c *cursor[In]) gatherRoots() {
	c.nextRun--
	var shared []flow.Run
	shared, c.end = c.chunk.RunAt(c.nextRun)
	c.nextRun += len(shared)
	for _, run := range shared {
		c.roots = append(c.roots, run.Root)
	}
}

// sources lists, by edge, where the chunk's tuples came from.
func (c *cursor[In]) sources() []Source { return c.chunk.From.([]Source) }

// injection returns the bolt's Inject hook, if any, shielded from a coordinator's signals.
func (c *cursor[In]) injection() func(any) error {
	r := c.task.run
	inject := r.topology.hooks.Inject[c.task.node.name]
	if inject == nil {
		return nil
	}
	return func(value any) error {
		if r.byName[c.sources()[c.edge].Component].coordinator {
			return nil
		}
		return inject(value)
	}
}

// currentRoots lists the messages of the current run.
func (c *cursor[In]) currentRoots() []ledger.Root {
	if len(c.roots) > 0 || c.root == 0 {
		return c.roots
	}
	c.one[0] = c.root
	return c.one[:]
}

// mayBeMoot is the quick test before moot.
func (c *cursor[In]) mayBeMoot() bool { return c.scoped || c.failures.Load() != 0 }

// moot reports whether nobody waits for the current run any more. Otherwise it
// leaves the context for its calls in c.ctx.
func (c *cursor[In]) moot() bool {
	r := c.task.run
	if !c.task.scoped || c.root == 0 {
		c.ctx, c.signal = c.task.calls.ctx, nil
		return r.allFailed(c.currentRoots())
	}
	ctx, open := r.contexts.Load(c.root)
	if !open {
		return true
	}
	if c.signal = ctx.(context.Context); c.signal.Err() != nil {
		return true
	}
	c.ctx = c.task.contextWithin(c.root, c.signal)
	return false
}

// callScope is the context of one task's calls for one signal.
type callScope struct {
	ctx    context.Context
	cancel context.CancelFunc
}

// contextWithin returns a context that ends with a signal's, and also if a call hangs.
func (b *boltTask) contextWithin(root ledger.Root, signal context.Context) context.Context {
	if b.scopeRoot == root && b.scope.ctx.Err() == nil {
		return b.scope.ctx
	}
	// With a deadline the signal times out by itself. One that never ends would collect children.
	if owner := b.run.owners[root.Owner()]; owner.node.hasDeadline() || signal.Done() == owner.ctx.Done() {
		return signal
	}
	scope, known := b.scopes[root]
	if !known || scope.ctx.Err() != nil {
		maps.DeleteFunc(b.scopes, func(root ledger.Root, _ callScope) bool {
			_, open := b.run.contexts.Load(root)
			return !open
		})
		scope.ctx, scope.cancel = context.WithCancel(signal)
		b.scopes[root] = scope
	}
	b.scopeRoot, b.scope = root, scope
	b.calls.alsoCancel(scope.cancel)
	return scope.ctx
}

// skipRun passes over the rest of the current run.
func (c *cursor[In]) skipRun() {
	bump(&c.task.skipped, c.end-c.next)
	c.next = c.end
}
