package jsonscan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/gale/gale/internal/test/mutate"
)

var (
	names   = []string{"a", "", "a key of more than two words"}
	objects = []string{
		`{"id":0,"a":"/products/item-72","":-10.25e+3,"a":null}`,
		"{ \"a\" : \"née, 東京\" ,\n\t\"é\" : true }",
		`{"a key of more than two words":[1,{"\u00e9":"\"\n"},[]],"a":{}}`,
		`{}`,
	}
)

// check compares what the keys take with the tokens of encoding/json.
func check(t *testing.T, keys *Keys, text string) (taken bool) {
	t.Helper()
	var got, want []string
	if !keys.Scan(text, func(key int, kind Kind, raw string) bool {
		got = append(got, fmt.Sprint(key, kind, raw))
		return true
	}) {
		return false
	}
	if !json.Valid([]byte(text)) || !utf8.ValidString(text) {
		t.Fatalf("%q is taken", text)
	}
	d := json.NewDecoder(strings.NewReader(text))
	for _, _ = d.Token(); d.More(); {
		var raw json.RawMessage
		key, _ := d.Token()
		_ = d.Decode(&raw)
		kind, ok := map[byte]Kind{'"': Plain, 't': Bool, 'f': Bool, 'n': Null, '{': Object, '[': Array}[raw[0]]
		if !ok {
			kind = Number
		} else if kind == Plain && slices.Contains(raw, '\\') {
			kind = Escaped
		}
		if at := slices.Index(names, key.(string)); at >= 0 {
			want = append(want, fmt.Sprint(at, kind, string(raw)))
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%q: got %q, want %q", text, got, want)
	}
	return true
}

func TestAgreesWithEncodingJSON(t *testing.T) {
	for _, object := range objects {
		keys := NewKeys(names, false)
		for range 2 { // the second time, keys has seen the object
			if !check(t, keys, object) {
				t.Errorf("%s is left to the decoder", object)
			}
		}
		for text := range mutate.JSON(object) {
			if check(t, keys, text) != check(t, NewKeys(names, false), text) {
				t.Fatalf("what is made of %q depends on the records before it", text)
			}
		}
	}
}

func TestKeysThatAreDataTakeBoundedMemory(t *testing.T) {
	keys := NewKeys(names, false)
	for i := range 4096 {
		if !check(t, keys, fmt.Sprintf(`{"%d":1,"%d":2,"%d":3,"%d":4,"a":5}`, i%8, i/8%8, i/64%8, i/512)) {
			t.Fatalf("record %d is left to the decoder", i)
		}
	}
	if known := keys.known.Load(); known != maxLeads {
		t.Errorf("%d leads are known, want %d", known, maxLeads)
	}
}

func TestDeepNestingIsLeftToTheDecoder(t *testing.T) {
	if check(t, NewKeys(names, false), `{"a":`+strings.Repeat("[", 20000)+strings.Repeat("]", 20000)+"}") {
		t.Error("it is taken")
	}
}

func FuzzScan(f *testing.F) {
	keys := NewKeys(names, false)
	for _, seed := range objects {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) { check(t, keys, text) })
}
