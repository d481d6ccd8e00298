package parse

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale/internal/test/mutate"
	"github.com/gale/gale/job/internal/record"
)

var (
	scannedPaths = []string{"a", "b", "u.n", "u.v.0", "u", "a"}
	usualObjects = []string{
		`{"id":0,"a":"/item-72","b":-10.25,"a":null}`,
		`{ "a" : "née\t\ud83d" , "b" : [true] }`,
		`{"u":{"n":"x","v":{"0":1}},"u":{"n":2}}`,
	}
	rareObjects = []string{`{"u.n":1,"u":{"n":2}}`, `{"u":{"v.0":1,"v":[2]}}`, `{"b":1,"\u0061":2,"u":[]}`}

	// A path with brackets leads to the decoder alone.
	withShortCut, withoutShortCut = JSON(scannedPaths), JSON(append(slices.Clip(scannedPaths), "no such key[0]"))
)

func checkShortCut(t *testing.T, text string) {
	t.Helper()
	got, want := make([]record.Value, len(scannedPaths)), make([]record.Value, len(scannedPaths)+1)
	gotErr, wantErr := withShortCut(text, got), withoutShortCut(text, want)
	if fmt.Sprint(gotErr) != fmt.Sprint(wantErr) || gotErr == nil && !slices.Equal(got, want[:len(got)]) {
		t.Fatalf("%q: got %v, %v; want %v, %v", text, got, gotErr, want, wantErr)
	}
}

func TestUsualObjectsTakeTheShortCut(t *testing.T) {
	for _, text := range usualObjects {
		if !newScanner(scannedPaths).read(text, make([]record.Value, len(scannedPaths))) {
			t.Errorf("%s is left to the decoder", text)
		}
	}
}

func TestShortCutAgreesWithTheDecoder(t *testing.T) {
	for _, object := range slices.Concat(usualObjects, rareObjects) {
		for text := range mutate.JSON(object) {
			checkShortCut(t, text)
		}
	}
}

func FuzzShortCut(f *testing.F) {
	for _, seed := range slices.Concat(usualObjects, rareObjects) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !strings.Contains(text, "no such key") {
			checkShortCut(t, text)
		}
	})
}

func TestUsualValuesAreThoseOfTheFullConversion(t *testing.T) {
	layout := new(Layout)
	layout.Currencies = map[string]string{"n": "USD"}
	for _, options := range []Options{{}, {Written: true, DecimalMark: ","}, {Currency: "EUR"}, {TimeFormat: "unix"}, {TimeFormat: "unix_ms"}, {TimeFormat: "2006"}} {
		c := NewConverter([]record.Field{{Name: "n", Type: record.Int}, {Name: "t", Type: record.Time}}, options)
		for _, seed := range []string{"9999999999999999999", "1969-12-31T23:59:59.1234567+01:00"} {
			for text := range mutate.JSON(seed) {
				for i, usual := range c.usual {
					if n, ok := usual.read(text); ok {
						want := []record.Value{record.OfText(text), {Type: record.Any, Text: text}}
						if err := c.convert(want, i, layout); err != nil || want[i] != (record.Value{Type: c.fields[i].Type, Number: n}) {
							t.Fatalf("%q with %+v: got %d; want %v, %v", text, options, n, want[i], err)
						}
					}
				}
			}
		}
	}
}

func TestAUsualRecordTakesNoAllocation(t *testing.T) {
	format, values, layout := JSON([]string{"page", "time", "user.id"}), make([]record.Value, 3), new(Layout)
	c := NewConverter([]record.Field{{Type: record.Text}, {Type: record.Time}, {Type: record.Int}}, Options{})
	if n := testing.AllocsPerRun(10, func() {
		if format(`{"time":"2026-01-01T00:00:00.000Z","page":"/p","tags":["a"],"user":{"id":4135}}`, values) != nil || c.Convert(values, layout) != nil {
			t.Fatal("it is refused")
		}
	}); n > 0 {
		t.Errorf("%v allocations", n)
	}
}
