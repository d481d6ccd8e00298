package txnrun

import (
	"errors"
	"fmt"
	"time"

	"github.com/gale/gale/event"
)

const (
	maxAhead = 5 * time.Minute // of the batch's clock
	maxJump  = time.Hour       // without confirmation

	// noTime stands for the zero time, and in a stamp for one that is filled in when the batch is emitted.
	noTime = event.Never
)

// Errors that package txn exports.
var (
	ErrLate   = errors.New("it is late")
	ErrFuture = errors.New("its time is in the future")
)

// track is the stored time of one partition or division. It depends only on the records before.
type track struct {
	Version int        `json:"version"`
	Number  uint32     `json:"number"` // within its source
	Count   int64      `json:"count"`
	Newest  event.Time `json:"newest"`
	Jump    event.Time `json:"jump"` // the last time, if it waits for the next record to confirm it
}

func newTrack(number uint32) track {
	return track{Version: timeVersion, Number: number, Newest: event.BeginningOfTime, Jump: event.BeginningOfTime}
}

// move takes the next record's time.
func (t *track) move(at event.Time) {
	jumps := func() bool { return t.Newest != event.BeginningOfTime && at > t.Newest.Add(maxJump) }
	if t.Jump != event.BeginningOfTime && jumps() && at >= t.Jump.Add(-maxJump) {
		t.Newest = t.Jump
	}
	if t.Jump = event.BeginningOfTime; jumps() {
		t.Jump = at
	} else {
		t.Newest = max(t.Newest, at)
	}
}

func behind(newest event.Time, lateness time.Duration) event.Time {
	return max(newest.Add(-lateness), event.BeginningOfTime)
}

// instant is event.TimeOf, for the zero time and those that it cannot hold too.
func instant(t time.Time) event.Time {
	const limit = int64(event.EndOfTime) / 1e6
	switch seconds := t.Unix(); {
	case t.IsZero():
		return noTime
	case seconds >= limit:
		return event.EndOfTime
	case seconds <= -limit:
		return event.BeginningOfTime - 1
	}
	return event.TimeOf(t)
}

// judge follows the records of one track in one batch, and says why some cannot be used.
type judge struct {
	*track
	name      string
	partition uint32
	lateness  time.Duration
	batch     event.Batch // with no Watermark yet

	timed        bool // some record had a time that counts
	late, future int
}

// take takes the next record's time.
func (j *judge) take(at event.Time) (refusal error) {
	switch {
	case j.batch.Before == event.EndOfTime:
		j.late++
		refusal = fmt.Errorf("%w: an earlier run has closed all results for good; rebuild them to count it", ErrLate)
	case at == noTime:
	case at > j.batch.Clock.Add(maxAhead):
		j.future++
		refusal = fmt.Errorf("%w: %v is %v ahead of the clock, and the limit is %v; check the clock and the time zone of what wrote it", ErrFuture, at, between(j.batch.Clock, at), maxAhead)
	default:
		if at < j.Newest.Add(-j.lateness) {
			j.late++
			refusal = fmt.Errorf("%w: its time, %v, is %v older than the newest before it in %s, and the lateness allowed is %v; allow more to count such records", ErrLate, at, between(at, j.Newest), j.name, j.lateness)
			refusal = lateError{refusal, between(at, j.Newest)}
		} else if at < j.batch.Before {
			j.late++
			refusal = fmt.Errorf("%w: its time, %v, is %v behind the watermark, which had moved on before %s appeared or had more input; allow more lateness, or rebuild the results, to count such records", ErrLate, at, between(at, j.batch.Before), j.name)
			refusal = lateError{refusal, between(at.Add(-j.lateness), j.batch.Before)}
		}
		j.timed = true
		j.move(at)
	}
	j.Count++
	return refusal
}

func between(from, to event.Time) time.Duration { return to.UTC().Sub(from.UTC()) }
