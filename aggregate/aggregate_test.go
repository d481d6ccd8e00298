package aggregate_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/gale/gale/aggregate"
	"github.com/gale/gale/event"
)

type all struct {
	Sum         aggregate.Sum
	Mean        aggregate.Mean
	Min         aggregate.Min[int64]
	Max         aggregate.Max[int64]
	First       aggregate.First[int64]
	Last        aggregate.Last[int64]
	Distinct    aggregate.Distinct
	Approx      aggregate.ApproxDistinct
	Percentiles aggregate.Percentiles
}

func (a *all) add(e event.Of[int64]) {
	a.Sum.Add(e.Value)
	a.Mean.Add(e.Value)
	a.Min.Add(e.Value)
	a.Max.Add(e.Value)
	a.First.Add(e)
	a.Last.Add(e)
	a.Distinct.Add(fmt.Sprint(e.Value))
	a.Approx.Add(fmt.Sprint(e.Value))
	a.Percentiles.Add(float64(e.Value))
}

func (a *all) merge(b *all) {
	a.Sum.Merge(&b.Sum)
	a.Mean.Merge(&b.Mean)
	a.Min.Merge(&b.Min)
	a.Max.Merge(&b.Max)
	a.First.Merge(&b.First)
	a.Last.Merge(&b.Last)
	a.Distinct.Merge(&b.Distinct)
	a.Approx.Merge(&b.Approx)
	a.Percentiles.Merge(&b.Percentiles)
}

func (a *all) String() string {
	p95, _ := a.Percentiles.At(95)
	return fmt.Sprint(a.Sum.Decimal(), a.Mean.Round(3), a.Min, a.Max, a.First, a.Last, a.Distinct.Count(), a.Approx.Count(), p95)
}

func TestResultsAreRightInAnyOrderAndSplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 2, 7, 1024, 1100, 20_000} {
		events, values := make([]event.Of[int64], n), make([]int64, n)
		var whole all
		var sum int64
		for i := range events {
			values[i] = random.Int64N(200_000) - 100_000
			events[i] = event.Of[int64]{Value: values[i], Stamp: event.Stamp{Time: event.Time(i / 3), Offset: int64(i)}}
			whole.add(events[i])
			sum += values[i]
		}
		first, last := values[0], values[n-1]
		slices.Sort(values)
		distinct := int64(len(slices.Compact(slices.Clone(values))))
		if got, _ := whole.Sum.Int64(); got != sum || whole.Min.Value != values[0] || whole.Max.Value != values[n-1] ||
			whole.First.Value != first || whole.Last.Value != last || whole.Distinct.Count() != distinct ||
			math.Abs(whole.Mean.Round(6).InexactFloat64()-float64(sum)/float64(n)) > 1e-6 ||
			math.Abs(float64(whole.Approx.Count()-distinct)) > 0.03*float64(distinct) {
			t.Errorf("%d values gave %v", n, &whole)
		}
		for _, percent := range []int{1, 25, 50, 95, 100} {
			want := float64(values[(percent*n+99)/100-1])
			if got, _ := whole.Percentiles.At(float64(percent)); math.Abs(got-want) > aggregate.PercentileError*math.Abs(want) {
				t.Errorf("percentile %d of %d values is %v, want %v", percent, n, got, want)
			}
		}

		random.Shuffle(n, func(i, j int) { events[i], events[j] = events[j], events[i] })
		var merged all
		for some := range slices.Chunk(events, 1+random.IntN(n)) {
			var part, stored all
			for _, e := range some {
				part.add(e)
			}
			encoded, err := cbor.Marshal(&part)
			if err == nil {
				err = cbor.Unmarshal(encoded, &stored)
			}
			if err != nil {
				t.Fatal(err)
			}
			merged.merge(&stored)
		}
		if merged.String() != whole.String() {
			t.Errorf("%d values gave %v in parts, and %v whole", n, &merged, &whole)
		}
	}
}

func TestSumOverflowsOnlyInTheEnd(t *testing.T) {
	var s aggregate.Sum
	s.Add(math.MaxInt64)
	s.Add(math.MaxInt64)
	if _, fits := s.Int64(); fits || s.Decimal().String() != "18446744073709551614" {
		t.Errorf("got %v", s.Decimal())
	}
	s.Add(math.MinInt64)
	if n, fits := s.Int64(); !fits || n != math.MaxInt64-1 {
		t.Errorf("got %d, %v", n, fits)
	}
}
