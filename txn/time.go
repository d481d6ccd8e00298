package txn

import (
	"errors"
	"fmt"
	"time"

	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/txnrun"
)

var (
	// ErrLate matches the cause of a dead letter whose record came too late to count.
	ErrLate = txnrun.ErrLate
	// ErrFuture matches that of one whose time is more than five minutes ahead of the clock.
	ErrFuture = txnrun.ErrFuture
)

// TimeOption is a setting of [Timed].
type TimeOption func(*timeSettings)

type timeSettings struct{ followClock bool }

// FollowClock makes the watermark of a quiet source follow the clock, less the
// lateness. Windows then close without more input, and what a producer delivers
// after being down for longer is late.
func FollowClock() TimeOption { return func(s *timeSettings) { s.followClock = true } }

// Timed gives a source event time. At returns a record's time, and the same each time.
// A record that is more than lateness older than the newest before it in its partition
// goes to [DeadLetters] with [ErrLate], and one from the future with [ErrFuture].
// The letter's Value is the record, and its Origin the record's place if it is an [event.Placed].
//
// A zero time means that the record has none. It moves nothing, is never late, and is
// stamped with the watermark, so that a bolt can refuse it with the true cause.
//
// The source is made by [Partitioned], [Opaque] or [FromSlice]. Its positions stay as they are.
func Timed[T any](source Source[T], at func(T) time.Time, lateness time.Duration, options ...TimeOption) Source[event.Of[T]] {
	var settings timeSettings
	for _, set := range options {
		set(&settings)
	}
	timed := txnrun.Timed(source.run, at, txnrun.Timing{Lateness: lateness, FollowClock: settings.followClock})
	if at == nil {
		timed.Mistake = errors.New("the function that gives a record's time is nil; pass one, or use txn.Clocked")
	} else if lateness < 0 {
		timed.Mistake = fmt.Errorf("the lateness is %v, want 0 or more", lateness)
	}
	return Source[event.Of[T]]{timed, source.inputs}
}

// Clocked is [Timed] for records without a time: each gets the clock of its batch, and the watermark is the clock.
func Clocked[T any](source Source[T]) Source[event.Of[T]] {
	return Source[event.Of[T]]{txnrun.Timed(source.run, nil, txnrun.Timing{}), source.inputs}
}

// LaneTime is how far a lane's committed time has come.
type LaneTime struct {
	Watermark time.Time // zero before there is one
	HeldBy    string    // as in [gale.LaneStats], at the last batch
	// Provisional says that the last batch was, so the results include windows that are still open.
	Provisional bool
	Closed      bool // by [Final]
}

// Time returns the lane's time, which is the zero value in a lane without any.
func (s LaneState) Time() (LaneTime, error) {
	t, err := txnrun.TimeOf(s.Positions, s.Lane.Partition)
	if err != nil {
		return LaneTime{}, fmt.Errorf("txn: lane %q: %w", s.Lane, err)
	}
	return LaneTime{txnrun.Shown(t.Watermark), t.HeldBy, t.Provisional > 0 && t.Provisional == s.TxID, t.Closed}, nil
}

// Sources returns the positions of the lane's sources, by spout and partition: the lane's
// own spout, and those added with [InLaneOf]. It leaves out what the lane stores for itself.
func (s LaneState) Sources() map[string]map[string][]byte {
	all := txnrun.SourcePositions(s.Positions)
	if own, ok := all[""]; ok {
		delete(all, "")
		all[s.Lane.Spout] = own
	}
	return all
}
