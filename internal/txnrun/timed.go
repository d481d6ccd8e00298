package txnrun

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
)

// Timing is how a source's records get their time.
type Timing struct {
	Lateness    time.Duration
	FollowClock bool

	clocked bool
	records stamper
}

// stamper is the part of a Timing that knows the type of the records. Each any is a []T.
type stamper interface {
	// stamp replaces the part's last buffer with a stamped one, and adds letters. Each call of
	// next gives the judge of some records, and their number.
	stamp(p *part, next func(left int) (*judge, int, error)) error
	time(records any, i int) event.Time
}

// Timed is txn.Timed, or with a nil at, txn.Clocked. The source's reader stays
// as it is: its lane stamps the records that it leaves in the batch.
func Timed[T any](source Source[T], at func(T) time.Time, timing Timing) Source[event.Of[T]] {
	timing.clocked, timing.records = at == nil, timeOf[T](at)
	timed := Source[event.Of[T]]{Opaque: source.Opaque, Mistake: source.Mistake, NewReader: source.InOrder, traits: traits{timing: &timing}}
	timed.NewEmitter = func(task gale.Task) (Emitter[event.Of[T]], error) {
		return timedEmitter[T]{task, timing.clocked}, nil
	}
	switch {
	case source.NewReader == nil || source.InOrder != nil:
	case source.timing != nil:
		timed.Mistake = errors.New("the source is given its time twice; call txn.Timed or txn.Clocked once")
	case source.detour != "":
		timed.Mistake = errors.New("the source is given its time after its detour; give the timed source to txn.Detour")
	default:
		timed.Mistake = errors.New("time needs records in the order of their partition, and the tasks of a txn.Exact source emit in none; make the source with txn.Partitioned")
	}
	return timed
}

type timeOf[T any] func(T) time.Time

func (at timeOf[T]) time(records any, i int) event.Time {
	if at == nil || i >= len(records.([]T)) {
		return noTime
	}
	return instant(at(records.([]T)[i]))
}

// stamped is a source's records with what their stamps are made of. It leaves them where they are.
type stamped[T any] struct {
	records []T
	times   []times // one for each
	runs    []stampRun
}

// times has a record's time, and its track's watermark or else refused.
type times struct{ at, watermark event.Time }

const refused = event.Never

// stampRun is some records in a row that are of one track.
type stampRun struct {
	records   int
	offset    int64 // of the first
	partition uint32
}

func (at timeOf[T]) stamp(p *part, next func(int) (*judge, int, error)) error {
	last := &p.buffers[len(p.buffers)-1]
	records := (*last).([]T)
	s := &stamped[T]{records: records, times: make([]times, len(records))}
	for done := 0; done < len(records); {
		j, n, err := next(len(records) - done)
		if err != nil {
			return err
		}
		s.runs = append(s.runs, stampRun{n, j.Count, j.partition})
		for end := done + n; done < end; done++ {
			when := noTime
			if at != nil {
				when = instant(at(records[done]))
			}
			if refusal := j.take(when); refusal == nil {
				s.times[done] = times{when, behind(j.Newest, j.lateness)}
			} else {
				s.times[done].watermark = refused
				p.rejected = append(p.rejected, letterOf(records[done], j, refusal))
			}
		}
	}
	*last = s
	p.bytes += len(records) * int(reflect.TypeFor[times]().Size())
	return nil
}

func letterOf(value any, j *judge, cause error) gale.DeadLetter {
	letter := gale.DeadLetter{Origin: fmt.Sprintf("record %d of %s", j.Count, j.name), Value: value, Cause: cause}
	if placed, ok := value.(event.Placed); ok {
		letter.Origin = placed.Place()
	}
	return letter
}

type timedEmitter[T any] struct {
	task    gale.Task
	clocked bool
}

//nolint:unused // called through Emitter[T]
func (timedEmitter[T]) instance() any { return nil }

// emit finishes the stamps, now that the batch's time is known.
//
//nolint:unused // called through Emitter[T]
func (t timedEmitter[T]) emit(ctx context.Context, c *content, out *gale.Emitter[event.Of[T]]) error {
	batch := c.Time.batch()
	return emitBuffers(ctx, t.task, c, out, func(buffer any) error {
		s, i := buffer.(*stamped[T]), 0
		var e event.Of[T]
		for _, run := range s.runs {
			e.Partition, e.Offset = run.partition, run.offset
			for end := i + run.records; i < end; i, e.Offset = i+1, e.Offset+1 {
				if i%emitsPerCheck == 0 {
					if err := ctx.Err(); err != nil {
						return err
					}
					out.Extend()
				}
				own := s.times[i]
				if own.watermark == refused {
					continue
				}
				e.Value, e.Time, e.Watermark = s.records[i], own.at, min(max(own.watermark, batch.Before), batch.Watermark)
				if t.clocked {
					e.Time, e.Watermark = batch.Clock, batch.Watermark
				} else if e.Time == noTime {
					e.Time = e.Watermark
				}
				out.Emit(e)
			}
		}
		return nil
	})
}

type timedKey struct{}

// IsTimed reports whether ctx is that of a call to a timed source.
func IsTimed(ctx context.Context) bool { return ctx.Value(timedKey{}) != nil }
