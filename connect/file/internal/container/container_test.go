package container

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzParse checks that no line panics, and that any text comes back from Docker's JSON, with attributes or without.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"", "a\n", `","stream":"stderr`, `2026-01-31T09:05:00Z stdout P:x a`, `{"log":"a","stream":"stdout","time":""}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, _ = Join(text); !utf8.ValidString(text) || strings.Contains(text, "\r") {
			return
		}
		quoted, _ := json.Marshal(text)
		for _, attributes := range []string{"", `,"attrs":{"a":"b","time":"c"}`} {
			p, err := Parse(`{"log":` + string(quoted) + `,"stream":"stdout"` + attributes + `,"time":"2026-01-31T09:05:00.5Z"}`)
			if want, ended := strings.CutSuffix(text, "\n"); err != nil || p.Text != want || p.Partial == ended || p.Stream != "stdout" {
				t.Fatalf("%q gave %+v, %v", text, p, err)
			}
		}
	})
}
