package record

import (
	"encoding/json"
	"math"
	"math/big"
	"reflect"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/shopspring/decimal"
)

func TestAddIntsAgreesWithBigIntegers(t *testing.T) {
	edges := []int64{math.MinInt64, math.MinInt64 + 1, -1, 0, 1, math.MaxInt64 - 1, math.MaxInt64}
	for _, a := range edges {
		for _, b := range edges {
			want := new(big.Int).Add(big.NewInt(a), big.NewInt(b))
			if got, err := AddInts(a, b); (err == nil) != want.IsInt64() || err == nil && got != want.Int64() {
				t.Errorf("%d + %d gave %d and %v", a, b, got, err)
			}
		}
	}
}

func TestStructsSurviveAsRecords(t *testing.T) {
	type tuple struct {
		Name   string `json:"who"`
		N      int64
		Paid   bool
		At     time.Time
		Price  decimal.Decimal
		Some   *int
		None   *string
		Hidden int `json:"-"`
	}
	m := MustMap[tuple]()
	in := tuple{Name: "Zoë", N: 1<<53 + 1, Paid: true, At: time.Unix(1769850300, 5000).UTC(), Price: decimal.New(110, -2), Some: new(7)}
	r := m.Record(in)
	const want = `{"who":"Zoë","n":9007199254740993,"paid":true,"at":"2026-01-31T09:05:00.000005Z","price":1.10,"some":7,"none":null}`
	if got, err := (Named{m.Schema.Fields, r}).MarshalJSON(); string(got) != want {
		t.Errorf("got %s and %v", got, err)
	}
	if out := m.Struct(r, []int{0, 1, 2, 3, 4, 5, 6}); !reflect.DeepEqual(out, in) {
		t.Errorf("got %+v", out)
	}
}

// FuzzJSON checks that a text is written and read back as itself, or is refused.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{"", "a\"b\\\n", "<é\u2028>", "\xe9", "null", `"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		raw, err := OfText(text).MarshalJSON()
		if (err == nil) != utf8.ValidString(text) || err == nil && (!json.Valid(raw) || OfJSON(raw) != OfText(text)) {
			t.Fatalf("%q gave %s and %v", text, raw, err)
		}
	})
}
