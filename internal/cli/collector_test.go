package cli

import "testing"

func TestLargeHeapsAreCollectedAtTheDefaultPace(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 4 << 20: 400, 36 << 20: 200, 72 << 20: 100, 8 << 30: 100} {
		if got := gcPercent(live); got != want {
			t.Errorf("with %d bytes live, the percent is %d, want %d", live, got, want)
		}
	}
}
