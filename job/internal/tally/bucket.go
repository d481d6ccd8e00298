package tally

import (
	"time"

	"github.com/gale/gale/job/internal/record"
)

// span is a stretch of time within one bucket, in seconds since 1970.
type span struct{ from, to, bucket int64 }

func (s *span) has(t record.Value) bool { return s.from*1e6 <= t.Number && t.Number < s.to*1e6 }

// floor rounds down, also before 1970.
func floor(n, step int64) int64 { return n - (n%step+step)%step }

// spanAt finds the bucket of an instant. Buckets are cut by what the zone's clock
// shows, so a day has 23 or 25 hours when the clocks change. A bucket that the clock
// shows twice is two buckets, and one whose start it skips begins at the change.
func (p *Plan) spanAt(second int64) span {
	every := int64(p.Every / time.Second)
	if p.Zone == nil {
		start := floor(second, every)
		return span{start, start + every, start}
	}
	at := time.Unix(second, 0).In(p.Zone)
	offset := offsetAt(at)
	shown := floor(second+offset, every)
	s := span{shown - offset, shown - offset + every, shown - offset}
	changed, next := at.ZoneBounds()
	if !next.IsZero() {
		s.to = min(s.to, next.Unix())
	}
	for !changed.IsZero() && s.bucket <= changed.Unix() {
		s.from, s.bucket = max(s.from, changed.Unix()), changed.Unix()
		at = changed.Add(-time.Second)
		earlier := offsetAt(at)
		if floor(at.Unix()+earlier, every) != shown || earlier-offset >= every {
			break
		}
		offset, s.bucket = earlier, shown-earlier
		changed, _ = at.ZoneBounds()
	}
	return s
}

func offsetAt(t time.Time) int64 {
	_, offset := t.Zone()
	return int64(offset)
}

// bucket returns the start of the bucket of a time. last spares most look-ups in the zone's rules.
func (p *Plan) bucket(t record.Value, last *span) record.Value {
	if !last.has(t) {
		*last = p.spanAt(floor(t.Number, 1e6) / 1e6)
	}
	t.Number = last.bucket * 1e6
	return t
}

// Bucket is a stretch of time within one bucket. It never changes.
type Bucket struct {
	span
	Text string // the bucket's start, as its zone shows it
}

// Bucket returns that of a record, which is last if that has it. last may be nil.
func (p *Plan) Bucket(r record.Record, last *Bucket) *Bucket {
	t := r.Get(p.Time.Slot)
	if last != nil && last.has(t) {
		return last
	}
	b := new(Bucket)
	b.Text = p.bucketText(p.bucket(t, &b.span)).Text
	return b
}

// bucketText is a bucket's start as its zone shows it.
func (p *Plan) bucketText(start record.Value) record.Value {
	return record.OfText(start.ShownIn(p.Zone))
}

// Shifts reports whether a zone's buckets of this length have other bounds than UTC's, in this century.
func Shifts(zone *time.Location, every time.Duration) bool {
	if zone == nil {
		return false
	}
	for t := time.Date(2000, 1, 1, 0, 0, 0, 0, zone); t.Year() < 2100; t = t.AddDate(0, 3, 0) {
		if offsetAt(t)%int64(every/time.Second) != 0 {
			return true
		}
	}
	return false
}
