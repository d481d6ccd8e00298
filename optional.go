package gale

import (
	"context"
	"fmt"
	"io"
	"reflect"
)

// Ticker is a bolt that is called at the interval set by [TickEvery], between
// tuples. O is the bolt's output as Execute takes it: *Emitter[Out] or
// *Output[Out]. An error fails every tuple that the task holds.
type Ticker[O any] interface {
	Tick(ctx context.Context, out O) error
}

// Drainer is a bolt that is told when input has run dry: every spout that feeds
// it has returned [io.EOF] or is stopping, the bolts upstream have been told,
// and the task has executed all that they sent. A bolt that holds tuples
// finishes them here. It is told again whenever more came since, such as replays.
// Drain does not wait for retries that are in their backoff, so more may follow.
//
// What Drain emits without an anchor belongs to no message, and is not given up
// lightly: a bolt that fails such a tuple, or a descendant, gets it again as
// [Retry] says. If it fails for good, Run returns an error that matches [ErrLost].
//
// O is as for [Ticker]. An error fails every tuple that the task holds; if there
// are none, it is returned by Run.
type Drainer[O any] interface {
	Drain(ctx context.Context, out O) error
}

// Activator is a spout that is told when calls to Next start and stop: at the
// beginning, around a pause, and when the run is stopping or its input is done.
// Acks and fails go on while it is inactive. An error ends the run.
type Activator[T, ID any] interface {
	Activate(ctx context.Context, out *SpoutOutput[T, ID]) error
	Deactivate(ctx context.Context, out *SpoutOutput[T, ID]) error
}

// DeadLetterListener is a spout, or a [BlockingSpout], that must tell a dead
// letter from success. It gets DeadLettered in place of Ack, once the
// [DeadLetters] handler has the letter.
type DeadLetterListener[ID any] interface {
	DeadLettered(id ID, letter DeadLetter)
}

// optionalMethod lets the engine refuse a near miss, which would otherwise
// never be called.
type optionalMethod struct {
	want reflect.Type // an interface, or nil for a method that only bolts have
	// find looks the method up by a constant name, which keeps the linker from
	// retaining every method in the program.
	find func(reflect.Type) (reflect.Method, bool)
}

func boltMethods[O any]() []optionalMethod {
	return []optionalMethod{
		closeMethod,
		{reflect.TypeFor[Ticker[O]](), func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("Tick") }},
		{reflect.TypeFor[Drainer[O]](), func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("Drain") }},
	}
}

func spoutMethods[T, ID any]() []optionalMethod {
	return append(sourceMethods[ID](),
		optionalMethod{reflect.TypeFor[Activator[T, ID]](), func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("Activate") }})
}

// sourceMethods are those that a Spout and a BlockingSpout have in common.
func sourceMethods[ID any]() []optionalMethod {
	return []optionalMethod{
		closeMethod,
		{reflect.TypeFor[DeadLetterListener[ID]](), func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("DeadLettered") }},
		{nil, func(t reflect.Type) (reflect.Method, bool) {
			_, alsoBolt := t.MethodByName("Execute")
			tick, ok := t.MethodByName("Tick")
			return tick, ok && !alsoBolt
		}},
	}
}

var closeMethod = optionalMethod{
	reflect.TypeFor[io.Closer](),
	func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("Close") },
}

func methodMistakes(instance reflect.Type, optional []optionalMethod) (found []error) {
	for _, m := range optional {
		if instance == nil || m.want != nil && instance.Implements(m.want) {
			continue
		}
		if m.want == nil {
			if method, ok := m.find(instance); ok {
				found = append(found, fmt.Errorf("%v has a method %s, which is never called on a spout; do that work in Next with WakeAfter, or rename the method", instance, method.Name))
			}
			continue
		}
		if method, ok := m.find(instance); ok {
			found = append(found, fmt.Errorf("%v has a method %s but is no %v; fix the signature or rename the method", instance, method.Name, m.want))
		} else if method, ok := m.find(reflect.PointerTo(instance)); ok {
			found = append(found, fmt.Errorf("method %s needs a *%v, and prepare returns a %v; return a pointer", method.Name, instance, instance))
		}
	}
	return found
}
