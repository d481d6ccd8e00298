package held

import (
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gale/gale/internal/ledger"
)

func TestAgainstAListOfAllTuples(t *testing.T) {
	type tuple struct {
		ref   Ref
		state State
		roots []ledger.Root
		since time.Duration
	}
	rapid.Check(t, func(t *rapid.T) {
		var table Table
		var tuples []*tuple
		var now time.Duration
		onHeld := func(f func(*tuple)) func(*rapid.T) {
			return func(t *rapid.T) {
				held := slices.DeleteFunc(slices.Clone(tuples), func(x *tuple) bool { return x.state != Held })
				if len(held) == 0 {
					t.Skip()
				}
				f(rapid.SampledFrom(held).Draw(t, "tuple"))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				for range rapid.SampledFrom([]int{1, 1, 1, 1, 1, 100}).Draw(t, "tuples") {
					roots := []ledger.Root{ledger.Root(len(tuples)), 7, 8}[:len(tuples)%4]
					tuples = append(tuples, &tuple{table.Add(roots, now), Held, roots, now})
				}
			},
			"settle": onHeld(func(x *tuple) { table.Settle(x.ref); x.state = Settled }),
			"expire": onHeld(func(x *tuple) { table.Expire(x.ref); x.state = Expired }),
			"renew":  onHeld(func(x *tuple) { table.Renew(x.ref, now); x.since = now }),
			"": func(t *rapid.T) {
				now++
				held, expired := map[Ref]time.Duration{}, map[uint32]bool{}
				for _, x := range slices.Backward(tuples) {
					want := x.state
					if expired[x.ref.index] = expired[x.ref.index] || want == Expired; want == Held {
						held[x.ref] = x.since
					} else if expired[x.ref.index] {
						want = Expired
					}
					state, roots := table.Find(x.ref)
					if state != want || (state == Held || roots != nil) && !slices.Equal(roots, x.roots) {
						t.Fatalf("Find(%v) = %v, %v; want %v, %v", x.ref, state, roots, want, x.roots)
					}
				}
				if all := maps.Collect(table.All()); table.Len() != len(held) || !maps.Equal(all, held) {
					t.Fatalf("the table has %d tuples, %v; want %v", table.Len(), all, held)
				}
			},
		})
	})
}

func TestGenerationsWrapAround(t *testing.T) {
	var table Table
	first := table.Add(nil, 0)
	table.at(first.index).generation = math.MaxUint32
	table.Expire(Ref{first.index, math.MaxUint32})
	ref := table.Add(nil, 0)
	if state, _ := table.Find(ref); state != Held || ref.index != first.index {
		t.Fatalf("%v is in state %v, want it held in the same entry", ref, state)
	}
	table.Settle(ref)
	if state, _ := table.Find(ref); state != Settled {
		t.Errorf("state is %v, want settled: an expiry from before the wrap must not hide it", state)
	}
}
