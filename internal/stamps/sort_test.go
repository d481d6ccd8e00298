package stamps

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gale/gale/event"
)

func TestSorterAgreesWithComparing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var s Sorter
	for range 60 {
		stamps, spread := make([]event.Stamp, random.IntN(600)), int64(1)<<random.IntN(62)
		for i := range stamps {
			stamps[i] = event.Stamp{Time: event.Time(random.Int64N(spread) - spread/2), Watermark: event.Time(i), Offset: random.Int64N(5) - 2, Partition: random.Uint32N(2) << 31, Piece: random.Uint32N(2)}
		}
		want := slices.SortedStableFunc(slices.Values(stamps), event.Stamp.Compare)
		for i, at := range s.Sort(stamps) {
			if stamps[at] != want[i] {
				t.Fatalf("stamp %d is %+v, want %+v", i, stamps[at], want[i])
			}
		}
	}
}
