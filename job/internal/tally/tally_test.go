package tally

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gale/gale/job/internal/record"
)

// The keys would collide if they were only joined, and the times lie on both sides of 1970.
func TestTableAgreesWithAMap(t *testing.T) {
	measure := func(role record.Role) record.Field { return record.Field{Type: record.Int, Slot: 3, Role: role} }
	plan := &Plan{
		Time: record.Field{Type: record.Time}, Every: time.Minute, Count: true,
		Keys:     []record.Field{{Type: record.Text, Slot: 1}, {Type: record.Text, Slot: 2}},
		Measures: []record.Field{measure(record.Sum), measure(record.Min), measure(record.Max)},
	}
	random, texts := rand.New(rand.NewPCG(1, 2)), []string{"", "a", "aa"}
	table, groups := New(plan, 0), map[string][]int64{}
	for range 1000 {
		at, a, b, n := time.Unix(random.Int64N(300)-150, 0).UTC(), texts[random.IntN(3)], texts[random.IntN(3)], random.Int64N(200)-100
		values := []record.Value{record.OfTime(at), record.OfText(a), record.OfText(b), record.OfInt(n)}
		if _, err := table.Add(record.Record{Row: &record.Row{Values: values}}); err != nil {
			t.Fatal(err)
		}
		key := fmt.Sprint(at.Truncate(time.Minute).Format(time.RFC3339), " ", a, " ", b)
		groups[key] = append(groups[key], n)
	}
	var got, want []string
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		var sum int64
		for _, n := range groups[key] {
			sum += n
		}
		want = append(want, fmt.Sprint([]any{key, len(groups[key]), sum, slices.Min(groups[key]), slices.Max(groups[key])}))
	}
	for _, group := range table.Sorted() {
		r, err := table.Result(group, new(record.Slab))
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, fmt.Sprint(r.Values))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
