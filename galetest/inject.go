package galetest

import (
	"errors"
	"fmt"
	"reflect"
	"sync/atomic"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
)

var errInjectType = errors.New("give galetest.Inject a function of the bolt's input type")

// Inject has the named bolt call before ahead of each Execute. An error from it
// takes the place of that Execute, and so fails the tuple. It may also panic, or
// sleep to make the bolt slow. All the bolt's tasks call it, concurrently.
//
// T is the bolt's input type, or any. Call Inject before the run; several
// injections into one bolt are called in order, up to the first error.
func Inject[T any](topology *gale.Topology, bolt string, before func(value T) error) {
	(*engine.Topology)(topology).Inject(bolt, func(value any) error {
		typed, ok := value.(T)
		if !ok && value != nil {
			return gale.Permanent(fmt.Errorf("takes %T, not %v; %w", value, reflect.TypeFor[T](), errInjectType))
		}
		return before(typed)
	})
}

// FailFirst fails the first n tuples that reach the named bolt, over all its tasks, with err.
func FailFirst(topology *gale.Topology, bolt string, n int, err error) {
	var seen atomic.Int64
	Inject(topology, bolt, func(any) error {
		if seen.Add(1) <= int64(n) {
			return err
		}
		return nil
	})
}
