package offsets

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestPositionIsTheOldestUnfinishedOffset(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		next := rapid.Int64Range(0, 1<<62).Draw(t, "start")
		q := New(next)
		var open, all []int64
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				gap := rapid.SampledFrom([]int64{0, 0, 1, 1000}).Draw(t, "gap")
				for range rapid.IntRange(1, 50).Draw(t, "records") {
					next += gap
					q.Add(next)
					open, all, next = append(open, next), append(all, next), next+1
				}
			},
			"pass": func(t *rapid.T) {
				next += rapid.Int64Range(0, 5).Draw(t, "gap")
				q.Pass(next)
			},
			"finish oldest": func(t *rapid.T) {
				for range min(rapid.IntRange(1, 40).Draw(t, "records"), len(open)) {
					if !q.Finish(open[0]) {
						t.Fatal("the position did not move")
					}
					open = open[1:]
				}
			},
			"finish any, or a stranger": func(t *rapid.T) {
				offset := next - rapid.Int64Range(-2, 60).Draw(t, "back")
				if len(all) > 0 && rapid.Bool().Draw(t, "known") {
					offset = rapid.SampledFrom(all).Draw(t, "offset")
				}
				if oldest := len(open) > 0 && open[0] == offset; q.Finish(offset) != oldest {
					t.Fatalf("Finish(%d) with %v open", offset, open)
				}
				open = slices.DeleteFunc(open, func(o int64) bool { return o == offset })
			},
			"": func(t *rapid.T) {
				want, length := next, 0
				if len(open) > 0 {
					want, length = open[0], len(all)-slices.Index(all, open[0])
				}
				if q.Position() != want || q.Len() != length {
					t.Fatalf("position %d and length %d, want %d and %d", q.Position(), q.Len(), want, length)
				}
			},
		})
	})
}
