package wire

import (
	"reflect"
	"strconv"
	"testing"
)

func TestDecoderKeepsStringsApartAndReusesThem(t *testing.T) {
	codec, err := For(reflect.TypeFor[string](), nil)
	if err != nil {
		t.Fatal(err)
	}
	decode := codec.NewDecoder()
	var data []byte
	for i := range 4 * recentSlots { // so that slots are shared
		want := strconv.Itoa(i)
		data = append(data[:0], want...)
		got, err := decode(data)
		if data[0] = 'x'; err != nil || got != want {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	}
	if n := testing.AllocsPerRun(10, func() { _, _ = decode(data) }); n != 0 {
		t.Errorf("a known string took %v allocations", n)
	}
}
