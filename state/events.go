package state

import (
	"context"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
)

// Each returns a bolt, for gale.AddBasicBolt, that makes any number of values of
// each event's, and passes its stamp on to them. Use it between a timed source and a stateful bolt.
func Each[In, Out any](f func(in In, emit func(Out)) error) func(gale.Task) (gale.BasicBolt[event.Of[In], event.Of[Out]], error) {
	return func(gale.Task) (gale.BasicBolt[event.Of[In], event.Of[Out]], error) {
		b := &stamping[In, Out]{f: f}
		b.emit = func(v Out) {
			b.out.Emit(event.Of[Out]{Value: v, Stamp: b.stamp.Child(b.emits)})
			b.emits++
		}
		return b, nil
	}
}

type stamping[In, Out any] struct {
	f     func(In, func(Out)) error
	emit  func(Out)
	out   *gale.Emitter[event.Of[Out]]
	stamp event.Stamp
	emits int
}

func (b *stamping[In, Out]) Execute(_ context.Context, in event.Of[In], out *gale.Emitter[event.Of[Out]]) error {
	b.out, b.stamp, b.emits = out, in.Stamp, 0
	return b.f(in.Value, b.emit)
}

// Values subscribes to a stream of events for their values alone, as a sink wants them.
func Values[T any](stream gale.Stream[event.Of[T]]) gale.Input[T] {
	return gale.Convert(stream.Shuffle(), func(e event.Of[T]) T { return e.Value })
}
