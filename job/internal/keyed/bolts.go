package keyed

import (
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/dedupe"
	"github.com/gale/gale/event"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/join"
	"github.com/gale/gale/state"
	"github.com/gale/gale/window"
)

// Bolt is what every stateful bolt is added with.
type Bolt struct {
	Topology        *gale.Topology
	Name, StateName string
	// Meaning says what its keys and values are made from.
	Meaning     string
	Parallelism gale.Option
}

// Input is records that are grouped by [Keys.Group].
type Input struct {
	Records gale.Input[record.Record]
	Keys    *Keys
	*Packer
}

// Added is a stateful bolt of the topology.
type Added struct {
	Stream   gale.AnyStream
	Outcomes gale.Input[Outcome]
	// Meaning says all that its state depends on.
	Meaning string
}

// Outcome is a stateful bolt's result, which has its stamp.
type Outcome struct {
	record.Record
	Unmatched bool
	Err       error
}

func stampOf(r record.Record) event.Stamp { return r.Origin.Stamp }

// events subscribes to the records, as the values that hold makes of them.
func events[T any](in Input, stamp func(record.Record) event.Stamp, hold func(record.Record) T) state.Input[T] {
	if slot, ok := in.Keys.number(); ok {
		return state.GroupedByInt(in.Records, func(r record.Record) (int64, event.Of[T]) {
			return r.Values[slot].Number, event.Of[T]{Value: hold(r), Stamp: stamp(r)}
		})
	}
	return state.Grouped(in.Records, func(r record.Record) (string, event.Of[T]) {
		return in.Keys.Of(r), event.Of[T]{Value: hold(r), Stamp: stamp(r)}
	})
}

func itself(r record.Record) record.Record { return r }

// checkOf returns what refuses a record that has no key, or nil if all have one.
func checkOf[T any](in Input, recordOf func(T) record.Record) func(T) error {
	if !in.Keys.Time.Optional && !slices.ContainsFunc(in.Keys.Keys, func(f record.Field) bool { return f.Optional }) {
		return nil
	}
	return func(v T) error { return gale.Permanent(in.Keys.Check(recordOf(v))) }
}

// addPassing adds a bolt that stores records, and passes some of them on.
func addPassing[S any](b Bolt, in Input, f state.Func[Held, S, Held]) Added {
	return add(b, events(in, stampOf, in.pack), checkOf(in, in.Unpack), f, func(h Held) Outcome { return Outcome{Record: in.Unpack(h)} })
}

func add[In, S, Out any](b Bolt, in state.Input[In], check func(In) error, f state.Func[In, S, Out], outcome func(Out) Outcome) Added {
	if onEvent := f.OnEvent; check != nil {
		f.OnEvent = func(k *state.Key[S, Out], e event.Of[In]) error {
			if err := check(e.Value); err != nil {
				return err
			}
			return onEvent(k, e)
		}
	}
	f.Name, f.Meaning = b.StateName, f.Meaning+b.Meaning
	stream := state.Add(b.Topology, b.Name, in, f, b.Parallelism)
	return Added{stream, gale.Convert(stream.Global(), func(e event.Of[Out]) Outcome {
		o := outcome(e.Value)
		o.Origin.Stamp = e.Stamp
		return o
	}), f.Meaning}
}

// Windows says where windows lie. One of Length, Gap, Period and Records is set.
type Windows struct {
	Length, Every         time.Duration
	Gap                   time.Duration
	Period                window.Period
	Zone                  *time.Location
	Records, EveryRecords int
}

func (p *Plan) outcome(name string, first []record.Value, key string, s *Sums) Outcome {
	r := newRecord(len(first)+p.Keys.count()+1+len(p.Measures), record.Origin{Name: name})
	values, err := p.appendResult(append(r.Values[:0], first...), key, s)
	r.Values = values
	return Outcome{Record: r, Err: err}
}

