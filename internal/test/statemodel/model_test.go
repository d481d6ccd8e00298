package statemodel

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/gale/gale"
	"github.com/gale/gale/dedupe"
	"github.com/gale/gale/event"
	"github.com/gale/gale/join"
	"github.com/gale/gale/state"
	"github.com/gale/gale/window"
)

type list = []event.Of[record]

func byKey(records []record) [][]record {
	groups := map[string][]record{}
	for _, r := range records {
		groups[r.Key] = append(groups[r.Key], r)
	}
	return slices.Collect(maps.Values(groups))
}

func between(records []record, from, before int64) []record {
	return slices.DeleteFunc(slices.Clone(records), func(r record) bool { return r.At < from || r.At >= before })
}

func values(events list) (records []record) {
	for _, e := range events {
		records = append(records, e.Value)
	}
	return records
}

func compareWindows[S any](tr *trial, f state.Func[record, S, window.Result[list]], want []string) {
	tr.compare(want, func(t *gale.Topology, in []state.Input[record], option gale.BoltOption) gale.Input[string] {
		return shown(tr, t, in[0], f, option, func(r window.Result[list]) string {
			return fmt.Sprint(tr.units(r.Start), tr.units(r.End), values(r.Value))
		})
	})
}

func seconds(n int64) time.Duration { return time.Duration(n) * time.Second }

func TestTumblingAndSliding(t *testing.T) {
	eachTrial(t, 1, func(tr *trial) {
		every := 1 + tr.random.Int64N(6)
		size := every + tr.random.Int64N(2)*tr.random.Int64N(50)
		var want []string
		for _, records := range byKey(tr.onTime(0)) {
			for start := -200 * every; start < 500; start += every {
				if in := between(records, start, start+size); len(in) > 0 {
					want = append(want, fmt.Sprint(start, start+size, in))
				}
			}
		}
		compareWindows(tr, window.Sliding(seconds(size), seconds(every), window.Events[record]()), want)
	})
}

// Santiago skips midnight on 6 September 2026, and Havana repeats it on 1 November.
func TestCalendar(t *testing.T) {
	eachTrial(t, 1, func(tr *trial) {
		name, month := "America/Santiago", time.September
		if tr.random.IntN(2) == 0 {
			name, month = "America/Havana", time.November
		}
		zone, _ := time.LoadLocation(name)
		tr.unit, tr.origin = time.Hour, time.Date(2026, month, 1+5*int(11-month)/2, 0, 0, 0, 0, time.UTC)
		period := []window.Period{window.Day, window.Week, window.Month}[tr.random.IntN(3)]
		label := func(at int64) any {
			local := tr.time(at).In(zone)
			_, week := local.ISOWeek()
			return map[window.Period]any{window.Day: local.YearDay(), window.Week: week, window.Month: local.Month()}[period]
		}
		// A jump of more than an hour waits for the next record, so here none is late and none can be.
		slices.SortStableFunc(tr.inputs[0], func(a, b record) int { return int(a.At - b.At) })
		var want []string
		for _, records := range byKey(tr.onTime(0)) {
			for len(records) > 0 {
				start, end := records[0].At, records[0].At
				for ; label(start-1) == label(records[0].At); start-- {
				}
				for ; label(end) == label(records[0].At); end++ {
				}
				in := between(records, start, end)
				want, records = append(want, fmt.Sprint(start, end, in)), records[len(in):]
			}
		}
		compareWindows(tr, window.Calendar(period, zone, window.Events[record]()), want)
	})
}

func TestSessions(t *testing.T) {
	eachTrial(t, 1, func(tr *trial) {
		gap := 1 + tr.random.Int64N(5)
		var want []string
		for _, records := range byKey(tr.onTime(0)) {
			for first, i := 0, 1; i <= len(records); i++ {
				if i == len(records) || records[i].At-records[i-1].At > gap {
					want, first = append(want, fmt.Sprint(records[first].At, records[i-1].At, records[first:i])), i
				}
			}
		}
		compareWindows(tr, window.Sessions(seconds(gap), window.Events[record]()), want)
	})
}

func TestByCount(t *testing.T) {
	eachTrial(t, 1, func(tr *trial) {
		every := 1 + tr.random.IntN(4)
		size := every + tr.random.IntN(5)
		var want []string
		for _, records := range byKey(tr.onTime(0)) {
			for first := 0; first < len(records); first += every {
				in := records[first:min(first+size, len(records))]
				want = append(want, fmt.Sprint(in[0].At, in[len(in)-1].At, in))
			}
		}
		compareWindows(tr, window.ByCount(size, every, window.Events[record]()), want)
	})
}

