package fields

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/gale/gale/multilang/internal/wire"
)

type celsius float32

type reading struct {
	base
	Mean  *float64
	Each  []celsius
	ByKey map[string][2]float64
	Extra any
	Note  string
}

func TestNonFiniteNumbersSurviveAtAnyDepth(t *testing.T) {
	const text = `{"UserID":1,"Mean":NaN,"Each":[1.5,Infinity],"ByKey":{"NaN":[-Infinity,0]},"Extra":{"x":[NaN,2]},"Note":"a \"NaN\" \\"}`
	var r reading
	if err := decodeValue([]byte(text), &r); err != nil {
		t.Fatal(err)
	}
	for range 2 { // writing leaves the value as it was
		if got := fmt.Sprint(*r.Mean, r.Each, r.ByKey, r.Extra); got != "NaN [1.5 +Inf] map[NaN:[-Inf 0]] map[x:[NaN 2]]" {
			t.Errorf("read as %s", got)
		}
		if again, err := appendValue(nil, r); string(again) != text {
			t.Errorf("written as %s, %v", again, err)
		}
	}
	for v, want := range map[float64]string{math.NaN(): "NaN", math.Inf(-1): "-Infinity"} {
		if got, err := appendValue(nil, v); string(got) != want {
			t.Errorf("%v was written as %s, %v", v, got, err)
		}
	}
}

func TestNonFiniteNumberNeverBecomesAnother(t *testing.T) {
	for text, into := range map[string]any{"NaN": new(int), "[NaN]": new(json.RawMessage), "[NaN," + masks[0] + "]": new([]float64)} {
		if err := decodeValue([]byte(text), into); !errors.Is(err, errNonFinite) {
			t.Errorf("%s into %T: %v", text, into, err)
		}
	}
	if text, err := appendValue(nil, []float64{math.NaN(), maskValues[1]}); !errors.Is(err, errNonFinite) {
		t.Errorf("got %s, %v", text, err)
	}
	loop := []any{math.NaN(), nil, nil}
	loop[1], loop[2] = loop, loop
	if _, err := appendValue(nil, loop); err == nil {
		t.Error("a value that holds itself was written")
	}
}

func TestBytesThatAreNotTextAreRefusedAtAnyDepth(t *testing.T) {
	for _, v := range []any{[]string{"\xe9"}, map[string]int{"\xe9": 1}, &reading{Extra: []any{"a\xff"}}, json.RawMessage("\"\xe9\"")} {
		if text, err := appendValue(nil, v); !errors.Is(err, errNotText) {
			t.Errorf("%#v was written as %s, %v", v, text, err)
		}
	}
	for _, v := range []any{[]string{"\uFFFD", `\ufffd`}, json.RawMessage(`["\ufffd"]`), [][]byte{{0xe9}}} {
		if _, err := appendValue(nil, v); err != nil {
			t.Errorf("%#v: %v", v, err)
		}
	}
	for text, valid := range map[string]bool{`["\udce9"]`: false, `{"\uD83Dx":1}`: false, `["\ud83d\ude00"]`: true, `"\\udce9"`: true} {
		if err := decodeValue([]byte(text), new(any)); (err == nil) != valid {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzValue(f *testing.F) {
	f.Add(`{"a":[NaN,-Infinity,"NaN\"",1e400,"\ud83d\ude00"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		m, err := wire.Parse([]byte(`{"tuple":[` + text + `]}`))
		var first, second any
		if err != nil || len(m.Tuple) != 1 || decodeValue(m.Tuple[0], &first) != nil {
			return
		}
		again, err := appendValue(nil, first)
		if err == nil {
			err = decodeValue(again, &second)
		}
		if err != nil || fmt.Sprintf("%#v", first) != fmt.Sprintf("%#v", second) {
			t.Fatalf("%s came back as %s, %v", text, again, err)
		}
	})
}
