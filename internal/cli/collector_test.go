package cli

import "testing"

func TestLargerHeapsGrowByLess(t *testing.T) {
	for live, want := range map[uint64]int{0: 400, 4 << 20: 400, 26 << 20: 200, 52 << 20: 100, 8 << 30: 66} {
		if got := gcPercent(live); got != want {
			t.Errorf("with %d bytes live, the percent is %d, want %d", live, got, want)
		}
	}
}
