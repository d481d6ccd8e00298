package state

import (
	"strconv"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state/internal/shard"
)

// Input is events that are grouped by their keys.
type Input[T any] struct{ input gale.Input[keyed[T]] }

type keyed[T any] struct {
	key   key
	event event.Of[T]
}

// key is a text, or a number that stands for its digits.
type key struct {
	text     string
	number   int64
	isNumber bool
}

const maxDigits = len("-9223372036854775808")

// ByKey subscribes to a stream, and gives each event a key. A key is any bytes, up to 2,000.
func ByKey[T any](stream gale.Stream[event.Of[T]], key func(T) string) Input[T] {
	return Grouped(stream.ByKey(func(e event.Of[T]) gale.Key { return GroupOf(key(e.Value)) }), key)
}

// ByInt is [ByKey] with a number's decimal digits as the key. It allocates nothing.
func ByInt[T any](stream gale.Stream[event.Of[T]], key func(T) int64) Input[T] {
	return GroupedByInt(stream.ByKey(func(e event.Of[T]) gale.Key { return GroupOfInt(key(e.Value)) }), key)
}

// GroupOf returns what a key's events are grouped by. Keys are stored in 64 groups, each with one owner.
func GroupOf(key string) gale.Key { return shard.Groups[shard.Of(gale.StringKey(key))] }

// GroupOfInt is [GroupOf] a number's decimal digits.
func GroupOfInt(key int64) gale.Key {
	var digits [maxDigits]byte
	return shard.Groups[shard.Of(gale.BytesKey(strconv.AppendInt(digits[:0], key, 10)))]
}

// Grouped is [ByKey] for an input that is grouped by [GroupOf] the same key already.
func Grouped[T any](in gale.Input[event.Of[T]], keyOf func(T) string) Input[T] {
	return Input[T]{gale.Convert(in, func(e event.Of[T]) keyed[T] { return keyed[T]{key{text: keyOf(e.Value)}, e} })}
}

// GroupedByInt is [ByInt] for an input that is grouped by [GroupOfInt] the same key already.
func GroupedByInt[T any](in gale.Input[event.Of[T]], keyOf func(T) int64) Input[T] {
	return Input[T]{gale.Convert(in, func(e event.Of[T]) keyed[T] { return keyed[T]{key{number: keyOf(e.Value), isNumber: true}, e} })}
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
