package frame

import (
	"math/rand/v2"
	"reflect"
	"testing"
)

func TestUsualLinesAreThoseOfTheFullSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		text := []byte{'a'}
		for range random.IntN(16) {
			text = append(text, "aaa \n\n\r\x1a"[random.IntN(8)])
		}
		r, final, limit := Rules{LF: true, MaxSize: 1 + random.IntN(6), KeepBlank: random.IntN(2) == 0}, random.IntN(2) == 0, 1+random.IntN(5)
		// Before a letter the two states mean the same, but only Start leads to the short cut.
		if got, want := r.Split(text, Start, final, limit, nil), r.Split(text, AfterCR, final, limit, nil); !reflect.DeepEqual(got, want) {
			t.Fatalf("%q with %+v: got %+v, want %+v", text, r, got, want)
		}
	}
}
