package engine

import (
	"reflect"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/ledger"
)

// Remote is the rest of a topology, which runs in another process. A spout's
// messages are held there, in the name of its topology's first bolt, until Settle.
type Remote struct {
	// Plan is what the task is shown.
	Plan Plan
	// Open returns the way to emit values of a type on a stream, directly to a task unless that is 0.
	Open func(stream string, of reflect.Type, task int) (Send, error)
	// Targets returns the ids of the tasks that got the last emit.
	Targets func() []int
	// Room limits a spout's emits, beside its fixed pending limit.
	Room func() int
}

// Send emits v as a tuple of the given messages, which an error fails. A bolt
// asks if it will call Targets; a spout cannot say.
type Send func(v any, roots []ledger.Root, asking bool) error

// Attach, called in prepare, sends all that the task emits to remote.
func (t *Task) Attach(remote *Remote) { t.remote.Store(remote) }

// Settle acks a message of an attached spout, or with a cause fails it. Any goroutine may call it.
func (t *Task) Settle(root ledger.Root, cause error) {
	if mailbox := t.run.mailboxes[root.Owner()]; cause != nil {
		mailbox.Report(flow.Failure{Root: root, Cause: cause})
	} else {
		mailbox.Post(ledger.Delta{Root: root, N: -1})
	}
}

// Wake tells an attached spout that its Room has grown. Any goroutine may call it.
func (t *Task) Wake() { t.bell.Ring() }

// Origin is the part of a gale.Tuple that says where it came from.
type Origin struct{ source *Source }

func (o *Origin) origin() *Origin { return o }

// SourceOf returns a tuple's source.
func SourceOf(o Origin) Source { return valueOr(o.source, Source{}) }

// ReceiveTuple sets the source of a *gale.Tuple that came from the other process,
// and returns the one message that it belongs to.
func ReceiveTuple(tuple interface{ origin() *Origin }, anchor Anchor, source *Source) ledger.Root {
	tuple.origin().source = source
	return anchor.root
}

// ReceiveInput is ReceiveTuple for the input of a basic bolt.
func ReceiveInput(out AnyEmitter, source *Source) ledger.Root {
	out.sources()[0] = *source
	return out.currentRoots()[0]
}

// remotePort sends a stream to another process, directly to a task unless id is 0.
func remotePort[T any](t *Task, remote *Remote, o *outlet, id int) flow.Port[T] {
	send, err := remote.Open(o.Name, o.Type, id)
	if err != nil {
		return flow.RefusingPort[T](t.box, miswired("%v", err))
	}
	return flow.RemotePort(t.box, func(v T, roots []ledger.Root, asking bool) {
		if err := send(v, roots, asking); err != nil {
			t.ReportError(err)
			t.run.post(roots, flow.Failure{Cause: Mark(err, ErrPermanent)})
		} else if t.ledger != nil && len(roots) > 0 {
			t.ledger.Add(roots[0], 0, 1)
		}
	}, remote.Targets)
}
