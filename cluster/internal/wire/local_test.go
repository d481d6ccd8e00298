package wire

import "testing"

func TestLocalFieldsStayBehind(t *testing.T) {
	type placed struct {
		Before string
		Order  int64 `gale:"local"`
		After  int
	}
	if got := roundTrip(t, placed{"a", 7, 8}); got != (placed{"a", 0, 8}) {
		t.Errorf("got %+v", got)
	}
}
