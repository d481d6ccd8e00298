// Package event has the types that carry time through a transactional topology.
package event

import (
	"cmp"
	"math"
	"time"
)

// Time is an instant, in microseconds since 1970.
type Time int64

const (
	// BeginningOfTime is the watermark before any record.
	BeginningOfTime Time = -1 << 62
	// EndOfTime is the watermark when finite input has ended.
	EndOfTime Time = 1 << 62
	// Never is later than any watermark.
	Never Time = math.MaxInt64
)

// TimeOf cuts a time to the microsecond.
func TimeOf(t time.Time) Time { return Time(t.UnixMicro()) }

// UTC returns the instant as a time.Time.
func (i Time) UTC() time.Time { return time.UnixMicro(int64(i)).UTC() }

// Add returns the instant d later.
func (i Time) Add(d time.Duration) Time { return i + Time(d.Microseconds()) }

func (i Time) String() string { return i.UTC().Format(time.RFC3339Nano) }

// Of is a value with its time and its place in the input.
type Of[T any] struct {
	Value T
	Stamp
}

// Stamp says when a record happened, and where it stands in the input. A bolt
// that makes one value of another passes the stamp on.
type Stamp struct {
	Time Time
	// Watermark is how far time had come when the record was read.
	Watermark Time
	// Offset counts the records of a partition. Piece orders the values that come of one record.
	Offset           int64
	Partition, Piece uint32
}

// StampOf returns the stamp of an [Of] of any type.
func StampOf(event any) (Stamp, bool) {
	if e, ok := event.(interface{ stamp() Stamp }); ok {
		return e.stamp(), true
	}
	return Stamp{}, false
}

func (e Of[T]) stamp() Stamp { return e.Stamp }

// Compare orders stamps by time, and ties by place.
func (s Stamp) Compare(other Stamp) int {
	if s.Time != other.Time {
		return cmp.Compare(s.Time, other.Time)
	}
	return s.ComparePlace(other)
}

// ComparePlace orders stamps by partition, offset and piece.
func (s Stamp) ComparePlace(other Stamp) int {
	return cmp.Or(cmp.Compare(s.Partition, other.Partition), cmp.Compare(s.Offset, other.Offset), cmp.Compare(s.Piece, other.Piece))
}

// Child returns the stamp of value n, from 0, among those that come of this one.
func (s Stamp) Child(n int) Stamp {
	const room = 1021
	if n < room {
		s.Piece = s.Piece*room + uint32(n)
		return s
	}
	// Further ones would take the places of the next piece's children, so they go on at a far place.
	s.Piece = (1<<31 | s.Piece*2654435761>>2) + uint32(n)
	return s
}

// Batch is the time of one batch. Every attempt at the same records has the same.
type Batch struct {
	// Clock is when the batch was read. It never goes back within a lane.
	Clock Time
	// Before is the watermark after the batch before. No event of this batch is older.
	Before Time
	// Watermark is the one after this batch, and EndOfTime in the batch that ends finite input.
	Watermark Time
	// Provisional marks a last batch that the next run may take back. It changes no keyed state.
	Provisional bool
}
