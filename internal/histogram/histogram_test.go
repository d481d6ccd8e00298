package histogram

import (
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func countsOf(h *Histogram) *Counts {
	var c Counts
	h.AddTo(&c)
	return &c
}

func TestQuantileIsWithinASixteenthOfTheExactOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var h Histogram
		h.Add(time.Hour, 1000)
		earlier := countsOf(&h)
		var all []int64
		for _, d := range rapid.SliceOfN(rapid.Int64Range(0, int64(72*time.Hour)), 1, 50).Draw(t, "durations") {
			n := rapid.IntRange(1, 3).Draw(t, "times")
			h.Add(time.Duration(d), n)
			all = append(all, slices.Repeat([]int64{d}, n)...)
		}
		slices.Sort(all)
		q := rapid.Float64Range(0, 1).Draw(t, "q")
		want := all[max(int(math.Ceil(q*float64(len(all))))-1, 0)]
		if got := int64(countsOf(&h).Since(earlier).Quantile(q)); max(got-want, want-got) > want/16 {
			t.Fatalf("quantile is %d, want about %d", got, want)
		}
	})
}

func TestExtremes(t *testing.T) {
	var h Histogram
	if got := countsOf(&h).Quantile(0.5); got != 0 {
		t.Errorf("the median of nothing is %v, want 0", got)
	}
	h.Add(-time.Second, 1)
	h.Add(math.MaxInt64, 1)
	if c := countsOf(&h); c.Quantile(0) != 0 || c.Quantile(1) < 72*time.Hour {
		t.Errorf("the range is %v to %v, want 0 to over three days", c.Quantile(0), c.Quantile(1))
	}
}
