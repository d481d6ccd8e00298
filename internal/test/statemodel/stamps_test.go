package statemodel

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
)

// A key's results for one instant take different ways, and must meet again in the order in which it emitted them.
func TestResultsOfOneInstantKeepTheirOrder(t *testing.T) {
	type key = state.Key[int, record]
	eachTrial(t, 1, func(tr *trial) {
		var instants []int64
		for _, r := range tr.onTime(0) {
			instants = append(instants, r.At)
		}
		var want []string
		for _, at := range slices.Compact(instants) {
			for id := range 4 {
				want = append(want, fmt.Sprint(len(want), record{id, fmt.Sprint(id), at}))
			}
		}
		tr.compare(want, func(t *gale.Topology, in []state.Input[record], option gale.BoltOption) gale.Input[string] {
			one := func(record) string { return "" }
			passOn := state.Func[record, int, record]{AllCores: true, OnEvent: func(k *key, e event.Of[record]) error { k.Emit(e.Value); return nil }}
			fanned := state.Add(t, "fan", state.ByKey(state.Add(t, "in", in[0], passOn), one), state.Func[record, int, record]{
				Order:   state.InTimeOrder,
				OnEvent: func(k *key, e event.Of[record]) error { k.SetTimer(e.Time + 2); return nil },
				OnTimer: func(k *key, timer state.Timer) error {
					at := timer.At - 2
					for id := range 4 {
						k.EmitAt(timer.At-1, record{id, fmt.Sprint(id), tr.units(at)})
					}
					return nil
				},
			})
			apart := state.Add(t, "apart", state.ByKey(fanned, func(r record) string { return r.Key }), passOn, option)
			return shown(tr, t, state.ByKey(apart, one), state.Func[record, int, string]{
				Order: state.InTimeOrder,
				OnEvent: func(k *state.Key[int, string], e event.Of[record]) error {
					k.Emit(fmt.Sprint(k.Value, e.Value))
					k.Value++
					return nil
				},
			}, option, func(line string) string { return line })
		})
	})
}
