package job

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/suggest"
	"github.com/gale/gale/txn"
)

type timeSettings struct {
	Field       string        `job:"field,required" doc:"The field of type time that says when a record happened."`
	Lateness    time.Duration `job:"lateness,required" doc:"How much older a record may be than the newest before it in its file or partition, such as 1m. Results wait this long."`
	FollowClock bool          `job:"follow_clock" doc:"Moves time on with the clock while the input is quiet, so that the last windows close."`
}

// clock finds the time of a spout's records. Lateness is judged in the source's order,
// before any bolt, so it takes each record through the steps that lead to the field.
type clock struct {
	by      *component
	field   record.Field
	meaning string
	steps   []*outlet

	mu     sync.Mutex
	shared *timer
}

// timer is a clock for one goroutine.
type timer struct {
	slot  int
	steps []step
}

func (k *clock) newTimer() *timer {
	t := &timer{slot: k.field.Slot}
	for _, o := range k.steps {
		t.steps = append(t.steps, o.step())
	}
	return t
}

// noTime is the zero time.
var noTime = event.TimeOf(time.Time{})

// timeOf is noTime for a record that does not get that far. The bolt that refuses it gives the cause.
func (t *timer) timeOf(r record.Record) event.Time {
	for _, s := range t.steps {
		var keep bool
		if r, keep, _ = s.apply(r); !keep {
			return noTime
		}
	}
	if at := event.Time(r.Get(t.slot).Number); at != noTime {
		return at
	}
	return noTime + 1 // the year 1 is a time too, and a late one
}

// timeOf is safe for concurrent use.
func (k *clock) timeOf(r record.Record) time.Time {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.shared == nil {
		k.shared = k.newTimer()
	}
	return k.shared.timeOf(r).UTC()
}

func (c *component) timeSettings() *timeSettings {
	if c.spout != nil {
		return c.spout.Time
	}
	return c.bolt.Time
}

// above visits a component and all that feed it, by the settings alone.
func (c *component) above(found []*component) []*component {
	if c == nil || slices.Contains(found, c) {
		return found
	}
	if found = append(found, c); c.bolt != nil {
		for _, in := range c.bolt.Input {
			found = c.find(in.From).above(found)
		}
	}
	return found
}

// planLanes finds the spouts that feed stateful bolts. Those that meet in one
// share the lane of the first by name, so the order of the file does not matter.
func (b *builder) planLanes() {
	for _, c := range b.all {
		if !c.keepsState() {
			continue
		}
		var spouts []*component
		for _, other := range c.above(nil) {
			if other.spout != nil {
				spouts = append(spouts, other)
			}
			if s := other.timeSettings(); s != nil {
				for _, feeder := range other.above(nil) {
					feeder.timing = s
				}
			}
		}
		for _, spout := range spouts {
			if spout.lane == nil {
				spout.lane = spout
			}
			first, second := spouts[0].lane, spout.lane
			if second.name < first.name {
				first, second = second, first
			}
			for _, other := range b.all {
				if other.lane == second {
					other.lane = first
				}
			}
		}
	}
}

// spoutOutlet adds a spout whose messages become records, with stamps if it feeds a stateful bolt.
// toRecord is nil if they are records already.
func spoutOutlet[T, ID any](c *component, f feed[T, ID], schema record.Schema, toRecord func(T) record.Record) *outlet {
	switch stamped := c.needsStamps(); {
	case !stamped && toRecord == nil:
		return recordOutlet(any(addSpout(c, f)).(gale.Stream[record.Record]), schema)
	case !stamped:
		return convertedOutlet(addSpout(c, f), schema, toRecord)
	case toRecord == nil: // a row gets its stamp in a copy, since other subscribers have it too
		toRecord = func(v T) record.Record { return record.Record{Row: new(*any(v).(record.Record).Row)} }
	}
	_, o := timedOutlet(c, f.batches, schema, toRecord, func(v T) time.Time { return c.clock.timeOf(toRecord(v)) })
	return o
}

// timedOutlet adds a spout that feeds a stateful bolt.
func timedOutlet[T any](c *component, batches txn.Source[T], schema record.Schema, toRecord func(T) record.Record, timeOf func(T) time.Time) (gale.Stream[event.Of[T]], *outlet) {
	var lateness time.Duration
	var timeOptions []txn.TimeOption
	if s := c.timing; s != nil {
		if lateness = s.Lateness; s.FollowClock {
			timeOptions = append(timeOptions, txn.FollowClock())
		}
	}
	if c.timing == nil {
		timeOf = func(T) time.Time { return time.Time{} }
	}
	c.refused = func(value any) any {
		if v, ok := value.(T); ok {
			return toRecord(v)
		}
		return value
	}
	stream := addBatchSpout(c, txn.Timed(batches, timeOf, lateness, timeOptions...), schema)
	o := convertedOutlet(stream, schema, func(e event.Of[T]) record.Record {
		r := toRecord(e.Value)
		r.Origin.Stamp = e.Stamp
		return r
	})
	o.recordOf = func(value any) (record.Record, bool) { return recordIn(c.refused(value)) }
	return stream, o
}