func TestWindowAfterAWindow(t *testing.T) {
	eachTrial(t, 1, func(tr *trial) {
		var want []string
		for start := int64(-60); start < 500; start += 12 {
			if in := between(tr.onTime(0), start, start+12); len(in) > 0 {
				want = append(want, fmt.Sprint(start, len(in)))
			}
		}
		tr.compare(want, func(t *gale.Topology, in []state.Input[record], option gale.BoltOption) gale.Input[string] {
			first := state.Add(t, "first", in[0], window.Tumbling(seconds(3), window.Events[record]()), option)
			again := gale.AddBasicBolt(t, "again", first.Shuffle(), state.Each(func(r window.Result[list], emit func(record)) error {
				for _, e := range r.Value {
					emit(e.Value)
				}
				return nil
			}))
			return shown(tr, t, state.ByKey(again, func(record) string { return "" }), window.Tumbling(seconds(12), window.Events[record]()), option,
				func(r window.Result[list]) string { return fmt.Sprint(tr.units(r.Start), len(r.Value)) })
		})
	})
}

func TestDedupe(t *testing.T) {
	eachTrial(t, 1, func(tr *trial) {
		horizon := 1 + tr.random.Int64N(8)
		var firsts, lasts []string
		for _, records := range byKey(tr.onTime(0)) {
			for len(records) > 0 {
				same := between(records, records[0].At, records[0].At+horizon+1)
				firsts, lasts, records = append(firsts, fmt.Sprint(same[0])), append(lasts, fmt.Sprint(same[len(same)-1])), records[len(same):]
			}
		}
		show := func(r record) string { return fmt.Sprint(r) }
		tr.compare(firsts, func(t *gale.Topology, in []state.Input[record], option gale.BoltOption) gale.Input[string] {
			return shown(tr, t, in[0], dedupe.First[record](seconds(horizon)), option, show)
		})
		tr.compare(lasts, func(t *gale.Topology, in []state.Input[record], option gale.BoltOption) gale.Input[string] {
			return shown(tr, t, in[0], dedupe.Last[record](seconds(horizon)), option, show)
		})
	})
}

type pair = join.Pair[record, record]

func comparePairs[S any](tr *trial, f state.Func[join.Side[record, record], S, pair], want []string) {
	tr.compare(want, func(t *gale.Topology, in []state.Input[record], option gale.BoltOption) gale.Input[string] {
		return shown(tr, t, join.Sides(in[0], in[1]), f, option, func(p pair) string { return fmt.Sprint(p) })
	})
}

func (tr *trial) right(key string, from, before int64) []record {
	return slices.DeleteFunc(between(tr.onTime(1), from, before), func(r record) bool { return r.Key != key })
}

func TestIntervalJoins(t *testing.T) {
	eachTrial(t, 2, func(tr *trial) {
		least := tr.random.Int64N(12) - 8
		most := least + tr.random.Int64N(8)
		var inner, unmatched []string
		for _, l := range tr.onTime(0) {
			matches := tr.right(l.Key, l.At+least, l.At+most+1)
			for _, r := range matches {
				inner = append(inner, fmt.Sprint(pair{Left: l, Right: r, Matched: true}))
			}
			if len(matches) == 0 {
				unmatched = append(unmatched, fmt.Sprint(pair{Left: l}))
			}
		}
		comparePairs(tr, join.Left[record, record](seconds(least), seconds(most)), slices.Concat(inner, unmatched))
		comparePairs(tr, join.Interval[record, record](seconds(least), seconds(most)), inner)
	})
}

func TestLookup(t *testing.T) {
	eachTrial(t, 2, func(tr *trial) {
		var want []string
		for _, l := range tr.onTime(0) {
			p := pair{Left: l}
			for _, r := range tr.right(l.Key, -1000, l.At+1) {
				p.Right, p.Matched = r, true
			}
			want = append(want, fmt.Sprint(p))
		}
		comparePairs(tr, join.Lookup[record, record](), want)
	})
}

func TestWindowJoin(t *testing.T) {
	eachTrial(t, 2, func(tr *trial) {
		var want []string
		for _, key := range []string{"a", "b", "c"} {
			for start := int64(-60); start < 500; start += 10 {
				left := slices.DeleteFunc(between(tr.onTime(0), start, start+10), func(r record) bool { return r.Key != key })
				if right := tr.right(key, start, start+10); len(left)+len(right) > 0 {
					want = append(want, fmt.Sprint(start, left, right, len(left)*len(right)))
				}
			}
		}
		tr.compare(want, func(t *gale.Topology, in []state.Input[record], option gale.BoltOption) gale.Input[string] {
			f := window.Tumbling(seconds(10), join.InWindows[record, record]())
			return shown(tr, t, join.Sides(in[0], in[1]), f, option, func(r window.Result[join.Group[record, record]]) string {
				pairs := 0
				for range r.Value.Pairs {
					pairs++
				}
				return fmt.Sprint(tr.units(r.Start), values(r.Value.Left), values(r.Value.Right), pairs)
			})
		})
	})
}
