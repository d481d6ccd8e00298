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

// optionalMethod lets the engine refuse a near miss, which would otherwise
// never be called.
type optionalMethod struct {
	want reflect.Type // an interface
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
	return []optionalMethod{
		closeMethod,
		{reflect.TypeFor[Activator[T, ID]](), func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("Activate") }},
	}
}

var closeMethod = optionalMethod{
	reflect.TypeFor[io.Closer](),
	func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("Close") },
}

func (c *component) methodMistakes(instance reflect.Type) (found []error) {
	for _, m := range c.optional {
		if instance.Implements(m.want) {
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