// needsStamps is false for a spout with no time in a lane that has some, whose watermark it would hold back.
func (c *component) needsStamps() bool {
	return c.exact && c.lane != nil && (c.timing != nil || !slices.ContainsFunc(c.all, func(other *component) bool {
		return other.lane == c.lane && other.timing != nil
	}))
}

// laneOptions say where and how far a stamped spout commits.
func (c *component) laneOptions() (options []gale.SpoutOption) {
	if c.lane != nil && c.lane != c {
		c.stage = c.lane.name
		return []gale.SpoutOption{txn.InLaneOf(c.lane.name)}
	}
	if c.lane != nil && (c.oneOff || c.final) {
		return []gale.SpoutOption{txn.Final()}
	}
	return nil
}

// inheritTime works out whether all of a bolt's input has its time, and which stateful bolts it has been through.
func (c *component) inheritTime() {
	c.timed = len(c.inputs) > 0 && (keepsPlaces(c) || c.keepsState())
	for _, in := range c.inputs {
		c.timed = c.timed && in.source.timed
		for _, bolt := range append(slices.Clip(in.source.belowState), in.source) {
			if bolt.keyed != nil && !slices.Contains(c.belowState, bolt) {
				c.belowState = append(c.belowState, bolt)
			}
		}
	}
}

// setTime follows the adding of a component.
func (c *component) setTime() {
	s, o := c.timeSettings(), c.outlets[gale.DefaultStream]
	if s == nil || c.Faulty(s) || o == nil && !c.sink {
		return
	}
	var w way
	if o != nil {
		w = c.wayOut(o)
	}
	if w.from == nil || w.from.spout == nil {
		c.complain(s, "lateness is judged as the spout reads, so only parse, map and filter bolts with one input may lead from there to the time; move it up")
		return
	}
	f, ok := o.schema.Find(s.Field)
	switch spout := w.from; {
	case !ok:
		c.complain(&s.Field, "it has no field %q; %s", s.Field, suggest.Hint(s.Field, o.schema.Names()))
	case f.Type != record.Time:
		c.complain(&s.Field, "the field %q is %v; give it the type time where it is read", f.Name, f.Type)
	case f.Optional:
		c.complain(&s.Field, `the field %q may be null; give it the type time without "?", or a default with ?? in a map`, f.Name)
	case spout.clock != nil:
		c.complain(s, "the records of %q get their time at %q already; remove one of the two", spout.name, spout.clock.by.name)
	default:
		spout.clock, c.timed = &clock{by: c, field: f, steps: w.steps}, true
		if len(c.Mistakes) == 0 {
			spout.clock.meaning = newTracer().output(c, f.Name).From
		}
	}
}

// timeFaulty reports whether a mistake has been noted in a time above the component.
func (c *component) timeFaulty() bool {
	return slices.ContainsFunc(c.above(nil), func(other *component) bool { return other.timeSettings() != nil && !other.timed })
}

func (c *component) timeHint() string {
	all := c.above(nil)
	for _, other := range all {
		if other.bolt != nil && other.kind != nil && !keepsPlaces(other) && other != c || other.bolt != nil && other.keyed != nil && !other.timed && len(other.outlets) > 0 {
			return fmt.Sprintf("%q does not pass time on, so move this bolt before it", other.name)
		}
	}
	for _, other := range slices.Backward(all) {
		if o := other.outlets[gale.DefaultStream]; o != nil {
			if at := slices.IndexFunc(o.schema.Fields, func(f record.Field) bool { return f.Type == record.Time }); at >= 0 {
				return fmt.Sprintf(`add "time: {field: %s, lateness: 1m}" to %q`, o.schema.Fields[at].Name, other.name)
			}
		}
	}
	return `read a field with the type time, and add "time: {field: NAME, lateness: 1m}" to that spout or parse bolt`
}

// timeZone is the one in which all the bolt's times were read, or nil.
func (c *component) timeZone() (zone *time.Location) {
	for i, spout := range c.sources {
		if spout.clock == nil || i > 0 && spout.clock.field.Zone.String() != zone.String() {
			return nil
		}
		zone = spout.clock.field.Zone
	}
	return zone
}

// restamp gives a replayed record, as its spout read it, the time that it has under the job's present settings.
// A stateful bolt refuses it if that is behind the watermark.
func (k *clock) restamp(r record.Record) error {
	const maxAhead = 5 * time.Minute // as for the source's own records
	at := k.timeOf(r)
	if time.Until(at) > maxAhead {
		return fmt.Errorf("%w: %v is ahead of the clock; check the clock and the time zone of what wrote it", txn.ErrFuture, event.TimeOf(at))
	} else if !at.IsZero() {
		r.Origin.Stamp.Time = event.TimeOf(at)
	}
	return nil
}