// Window adds a bolt whose results have the start, the end, the keys, the count and the measures.
func (b Bolt) Window(in Input, w Windows, p *Plan) Added {
	outcome := func(r window.Result[Sums]) Outcome {
		return p.outcome(b.Name, []record.Value{{Type: record.Time, Number: int64(r.Start)}, {Type: record.Time, Number: int64(r.End)}}, r.Key, &r.Value)
	}
	if w.Records > 0 {
		b.Meaning += "; records of " + Describe(in.Fields)
		sums := window.Aggregate[Held, Sums]{Merge: p.merge, Add: func(s *Sums, e event.Of[Held]) { p.add(s, in.Unpack(e.Value), e.Stamp) }}
		return add(b, events(in, stampOf, in.pack), checkOf(in, in.Unpack), window.ByCount(w.Records, w.EveryRecords, sums), outcome)
	}
	sums := window.Aggregate[record.Record, Sums]{Merge: p.merge, Add: func(s *Sums, e event.Of[record.Record]) { p.add(s, e.Value, e.Stamp) }}
	switch records, check := events(in, stampOf, itself), checkOf(in, itself); {
	case w.Gap > 0:
		return add(b, records, check, window.Sessions(w.Gap, sums), outcome)
	case w.Period != "":
		return add(b, records, check, window.Calendar(w.Period, w.Zone, sums), outcome)
	default:
		return add(b, records, check, window.Sliding(w.Length, w.Every, sums), outcome)
	}
}

// Totals adds a bolt that sums up all of each key's records. It emits a key when
// the input ends, or if running is set, in each batch that changes it.
func (b Bolt) Totals(in Input, p *Plan, running bool) Added {
	type result = window.Result[Sums]
	due, meaning := event.EndOfTime, "totals at the end: "
	if running {
		due, meaning = event.BeginningOfTime, "running totals: "
	}
	f := state.Func[record.Record, Sums, result]{
		Order: state.AnyOrder, Meaning: meaning,
		OnEvent: func(k *state.Key[Sums, result], e event.Of[record.Record]) error {
			p.add(&k.Value, e.Value, e.Value.Origin.Stamp)
			k.SetFirstTimer(due)
			return nil
		},
		OnTimer: func(k *state.Key[Sums, result], _ state.Timer) error {
			r := result{Key: k.Name}
			p.merge(&r.Value, &k.Value)
			k.Emit(r)
			return nil
		},
	}
	neverLate := func(record.Record) event.Stamp { return event.Stamp{Time: event.EndOfTime - 1} }
	return add(b, events(in, neverLate, itself), checkOf(in, itself), f, func(r result) Outcome { return p.outcome(b.Name, nil, r.Key, &r.Value) })
}

// Dedupe adds a bolt that passes on the first or the last of a key's records within a horizon.
func (b Bolt) Dedupe(in Input, horizon time.Duration, last bool) Added {
	b.Meaning = ": " + b.Meaning + "; records of " + Describe(in.Fields)
	if last {
		return addPassing(b, in, dedupe.Last[Held](horizon))
	}
	return addPassing(b, in, dedupe.First[Held](horizon))
}

// Side is the value of a join's dead letter.
type Side = join.Side[Held, Held]

// Join adds a bolt whose matches have the left record's slots and then the fields taken from the right one.
func (b Bolt) Join(left, right Input, least, most time.Duration, taken []record.Field) Added {
	b.Meaning = ": " + b.Meaning + "; records of " + Describe(left.Fields) + " and of " + Describe(right.Fields)
	var check func(Side) error
	if checks := [...]func(Held) error{checkOf(left, left.Unpack), checkOf(right, right.Unpack)}; checks[0] != nil || checks[1] != nil {
		check = func(s Side) error {
			if s.IsRight && checks[1] != nil {
				return checks[1](s.Right)
			} else if !s.IsRight && checks[0] != nil {
				return checks[0](s.Left)
			}
			return nil
		}
	}
	rightSlots := slices.Repeat([]int{noSlot}, len(right.Fields))
	for i, f := range taken {
		rightSlots[slices.IndexFunc(right.Fields, func(other record.Field) bool { return other.Name == f.Name })] = left.width + i
	}
	sides := state.Merge(
		events(left, stampOf, func(r record.Record) Side { return Side{Left: left.pack(r)} }),
		events(right, stampOf, func(r record.Record) Side { return Side{Right: right.pack(r), IsRight: true} }))
	return add(b, sides, check, join.Left[Held, Held](least, most), func(p join.Pair[Held, Held]) Outcome {
		if !p.Matched {
			return Outcome{Record: left.Unpack(p.Left), Unmatched: true}
		}
		l := newRecord(left.width+len(taken), record.Origin{})
		unpack(p.Left, &l, left.slots)
		unpack(p.Right, &l, rightSlots) // and with that, it has the right one's origin
		return Outcome{Record: l}
	})
}
