package aggregate_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/shopspring/decimal"

	"github.com/gale/gale/internal/aggregate"
)

func TestMergingInAnyOrderGivesTheSameRow(t *testing.T) {
	plan := aggregate.NewPlan(
		aggregate.Column{Op: aggregate.Count},
		aggregate.Column{Op: aggregate.Sum},
		aggregate.Column{Op: aggregate.Sum, Kind: aggregate.Decimal},
		aggregate.Column{Op: aggregate.Min, Kind: aggregate.Text},
		aggregate.Column{Op: aggregate.Max},
		aggregate.Column{Op: aggregate.Latest},
		aggregate.Column{Op: aggregate.Replace})
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		parts := []*aggregate.Table{aggregate.NewTable(plan, 0), aggregate.NewTable(plan, 0), aggregate.NewTable(plan, 9)}
		for _, i := range random.Perm(20) {
			n := int64(i)
			_, err := parts[random.IntN(len(parts))].Add("k", aggregate.Row{Place: aggregate.Place{Major: n / 4, Minor: n % 4}, Values: []aggregate.Value{
				{Number: 1}, {Number: n, Null: n == 19}, {Decimal: decimal.New(n, -1)}, {Text: fmt.Sprint(n), Null: n == 0}, {Number: -n}, {Number: n % 7, Null: n == 13}, {Number: n},
			}})
			if err != nil {
				t.Fatal(err)
			}
		}
		if err := errors.Join(parts[0].Merge(parts[1]), parts[0].Merge(parts[2])); err != nil {
			t.Fatal(err)
		}
		v := parts[0].Row(0).Values
		if got, want := fmt.Sprintln(v[0].Number, v[1].Number, v[2].Decimal, v[3].Text, v[4].Number, v[5].Number, v[6].Number), "20 171 19 1 0 6 6\n"; got != want {
			t.Fatalf("seed %d: got %swant %s", seed, got, want)
		}
	}
}

func TestOverflowChangesNothing(t *testing.T) {
	for _, pair := range [][2]int64{{math.MaxInt64, 1}, {math.MinInt64, -1}} {
		table := aggregate.NewTable(aggregate.NewPlan(aggregate.Column{Op: aggregate.Count}, aggregate.Column{Op: aggregate.Sum}), 0)
		var err error
		for _, n := range pair {
			_, err = table.Add("k", aggregate.Row{Values: []aggregate.Value{{Number: 1}, {Number: n}}})
		}
		if v := table.Row(0).Values; !errors.Is(err, aggregate.ErrOverflow) || v[0].Number != 1 || v[1].Number != pair[0] {
			t.Errorf("%v gave %v and the error %v", pair, v, err)
		}
	}
}
