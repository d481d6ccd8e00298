package gale

import (
	"time"

	"github.com/gale/gale/internal/hook"
)

func init() {
	hook.OutputOf = func(owner, like any, stream string) any {
		return like.(interface{ of(*task, string) any }).of(owner.(Task).task, stream)
	}
	hook.TickPeriod = func(owner any) time.Duration {
		return valueOr(owner.(Task).task.settings.tickEvery, defaultTickEvery)
	}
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

func (b *spoutBook[ID]) book() *spoutBook[ID] { return b }
