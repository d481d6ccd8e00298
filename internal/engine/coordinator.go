package engine

import (
	"context"
	"io"
	"maps"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/ledger"
)

// Signal is a coordinator's tracked message to every task of some bolts. It
// overtakes queued tuples, and arrives as the zero value of the bolt's input.
//
// Every Execute call in its tree gets Context, or a child. Once that is done, the
// tree's remaining tuples are skipped.
type Signal struct {
	Context context.Context
	To      map[string]bool
}

// Coordinator is a spout of Signals that paces itself. Next is called whenever
// its WakeOn channel delivers, whatever the queues or a pause say, and after Stop
// until it returns io.EOF. The engine neither limits nor retries its signals.
type Coordinator interface{ Stop() }

// coordinatorTask is the goroutine of a coordinator.
type coordinatorTask[T, ID any] struct {
	spoutInstance[T, ID]
	ended bool
}

func newCoordinatorTask[T, ID any](n *node, index int, bind spoutBinding[T, ID]) {
	c := new(coordinatorTask[T, ID])
	c.setUp(n, index, bind, c)
	c.fixedLimit, c.signals = maxMaxPending, map[ledger.Root]bool{}
}

func (c *coordinatorTask[T, ID]) work() {
	if !c.prepareSpout() {
		return
	}
	c.coordinator.Store(new(c.instance.(Coordinator)))
	if c.began = c.run.awaitStart(&c.Task); c.began {
		for !c.run.aborted() && c.step() {
		}
	}
}

func (c *coordinatorTask[T, ID]) cleanUp() {
	if c.began && c.run.aborted() {
		c.obey()
	}
	c.close()
	c.dropContexts()
}

func (c *coordinatorTask[T, ID]) obey() {
	if c.noteStop() {
		c.tell(inNext, func() error { c.instance.(Coordinator).Stop(); return nil })
	}
	c.followPause()
}

func (c *coordinatorTask[T, ID]) step() bool {
	c.readClock()
	c.obey()
	c.readMail()
	c.inspect()
	c.dropContexts()
	if c.signal = nil; !c.ended && !c.broken {
		_, err := c.call(inNext, func() error { return c.user.Next(c.calls.ctx) })
		if c.ended = err == io.EOF; err != nil && !c.ended { //nolint:errorlint // as for a spout
			c.nextFailed(err)
		}
	}
	c.publish()
	if c.ended || c.broken {
		if c.ledger.Len() == 0 {
			c.setActive(false)
			return false
		}
		c.markDry()
	}
	c.rest(never, c.signal)
	return true
}

// dropContexts forgets those of the signals that have ended.
func (c *coordinatorTask[T, ID]) dropContexts() {
	maps.DeleteFunc(c.signals, func(root ledger.Root, _ bool) bool {
		ended := !c.ledger.IsOpen(root)
		if ended {
			c.run.contexts.Delete(root)
		}
		return ended
	})
}

// controlLink subscribes a bolt to those signals of a coordinator that name it.
// On its way, a signal leaves its context where the bolts look for it.
func controlLink[In any](t *Topology, coordinator, bolt string) link {
	signals := StreamNamed[Signal](t, coordinator, DefaultStream).grouped(GroupingControl, func(sender *Task, sink flow.Sink[Signal]) any {
		every := everyTask(sink)
		return flow.ToChosen(sink, func(s Signal) []int {
			if !s.To[bolt] {
				return nil
			}
			sender.signals[sender.box.Root()] = true
			sender.run.contexts.Store(sender.box.Root(), s.Context)
			return every
		})
	})
	l := Convert(signals, func(Signal) (zero In) { return zero }).links[0]
	l.urgent = true
	return l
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
