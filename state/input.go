package state

import (
	"github.com/gale/gale"
	"github.com/gale/gale/event"
)

// Input is events that are grouped by their keys.
type Input[T any] struct{ input gale.Input[keyed[T]] }

type keyed[T any] struct {
	key   string
	event event.Of[T]
}

// ByKey subscribes to a stream, and gives each event a key. A key is any bytes, up to 2,000.
func ByKey[T any](stream gale.Stream[event.Of[T]], key func(T) string) Input[T] {
	return Grouped(stream.ByKey(func(e event.Of[T]) gale.Key { return gale.StringKey(key(e.Value)) }), key)
}

// Grouped is [ByKey] for an input that is grouped by gale.StringKey of the same key already.
func Grouped[T any](in gale.Input[event.Of[T]], key func(T) string) Input[T] {
	return Input[T]{gale.Convert(in, func(e event.Of[T]) keyed[T] { return keyed[T]{key(e.Value), e} })}
}

// Convert changes the type of an input's values. They keep their keys and stamps.
func Convert[From, To any](in Input[From], convert func(From) To) Input[To] {
	return Input[To]{gale.Convert(in.input, func(k keyed[From]) keyed[To] {
		return keyed[To]{k.key, event.Of[To]{Value: convert(k.event.Value), Stamp: k.event.Stamp}}
	})}
}

// Merge subscribes to several inputs.
func Merge[T any](inputs ...Input[T]) Input[T] {
	all := make([]gale.Input[keyed[T]], len(inputs))
	for i, in := range inputs {
		all[i] = in.input
	}
	return Input[T]{gale.Merge(all...)}
}
