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
	return Grouped(stream.ByKey(func(e event.Of[T]) gale.Key { return GroupOf(key(e.Value)) }),
		func(e event.Of[T]) (string, event.Of[T]) { return key(e.Value), e })
}

// ByInt is [ByKey] with a number's decimal digits as the key. It allocates nothing.
func ByInt[T any](stream gale.Stream[event.Of[T]], key func(T) int64) Input[T] {
	return GroupedByInt(stream.ByKey(func(e event.Of[T]) gale.Key { return GroupOfInt(key(e.Value)) }),
		func(e event.Of[T]) (int64, event.Of[T]) { return key(e.Value), e })
}

// GroupOf returns what a key's events are grouped by. Keys are stored in 64 groups, each with one owner.
func GroupOf(key string) gale.Key { return shard.Groups[shard.Of(gale.StringKey(key))] }

// GroupOfInt is [GroupOf] a number's decimal digits.
func GroupOfInt(key int64) gale.Key {
	var digits [maxDigits]byte
	return shard.Groups[shard.Of(gale.BytesKey(strconv.AppendInt(digits[:0], key, 10)))]
}

// Grouped makes a key and an event of each value of an input that is grouped by [GroupOf] that key.
func Grouped[From, T any](in gale.Input[From], f func(From) (string, event.Of[T])) Input[T] {
	return Input[T]{gale.Convert(in, func(v From) (k keyed[T]) {
		k.key.text, k.event = f(v)
		return k
	})}
}

// GroupedByInt is [Grouped] for an input that is grouped by [GroupOfInt].
func GroupedByInt[From, T any](in gale.Input[From], f func(From) (int64, event.Of[T])) Input[T] {
	return Input[T]{gale.Convert(in, func(v From) (k keyed[T]) {
		k.key.number, k.event = f(v)
		k.key.isNumber = true
		return k
	})}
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
