package parse

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gale/gale/job/internal/record"
)

var flatObjects = []string{
	`{"id":0,"a":"/products/item-72","b":-10.25,"agent":"Mozilla/5.0 (X11)"}`,
	`{ "a" : "née à Zürich, 東京" , "" : true , "b" : false }`,
	`{"a":1,"b":"","a":null}`,
}

// checkFlat compares the short cut with the decoder alone, to which a path with a dot leads.
func checkFlat(t *testing.T, text string) {
	t.Helper()
	got, want := make([]record.Value, 2), make([]record.Value, 3)
	gotErr, wantErr := withShortCut(text, got), withoutShortCut(text, want)
	if (gotErr == nil) != (wantErr == nil) || gotErr == nil && !slices.Equal(got, want[:2]) {
		t.Fatalf("%q: got %v, %v; want %v, %v", text, got, gotErr, want[:2], wantErr)
	}
}

var withShortCut, withoutShortCut = JSON([]string{"a", "b"}), JSON([]string{"a", "b", "no such key.c"})

func TestUsualObjectsTakeTheShortCut(t *testing.T) {
	for _, text := range flatObjects {
		if !newFlatKeys([]string{"a", "b"}).read(text, make([]record.Value, 2)) {
			t.Errorf("%s is left to the decoder", text)
		}
	}
}

func TestShortCutAgreesWithTheDecoder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const marks = "\"\\{}[],:-+.01eEn \t\n\x00"
	for _, text := range flatObjects {
		for at := range len(text) + 1 {
			before, after := text[:at], text[min(at+1, len(text)):]
			checkFlat(t, before)
			checkFlat(t, before+after)
			for c := range rune(utf8.RuneSelf + 1) {
				checkFlat(t, before+string(c)+after)
				checkFlat(t, before+string(c)+text[at:])
			}
		}
		for range 5000 {
			changed := []byte(text)
			for range 2 {
				changed[random.IntN(len(changed))] = marks[random.IntN(len(marks))]
			}
			checkFlat(t, string(changed))
		}
	}
}

func FuzzShortCut(f *testing.F) {
	for _, seed := range flatObjects {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !strings.Contains(text, "no such key") {
			checkFlat(t, text)
		}
	})
}
