package keyed

import (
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

// Input is records that are grouped by state.GroupOf their key.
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

func (in Input) events(stamp func(record.Record) event.Stamp, stored bool) state.Input[Held] {
	events := gale.Convert(in.Records, func(r record.Record) event.Of[record.Record] {
		return event.Of[record.Record]{Value: r, Stamp: stamp(r)}
	})
	hold := func(r record.Record) Held { return Held{Record: r} }
	if stored {
		hold = in.pack
	}
	return state.Convert(state.Grouped(events, in.Keys.Of), hold)
}

// check refuses a record that has no key.
func (in Input) check(h Held) error {
	for i := range in.Keys.Keys {
		if in.Keys.Keys[i].Optional {
			return gale.Permanent(in.Keys.Check(in.Unpack(h)))
		}
	}
	if in.Keys.Time.Optional {
		return gale.Permanent(in.Keys.Check(in.Unpack(h)))
	}
	return nil
}

func add[In, S, Out any](b Bolt, in state.Input[In], check func(In) error, f state.Func[In, S, Out], outcome func(Out) Outcome) Added {
	onEvent := f.OnEvent
	f.OnEvent = func(k *state.Key[S, Out], e event.Of[In]) error {
		if err := check(e.Value); err != nil {
			return err
		}
		return onEvent(k, e)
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
	r := record.New(len(first)+p.Keys.count()+1+len(p.Measures), record.Origin{Name: name})
	values, err := p.appendResult(append(r.Values[:0], first...), key, s)
	r.Values = values
	return Outcome{Record: r, Err: err}
}

// Window adds a bolt whose results have the start, the end, the keys, the count and the measures.
func (b Bolt) Window(in Input, w Windows, p *Plan) Added {
	sums := window.Aggregate[Held, Sums]{Merge: p.merge, Add: func(s *Sums, e event.Of[Held]) { p.add(s, in.Unpack(e.Value), e.Stamp) }}
	outcome := func(r window.Result[Sums]) Outcome {
		return p.outcome(b.Name, []record.Value{{Type: record.Time, Number: int64(r.Start)}, {Type: record.Time, Number: int64(r.End)}}, r.Key, &r.Value)
	}
	switch events := in.events(stampOf, w.Records > 0); {
	case w.Records > 0:
		b.Meaning += "; records of " + Describe(in.Fields)
		return add(b, events, in.check, window.ByCount(w.Records, w.EveryRecords, sums), outcome)
	case w.Gap > 0:
		return add(b, events, in.check, window.Sessions(w.Gap, sums), outcome)
	case w.Period != "":
		return add(b, events, in.check, window.Calendar(w.Period, w.Zone, sums), outcome)
	default:
		return add(b, events, in.check, window.Sliding(w.Length, w.Every, sums), outcome)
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
	f := state.Func[Held, Sums, result]{
		Order: state.AnyOrder, Meaning: meaning,
		OnEvent: func(k *state.Key[Sums, result], e event.Of[Held]) error {
			p.add(&k.Value, e.Value.Record, e.Value.Record.Origin.Stamp)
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
	return add(b, in.events(neverLate, false), in.check, f, func(r result) Outcome { return p.outcome(b.Name, nil, r.Key, &r.Value) })
}

// Dedupe adds a bolt that passes on the first or the last of a key's records within a horizon.
func (b Bolt) Dedupe(in Input, horizon time.Duration, last bool) Added {
	b.Meaning = ": " + b.Meaning + "; records of " + Describe(in.Fields)
	outcome := func(h Held) Outcome { return Outcome{Record: in.Unpack(h)} }
	if last {
		return add(b, in.events(stampOf, true), in.check, dedupe.Last[Held](horizon), outcome)
	}
	return add(b, in.events(stampOf, true), in.check, dedupe.First[Held](horizon), outcome)
}

// Side is the value of a join's dead letter.
type Side = join.Side[Held, Held]

// Join adds a bolt whose matches have the left record's slots and then the fields taken from the right one.
func (b Bolt) Join(left, right Input, least, most time.Duration, taken []record.Field) Added {
	b.Meaning = ": " + b.Meaning + "; records of " + Describe(left.Fields) + " and of " + Describe(right.Fields)
	check := func(s Side) error {
		if s.IsRight {
			return right.check(s.Right)
		}
		return left.check(s.Left)
	}
	return add(b, join.Sides(left.events(stampOf, true), right.events(stampOf, true)), check, join.Left[Held, Held](least, most), func(p join.Pair[Held, Held]) Outcome {
		l := left.Unpack(p.Left)
		if p.Matched {
			r := right.Unpack(p.Right)
			l.Origin, l.Values = r.Origin, append(make([]record.Value, 0, len(l.Values)+len(taken)), l.Values...)
			for i := range taken {
				l.Values = append(l.Values, r.Get(taken[i].Slot))
			}
		}
		return Outcome{Record: l, Unmatched: !p.Matched}
	})
}
