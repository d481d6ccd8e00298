package state

import (
	"context"
	"fmt"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
)

// Key is one key's state, lent to a call of a [Func].
type Key[S, Out any] struct {
	Name string
	// Value is stored as the call leaves it. Set it to the zero value to forget the key.
	Value S

	header
	ctx       context.Context
	clock     event.Time
	watermark event.Time
	stamp     event.Stamp // of what the call emits
	emits     int
	timer     Timer
	firing    bool // that timer
	ending    bool // the input has ended
	mistake   error
	output    []Out
	stamps    []event.Stamp // of the output
	// Where this key's part of the output begins, and the latest instant that it has given to EmitAt.
	firstOutput int
	latestAt    event.Time
}

// Context ends when the batch is given up.
func (k *Key[S, Out]) Context() context.Context { return k.ctx }

// Watermark is how far event time has come. No later event is older.
func (k *Key[S, Out]) Watermark() event.Time { return k.watermark }

// Clock is when the batch was read. It is the same in a replay.
func (k *Key[S, Out]) Clock() event.Time { return k.clock }

// Emit sends a value with the time of the event or the timer in hand.
// The value must share no memory with one that a later call changes, and hold no [Map], [List] or [Timeline].
func (k *Key[S, Out]) Emit(v Out) {
	k.output, k.stamps = append(k.output, v), append(k.stamps, k.stamp.Child(k.emits))
	k.emits++
}

// EmitAt sends a value that belongs to an instant and to the key, rather than to
// one event. The watermark must have passed that instant only in this batch.
func (k *Key[S, Out]) EmitAt(at event.Time, v Out) {
	stamp := k.keyStamp(at)
	stamp.Watermark, stamp.Offset = at+1, stamp.Offset|1<<32 // apart from what a timer at that instant emits
	// Values with one stamp would be in no fixed order downstream.
	if at <= k.latestAt {
		for _, before := range slices.Backward(k.stamps[k.firstOutput:]) {
			if before.Time == at && before.Offset == stamp.Offset && before.Partition == stamp.Partition {
				stamp.Piece = before.Piece + 1
				break
			}
		}
	}
	k.latestAt = max(k.latestAt, at)
	k.output, k.stamps = append(k.output, v), append(k.stamps, stamp)
}

// EmitEvent sends a value with a stamp of the caller's making, which no other value
// should have: see [event.Stamp.Child]. A stateful bolt downstream makes a dead letter
// of one that is behind the watermark of the batch before.
func (k *Key[S, Out]) EmitEvent(e event.Of[Out]) {
	k.output, k.stamps = append(k.output, e.Value), append(k.stamps, e.Stamp)
}

// keyStamp places what no event has caused by the key's hash, which does not depend on batches or tasks.
func (k *Key[S, Out]) keyStamp(at event.Time) event.Stamp {
	hash := gale.StringKey(k.Name).Hash()
	return event.Stamp{Time: at, Watermark: at, Partition: uint32(hash >> 32), Offset: int64(uint32(hash))}
}

// SetTimer has OnTimer called when the watermark reaches an instant. A key has one timer for each instant.
// When finite input ends all timers fire, but not those that they set in turn.
func (k *Key[S, Out]) SetTimer(at event.Time) { k.set(&k.timers, Timer{At: at}) }

// SetFirstTimer is for a function that keeps one timer: it moves that to an instant, unless it is earlier already.
func (k *Key[S, Out]) SetFirstTimer(at event.Time) {
	if at < earliest(k.timers) {
		k.timers = k.timers[:0]
		k.SetTimer(at)
	}
}

// SetClockTimer is SetTimer by the clock. It fires without new input, and after a restart if it is overdue.
func (k *Key[S, Out]) SetClockTimer(at event.Time) { k.set(&k.clockTimers, Timer{at, true}) }

// CancelTimer removes a timer, if it is set.
func (k *Key[S, Out]) CancelTimer(at event.Time) { cancel(&k.timers, at) }

// CancelClockTimer removes a timer by the clock, if it is set.
func (k *Key[S, Out]) CancelClockTimer(at event.Time) { cancel(&k.clockTimers, at) }

func (k *Key[S, Out]) set(timers *[]event.Time, t Timer) {
	switch {
	case k.firing && k.ending: // a timer that repeats would never stop
	case k.firing && k.timer.ByClock == t.ByClock && t.At <= k.timer.At:
		k.mistake = fmt.Errorf("the timer at %v set one at %v, which would never end; set a later one", k.timer.At, t.At)
	default:
		at := min(max(t.At, event.BeginningOfTime), event.EndOfTime)
		if n := len(*timers); n == 0 || at > (*timers)[n-1] {
			*timers = append(*timers, at)
		} else if i, known := slices.BinarySearch(*timers, at); !known {
			*timers = slices.Insert(*timers, i, at)
		}
	}
}

func cancel(timers *[]event.Time, at event.Time) {
	if i, known := slices.BinarySearch(*timers, at); known {
		*timers = slices.Delete(*timers, i, i+1)
	}
}

func earliest(timers []event.Time) event.Time {
	if len(timers) == 0 {
		return event.Never
	}
	return timers[0]
}
