package txnrun

import (
	"context"
	"errors"
	"sync"

	"github.com/gale/gale"
)

// Pass makes a run serve Rename, Accept or Rebuild. The zero value is an ordinary run.
type Pass struct {
	// survey is called, in place of any lane, once all results are declared.
	survey func(context.Context, *Results, gale.Plan) error

	spouts  map[string]bool // those that read
	rereads bool            // from the start, in lanes of their own
	idle    map[string]bool // committers that write nothing
	quiet   map[string]bool // components whose dead letters the other pass makes
}

type passKey struct{}

// PassOf takes the context of a task.
func PassOf(ctx context.Context) Pass {
	p, _ := ctx.Value(passKey{}).(Pass)
	return p
}

func (p Pass) run(ctx context.Context, run func(context.Context) error) error {
	return run(context.WithValue(ctx, passKey{}, p))
}

// survey prepares a topology, and calls f while the committers are connected. Nothing is read.
func survey(ctx context.Context, run func(context.Context) error, f func(context.Context, *Results, gale.Plan) error) error {
	var once sync.Once
	outcome := errors.New("txn: the topology has no batch spout, and so no state")
	err := Pass{survey: func(ctx context.Context, r *Results, plan gale.Plan) error {
		once.Do(func() { outcome = f(ctx, r, plan) })
		return nil
	}}.run(ctx, run)
	if err != nil {
		return err
	}
	return outcome
}

// Limited reports whether the run is one of a rebuild's, which reach the end of the input several times.
func (p Pass) Limited() bool { return p.spouts != nil }

// Rereads reports whether the run reads the input again from its start.
func (p Pass) Rereads() bool { return p.rereads }

// Idles reports whether the run leaves a committer out.
func (p Pass) Idles(component string) bool { return p.idle[component] }

// Topology returns the name under which the run keeps a topology's lanes and keys.
func (p Pass) Topology(name string) string {
	if p.rereads {
		return name + rebuildSuffix
	}
	return name
}

// Adapt returns a bolt's instance as the pass wants it. An idle one has no newBolt.
func Adapt[In, Out any](p Pass, task gale.Task, newBolt func(Info, Role) Bolt[In, Out]) func(Info, Role) Bolt[In, Out] {
	if newBolt == nil {
		newBolt = func(Info, Role) Bolt[In, Out] { return idleBolt[In, Out]{task} }
	}
	if len(p.quiet) == 0 || !takesOnlyLetters(task.Plan(), task.Component) {
		return newBolt
	}
	return func(info Info, role Role) Bolt[In, Out] { return quietBolt[In, Out]{newBolt(info, role), p.quiet} }
}

// quietBolt passes over the dead letters of some components.
type quietBolt[In, Out any] struct {
	Bolt[In, Out]
	quiet map[string]bool
}

func (b quietBolt[In, Out]) Execute(ctx context.Context, in In, out *gale.Emitter[Out]) error {
	if b.quiet[out.Source().Component] {
		return nil
	}
	return b.Bolt.Execute(ctx, in, out)
}

func (b quietBolt[In, Out]) Contained() bool {
	inner, ok := b.Bolt.(contained)
	return ok && inner.Contained()
}

// idleBolt stands in for a committer that this pass leaves out.
type idleBolt[In, Out any] struct{ task gale.Task }

func (b idleBolt[In, Out]) Execute(_ context.Context, in In, _ *gale.Emitter[Out]) error {
	if letter, ok := any(in).(gale.DeadLetter); ok {
		b.task.Logger.Warn("the rebuild leaves out a bad record", "component", letter.Component, "origin", letter.Origin, "cause", letter.Cause)
	}
	return nil
}

func (idleBolt[In, Out]) Contained() bool { return true }

func (idleBolt[In, Out]) FinishBatch(context.Context, *gale.Emitter[Out]) error { return nil }
