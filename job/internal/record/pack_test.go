package record

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestPackedValuesComeBackAndStay(t *testing.T) {
	var arena Arena
	var packed []string
	valuesOf := func(i int) []Value {
		return []Value{
			OfText(strings.Repeat("\xff", i*i)), {}, OfInt(math.MinInt64 + int64(i)), OfBool(true),
			{Type: Time, Number: -1}, {Type: Decimal, Text: "1.50"}, {Type: Any, Text: "[]"}, OfText(""),
		}
	}
	for i := range 200 {
		values := valuesOf(i)
		packed = append(packed, arena.Pack(values[:i%9], values[i%9:]))
	}
	for i, text := range packed {
		got := make([]Value, 8)
		if rest := Unpack(got[3:], Unpack(got[:3], text)); rest != "" || !slices.Equal(got, valuesOf(i)) {
			t.Fatalf("list %d came back as %.200v, with %q left", i, got, rest)
		}
	}
}
