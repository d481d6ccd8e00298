package fields

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
)

type base struct{ UserID uint64 }

type visit struct {
	base
	Page    string `json:"url,omitempty"`
	Ignored int    `json:"-"`
	Extra   any
}

func TestWriting(t *testing.T) {
	v := visit{base{math.MaxUint64}, "é", 1, 2.0}
	for _, c := range []struct {
		value any
		names []string
		want  string
	}{
		{v, nil, `[18446744073709551615,"é",2.0]`},
		{v, []string{"URL", "user_id"}, `["é",18446744073709551615]`},
		{v, []string{"url", "ignored"}, `no field for "ignored"`},
		{v, []string{"url", "url"}, `two fields are named "url"`},
		{base{1}, []string{"anything"}, `[1]`},
		{time.Unix(0, 0).UTC(), nil, `["1970-01-01T00:00:00Z"]`},
		{[]any{1, nil}, nil, `[1,null]`},
		{[]any{1}, []string{"a", "b"}, "has 1 values"},
		{[]int{1, 2}, nil, `[[1,2]]`},
		{math.NaN(), []string{"x"}, `[NaN]`},
		{[]any{1i}, []string{"x"}, `field "x": json: unsupported type`},
	} {
		var got []byte
		codec, err := Writing(reflect.TypeOf(c.value), c.names)
		if err == nil {
			got, err = codec.Append(nil, c.value)
		}
		if string(got) != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%v as %q: got %s and %v, want %s", c.value, c.names, got, err, c.want)
		}
	}
}

func TestReading(t *testing.T) {
	for _, c := range []struct {
		tuple string
		names []string
		want  string
	}{
		{`[18446744073709551615, "\u00e9", 1e400]`, nil, "{{18446744073709551615} é 0 1e400}"},
		{`["x", 0, "/", 7]`, []string{"extra", "unused", "url", "user-id"}, "{{7} / 0 x}"},
		{`[]`, []string{"url", "extra"}, `needs the field "userid"`},
		{`[1, "/"]`, nil, "has 2 values"},
		{`[1.5, "/", 0]`, nil, `field "userid"`},
		{"[1, \"\xe9\", 0]", nil, "not UTF-8"},
	} {
		var tuple []json.RawMessage
		var got visit
		codec, err := Reading(reflect.TypeFor[visit](), c.names)
		if _ = json.Unmarshal([]byte(c.tuple), &tuple); err == nil {
			err = codec.Decode(tuple, &got)
		}
		if !strings.Contains(fmt.Sprint(got, err), c.want) {
			t.Errorf("%s: got %v and %v, want %s", c.tuple, got, err, c.want)
		}
	}
}
