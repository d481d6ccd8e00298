package galetest

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gale/gale"
)

// Collector holds the values that a stream has carried. Its methods are safe for concurrent use.
type Collector[T any] struct {
	name   string
	mu     sync.Mutex
	values []T
}

// Collect adds a bolt with the given name that keeps and acks every value of a stream.
func Collect[T any](topology *gale.Topology, name string, stream gale.Stream[T]) *Collector[T] {
	c := &Collector[T]{name: name}
	gale.AddBasicBolt(topology, name, stream.Global(), gale.Func(c.keep), gale.Parallelism(1))
	return c
}

func (c *Collector[T]) keep(_ context.Context, value T, _ *gale.Emitter[gale.None]) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values = append(c.values, value)
	return nil
}

// Values returns what has come so far, in order of arrival.
func (c *Collector[T]) Values() []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.values)
}

// Want fails the test unless exactly these values have come, in any order.
// They are compared with [reflect.DeepEqual].
func (c *Collector[T]) Want(t testing.TB, values ...T) {
	t.Helper()
	if diff := difference(c.Values(), values); diff != "" {
		t.Errorf("galetest: values collected by %q:%s", c.name, diff)
	}
}

// difference compares two multisets, and returns "" if they are equal.
func difference[T any](got, want []T) (diff string) {
	var missing []T
	for _, w := range want {
		i := slices.IndexFunc(got, func(g T) bool { return reflect.DeepEqual(g, w) })
		if i < 0 {
			missing = append(missing, w)
			continue
		}
		copy(got[1:], got[:i]) // closing the gap from the front keeps input in like order linear
		got = got[1:]
	}
	if len(missing) > 0 {
		diff += "\nmissing: " + show(missing)
	}
	if len(got) > 0 {
		diff += "\nunexpected: " + show(got)
	}
	return diff
}

func show[T any](values []T) string {
	const most = 10
	var shown []string
	for _, v := range values[:min(len(values), most)] {
		format := "%+v"
		if reflect.ValueOf(v).Kind() == reflect.String {
			format = "%q"
		}
		shown = append(shown, fmt.Sprintf(format, v))
	}
	if len(values) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(values)-most))
	}
	return strings.Join(shown, ", ")
}
