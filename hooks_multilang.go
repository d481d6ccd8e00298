package gale

import (
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/hook"
	"github.com/gale/gale/internal/ledger"
)

func init() {
	hook.OutputOf = func(owner, like any, stream string) any {
		return like.(interface{ of(*task, string) any }).of(owner.(Task).task, stream)
	}
	hook.TickPeriod = func(owner any) time.Duration {
		return valueOr(owner.(Task).task.settings.tickEvery, defaultTickEvery)
	}
	hook.Attach = func(owner any, remote *hook.Remote) { owner.(Task).task.remote.Store(remote) }
	hook.Receive = func(input, source any) ledger.Root {
		return input.(interface{ receive(*Source) ledger.Root }).receive(source.(*Source))
	}
	hook.Settle = func(owner any, root ledger.Root, cause error) {
		r := owner.(Task).task.run
		if mailbox := r.mailboxes[root.Owner()]; cause != nil {
			mailbox.Report(flow.Failure{Root: root, Cause: cause})
		} else {
			mailbox.Post(ledger.Delta{Root: root, N: -1})
		}
	}
	hook.Wake = func(owner any) { owner.(Task).task.bell.Ring() }
}

func (*Output[T]) of(t *task, stream string) any {
	h := t.life.(*boltTask).driver.(interface{ holding() *holder }).holding()
	return Side[T](stream).Output(&Output[T]{holder: h})
}

func (h *holder) holding() *holder { return h }

func (*SpoutOutput[T, ID]) of(t *task, stream string) any {
	book := t.life.(interface{ book() *spoutBook[ID] }).book()
	if known := knownHandle[SpoutOutput[T, ID]](t, stream); known != nil {
		return known
	}
	return SpoutSide(&SpoutOutput[T, ID]{book: book}, Side[T](stream))
}

//nolint:unused // called through a generic interface
func (b *spoutBook[ID]) book() *spoutBook[ID] { return b }

func (t *Tuple[T]) receive(source *Source) ledger.Root {
	t.source = source
	return t.Anchor.root
}

func (e *Emitter[T]) receive(source *Source) ledger.Root {
	e.input.(interface{ sources() []Source }).sources()[0] = *source
	return e.input.currentRoots()[0]
}

// remotePort sends a stream to another process, directly to a task unless id is 0.
func remotePort[T any](t *task, remote *hook.Remote, o *outlet, id int) flow.Port[T] {
	send, err := remote.Open(o.Name, o.Type, id)
	if err != nil {
		return flow.RefusingPort[T](t.box, miswired("%v", err))
	}
	spout, _ := t.life.(interface{ holdRemotely(ledger.Root) })
	return flow.RemotePort(t.box, func(v T, roots []ledger.Root, asking bool) {
		if err := send(v, roots, asking); err != nil {
			t.report(err)
			t.run.post(roots, flow.Failure{Cause: Permanent(err)})
		} else if spout != nil && len(roots) > 0 {
			spout.holdRemotely(roots[0])
		}
	}, remote.Targets)
}

func (b *spoutBook[ID]) holdRemotely(root ledger.Root) { b.ledger.Add(root, 0, 1) }
