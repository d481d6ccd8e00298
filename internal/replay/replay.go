// Package replay catches a bolt that remembers the tuples of a failed batch, and
// so drops them from its replay.
//
// Each task keeps the first few inputs that it emitted for in a batch. If a later
// attempt brings one of them again and the bolt emits nothing, its output depends
// on more than its input. Once those are settled, calls go straight to the bolt.
package replay

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
)

// ErrDiffers is the error of the call that gave the bolt away.
var ErrDiffers = errors.New("it emitted nothing for a tuple that it passed on before the batch was replayed, so records would be lost; " +
	"a BasicBolt below a batch spout must not remember tuples: keep that memory in a txn.BatchBolt, or in the store's transaction")

const samplesPerTask = 4

// Samples belongs to one batch, through all its attempts. The zero value is ready.
type Samples struct{ byTask sync.Map }

type attempt struct {
	samples *Samples
	try     int64
}

type attemptKey struct{}

// Attempt returns the context for the calls of one attempt. Tries count from 1.
func (s *Samples) Attempt(ctx context.Context, try int64) context.Context {
	return context.WithValue(ctx, attemptKey{}, attempt{s, try})
}

type sample[In any, S comparable] struct {
	in     In
	source S
	try    int64 // the last in which the bolt emitted for it
}

// Guard checks the calls of one task.
type Guard[In, Out any, S comparable] struct {
	Bolt    func(context.Context, In, Out) error
	Emitted func() uint64 // the task's emits so far
	Source  func() S      // of its current tuple

	ctx      context.Context
	try      int64
	samples  *[]sample[In, S]
	watching bool
}

// Watches reports whether the next calls, which have this context, must go through Execute.
func (g *Guard[In, Out, S]) Watches(ctx context.Context) bool {
	if ctx != g.ctx {
		var a attempt
		g.ctx = ctx
		if a, g.watching = ctx.Value(attemptKey{}).(attempt); g.watching {
			kept, _ := a.samples.byTask.LoadOrStore(g, new([]sample[In, S]))
			g.try, g.samples = a.try, kept.(*[]sample[In, S])
		}
	}
	return g.watching
}

// Execute calls the bolt, with the context last given to Watches.
func (g *Guard[In, Out, S]) Execute(ctx context.Context, in In, out Out) error {
	before := g.Emitted()
	if err := g.Bolt(ctx, in, out); err != nil || !g.watching {
		return err
	}
	silent, known := g.Emitted() == before, false
	for i := range *g.samples {
		if s := &(*g.samples)[i]; g.unconfirmed(*s) && s.source == g.Source() && reflect.DeepEqual(s.in, in) {
			if silent {
				return ErrDiffers
			}
			s.try, known = g.try, true
		}
	}
	if !silent && !known && len(*g.samples) < samplesPerTask {
		*g.samples = append(*g.samples, sample[In, S]{in, g.Source(), g.try})
	}
	g.watching = len(*g.samples) < samplesPerTask || slices.ContainsFunc(*g.samples, g.unconfirmed)
	return nil
}

func (g *Guard[In, Out, S]) unconfirmed(s sample[In, S]) bool { return s.try < g.try }
