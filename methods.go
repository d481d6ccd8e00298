package gale

import (
	"fmt"
	"io"
	"reflect"
)

// optionalMethod lets the engine refuse a near miss, which would otherwise
// never be called.
type optionalMethod struct {
	want reflect.Type // an interface, or nil for a method that only bolts have
	// find looks the method up by a constant name, which keeps the linker from
	// retaining every method in the program.
	find func(reflect.Type) (reflect.Method, bool)
}

type optionalMethods []optionalMethod

func boltMethods[O any]() optionalMethods {
	return optionalMethods{
		closeMethod,
		{reflect.TypeFor[Ticker[O]](), func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("Tick") }},
		{reflect.TypeFor[Drainer[O]](), func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("Drain") }},
	}
}

func spoutMethods[T, ID any]() optionalMethods {
	return append(sourceMethods[ID](),
		optionalMethod{reflect.TypeFor[Activator[T, ID]](), func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("Activate") }})
}

// sourceMethods are those that a Spout and a BlockingSpout have in common.
func sourceMethods[ID any]() optionalMethods {
	return optionalMethods{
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

func (optional optionalMethods) mistakes(instance reflect.Type) (found []error) {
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
