// Package replay catches a bolt that remembers the tuples of a failed batch, and
// so drops them from its replay.
//
// Each task keeps the first few inputs that it emitted for in a batch. If a later
// attempt brings one of them again and the bolt emits nothing, its output depends
// on more than its input. Any other call costs a comparison and a branch.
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

// Guard returns execute, checked. It is for one task, whose emits so far and
// whose current tuple's source the two functions give.
func Guard[In, Out any, S comparable](execute func(context.Context, In, Out) error, emitted func() uint64, source func() S) func(context.Context, In, Out) error {
	task := new(int)
	var (
		last     context.Context
		try      int64
		samples  *[]sample[In, S]
		watching bool
	)
	unconfirmed := func(s sample[In, S]) bool { return s.try < try }
	return func(ctx context.Context, in In, out Out) error {
		if ctx != last {
			var a attempt
			last = ctx
			if a, watching = ctx.Value(attemptKey{}).(attempt); watching {
				kept, _ := a.samples.byTask.LoadOrStore(task, new([]sample[In, S]))
				try, samples = a.try, kept.(*[]sample[In, S])
			}
		}
		if !watching {
			return execute(ctx, in, out)
		}
		before := emitted()
		if err := execute(ctx, in, out); err != nil {
			return err
		}
		silent, known := emitted() == before, false
		for i := range *samples {
			if s := &(*samples)[i]; unconfirmed(*s) && s.source == source() && reflect.DeepEqual(s.in, in) {
				if silent {
					return ErrDiffers
				}
				s.try, known = try, true
			}
		}
		if !silent && !known && len(*samples) < samplesPerTask {
			*samples = append(*samples, sample[In, S]{in, source(), try})
		}
		watching = len(*samples) < samplesPerTask || slices.ContainsFunc(*samples, unconfirmed)
		return nil
	}
}
