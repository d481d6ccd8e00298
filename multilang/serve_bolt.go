package multilang

import (
	"context"
	"errors"
	"io"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
)

// ServeBolt runs a bolt as one task of a Storm ShellBolt, or of a [Bolt], over
// stdin and stdout. It returns when stdin has closed, and the program should then exit.
//
// Call it before anything is printed. From then on, what is printed to stdout
// goes to stderr. A struct's fields are matched by name with those that the
// topology declares. A [gale.Ticker] is ticked at the topology's tick period, if
// it has one, and otherwise as in gale.
func ServeBolt[In, Out any, B gale.Bolt[In, Out]](prepare func(gale.Task) (B, error), options ...ServeOption) error {
	return serveBolt(options, func(s *boltServer[In], t *gale.Topology, in gale.Input[*received[In]]) {
		gale.AddBolt(t, s.componentName(), in, func(task gale.Task) (*servedBolt[In, Out], error) {
			bolt, err := prepareBolt[Out](s, task, prepare)
			return &servedBolt[In, Out]{optionalMethods[*gale.Output[Out]]{bolt}, bolt, s}, err
		})
	})
}

// ServeBasicBolt is [ServeBolt] for a [gale.BasicBolt].
func ServeBasicBolt[In, Out any, B gale.BasicBolt[In, Out]](prepare func(gale.Task) (B, error), options ...ServeOption) error {
	return serveBolt(options, func(s *boltServer[In], t *gale.Topology, in gale.Input[*received[In]]) {
		gale.AddBasicBolt(t, s.componentName(), in, func(task gale.Task) (*servedBasicBolt[In, Out], error) {
			bolt, err := prepareBolt[Out](s, task, prepare)
			return &servedBasicBolt[In, Out]{optionalMethods[*gale.Emitter[Out]]{bolt}, bolt, s}, err
		})
	})
}

func prepareBolt[Out, In, B any](s *boltServer[In], task gale.Task, prepare func(gale.Task) (B, error)) (bolt B, err error) {
	if prepare == nil {
		return bolt, errors.New("prepare is nil; pass a function that returns an instance")
	}
	if task, err = attach[Out](s.server, task, s.remote()); err != nil {
		return bolt, err
	}
	return prepare(task)
}

type servedBolt[In, Out any] struct {
	optionalMethods[*gale.Output[Out]]
	bolt   gale.Bolt[In, Out]
	server *boltServer[In]
}

func (b *servedBolt[In, Out]) Execute(ctx context.Context, in gale.Tuple[*received[In]], out *gale.Output[Out]) error {
	tuple := gale.Tuple[In]{Value: in.Value.value, Anchor: in.Anchor}
	b.server.begin(in.Value, engine.ReceiveTuple(&tuple, engine.Anchor(in.Anchor), &in.Value.source))
	return b.bolt.Execute(ctx, tuple, out)
}

type servedBasicBolt[In, Out any] struct {
	optionalMethods[*gale.Emitter[Out]]
	bolt   gale.BasicBolt[In, Out]
	server *boltServer[In]
}

func (b *servedBasicBolt[In, Out]) Execute(ctx context.Context, in *received[In], out *gale.Emitter[Out]) error {
	b.server.begin(in, engine.ReceiveInput(out, &in.source))
	return b.bolt.Execute(ctx, in.value, out)
}

// optionalMethods passes on those calls that a bolt with the output O has methods for.
type optionalMethods[O any] struct{ instance any }

func (m optionalMethods[O]) Tick(ctx context.Context, out O) error {
	if ticker, ok := m.instance.(gale.Ticker[O]); ok {
		return ticker.Tick(ctx, out)
	}
	return nil
}

func (m optionalMethods[O]) Drain(ctx context.Context, out O) error {
	if drainer, ok := m.instance.(gale.Drainer[O]); ok {
		return drainer.Drain(ctx, out)
	}
	return nil
}

func (m optionalMethods[O]) Close() error {
	if closer, ok := m.instance.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
