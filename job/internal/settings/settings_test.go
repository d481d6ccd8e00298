package settings

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"
)

type sample struct {
	Text    string
	List    []string
	Address Address
	Wait    time.Duration
	Size    Size
	On      bool
	Tasks   int `range:"1 8"`
}

type literal struct {
	Code    Expression
	Between string `job:"between,separator"`
	Match   string `job:"match,pattern"`
	Path    Path
	Fields  []Pair[string] `job:"fields,names" enum:"text int"`
}

func TestYAMLMeansWhatItShows(t *testing.T) {
	read := func(text string) (s literal, mistakes []Mistake) {
		d := NewDecoder(".")
		d.Decode(d.Parse([]byte(text)), &s)
		return s, d.Mistakes
	}
	for text, want := range map[string]string{
		"code: ! (a)": "tag", "{match: é, code: &x ! a}": "tag", "code: !!a b": "tag", "between: |": "in quotes", "between: >\ncode: a": "in quotes",
		"between: “,”": "curly", `between: \n`: "double quotes", `between: '\r\n'`: "double quotes", `match: order #(\d+)`: "comment",
		`match: "\bword\b"`: "single quotes", `path: "C:\new"`: "single quotes", "fields: {k:int}": "space after", "fields: a, b": "one name", "fields: [‘a’]": "curly",
	} {
		if _, mistakes := read(text); len(mistakes) != 1 || !strings.Contains(mistakes[0].Message, want) {
			t.Errorf("%q gave %v, want %q", text, mistakes, want)
		}
	}
	for text, want := range map[string]string{
		`between: \t`: "\t", `between: '\t'`: "\t", "between: tab": "\t", `between: "tab"`: "tab", `between: "\\n"`: `\n`, `between: \`: `\`,
		"between: '!'": "!", "between: !!str 1": "1", "between: x # a note\nmatch: a # too\nfields: ['a, b', dc:title]": "x",
	} {
		if s, mistakes := read(text); mistakes != nil || s.Between != want {
			t.Errorf("%q gave %q and %v, want %q", text, s.Between, mistakes, want)
		}
	}
}

func TestOnlyGALENamesBeatADefault(t *testing.T) {
	d := NewDecoder(".")
	d.Environment = map[string]string{"input": "stray", "db": "stray", "GALE_DB": "chosen", "secret": "s", "HOME": "h"}
	d.Declare(d.Parse([]byte("variables: {input: default, db: default, secret: }")))
	for name, want := range map[string]string{"input": "default", "db": "chosen", "secret": "s", "HOME": "h"} {
		if got, err := d.Variable(name); got != want {
			t.Errorf("%s is %q (%v), want %q", name, got, err, want)
		}
	}
}

func decode(text, x string) (s sample, mistakes []Mistake) {
	d := NewDecoder(".")
	d.Set = map[string]string{"x": x}
	if root := d.Parse([]byte(text)); root != nil {
		d.Decode(root, &s)
	}
	return s, d.Mistakes
}

func TestScalars(t *testing.T) {
	s, mistakes := decode("{text: '$${x} ${x}', list: 010, wait: 2d, size: 1KiB, on: Yes, tasks: '${x}'}", "8")
	if got := fmt.Sprint(s, mistakes); got != "{${x} 8 [010]  48h0m0s 1024 true 8} []" {
		t.Errorf("got %s", got)
	}
	for text, want := range map[string]string{
		"wait: 30": "a duration", "wait: -1s": "a duration", "size: 1,5MB": "a size", "size: 2GiB": "a size", "on: maybe": "true or false",
		"tasks: 9": "from 1 to 8", "tasks: 1.0": "whole number", "text: [a]": "single value", "text: !a b": "tag", "text:": "no value",
		"text: ${x": "is written ${name}", "text: a\n---\ntext: b": "second YAML document", "on: no\ntext:\u00a0a\nlist: b": "no-break space",
	} {
		if _, mistakes := decode(text, ""); len(mistakes) != 1 || !strings.Contains(mistakes[0].Message, want) {
			t.Errorf("%q gave %v, want %q", text, mistakes, want)
		}
	}
}

// FuzzVariablesStayValues checks that no value changes the shape of a job or of a URL.
func FuzzVariablesStayValues(f *testing.F) {
	for _, seed := range []string{"a, b]", "${x}", "\nlist: b", "p@h/?#% +", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, x string) {
		s, mistakes := decode("text: ${x}\nlist: ${x}\naddress: postgres://u:${x}@host/db", x)
		u, err := url.Parse(string(s.Address))
		if err != nil || mistakes != nil {
			t.Fatal(err, mistakes)
		}
		if password, _ := u.User.Password(); s.Text != x || len(s.List) != 1 || s.List[0] != x || password != x || u.Host != "host" {
			t.Fatalf("%q gave %+v", x, s)
		}
	})
}
