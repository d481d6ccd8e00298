package multilang

import (
	"context"
	"errors"
	"reflect"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/inflight"
)

// Bolt returns a bolt that runs command, a program and its arguments, once for
// each task. No shell is involved. The subprocess gets tick tuples only if the
// bolt is given [gale.TickEvery].
//
// A subprocess that exits, hangs or writes anything but the protocol is killed and
// restarted with backoff. Its tuples fail, with the end of its stderr in the cause.
func Bolt[In, Out any](command []string, options ...CommandOption) func(gale.Task) (gale.Bolt[In, Out], error) {
	return func(task gale.Task) (gale.Bolt[In, Out], error) {
		b := new(bolt[In, Out])
		if err := b.setUp(task, reflect.TypeFor[In](), newHost[Out], command, options); err != nil {
			return nil, err
		}
		if b.tickPeriod > 0 {
			return nil, errors.New("multilang: TickInBatches is for BatchBolt; use gale.TickEvery")
		}
		task.SetDefault(gale.TickEvery(0))
		b.tickEvery(engine.TaskOf(task).TickPeriod())
		// Taken before any tuple comes, since a child may emit as it starts. What
		// limits the tuples is the child's pacer: it may hold as many as a spout has open.
		b.out = trackedOutput[Out]{(*gale.Output[Out])(engine.OutputOf[Out](engine.TaskOf(task), gale.DefaultStream)).Async(inflight.Ceiling)}
		b.start(&b.boltHost)
		return b, nil
	}
}

type bolt[In, Out any] struct {
	boltHost[gale.Anchor]
	body []byte // reused
}

func (b *bolt[In, Out]) Execute(ctx context.Context, in gale.Tuple[In], _ *gale.Output[Out]) (err error) {
	if b.body, err = b.encode(b.body[:0], in.Source(), in.Value); err != nil {
		return gale.Permanent(err)
	}
	return b.send(ctx, b.body, &in.Anchor)
}

func (b *bolt[In, Out]) Tick(ctx context.Context, _ *gale.Output[Out]) error {
	_ = b.send(ctx, b.tick, nil) // a tick that finds no child is dropped, like any missed tick
	return nil
}

// trackedOutput passes what the child says straight to the engine.
type trackedOutput[Out any] struct{ *gale.Output[Out] }

func (o trackedOutput[Out]) Emit(e *emission, anchors []gale.Anchor) []int {
	return e.stream.emitFromBolt(o.Output, e, anchors)
}
