package parse

import (
	"slices"
	"strings"

	"github.com/gale/gale/internal/jsonscan"
	"github.com/gale/gale/job/internal/record"
)

// scanner is the short cut for paths through objects. It leaves to the decoder
// a record with an array on such a path, or with a key that has several of its steps.
type scanner struct {
	keys    *jsonscan.Keys
	members []member // by key
}

type member struct {
	fields []int
	inner  *scanner
	dotted bool
}

// newScanner returns nil if a path has brackets, or is so long that it is hardly one of steps.
func newScanner(paths []string) *scanner {
	const maxSteps = 16
	fields := make([]int, len(paths))
	for i, path := range paths {
		if fields[i] = i; strings.Contains(path, "[") || strings.Count(path, ".") >= maxSteps {
			return nil
		}
	}
	return scannerOf(paths, fields)
}

func scannerOf(paths []string, fields []int) *scanner {
	s, places := new(scanner), map[string]int{}
	var names []string
	place := func(name string) int {
		if _, known := places[name]; !known {
			places[name], names = len(names), append(names, name)
			s.members = append(s.members, member{dotted: strings.Contains(name, ".")})
		}
		return places[name]
	}
	innerPaths, innerFields := map[int][]string{}, map[int][]int{}
	for i, path := range paths {
		key, rest, nested := strings.Cut(path, ".")
		at := place(key)
		if !nested {
			s.members[at].fields = append(s.members[at].fields, fields[i])
			continue
		}
		innerPaths[at], innerFields[at] = append(innerPaths[at], rest), append(innerFields[at], fields[i])
		for step := range strings.SplitSeq(rest, ".") {
			key += "." + step
			place(key)
		}
	}
	for at, rests := range innerPaths {
		s.members[at].inner = scannerOf(rests, innerFields[at])
	}
	s.keys = jsonscan.NewKeys(slices.Clip(names), false)
	return s
}

// read may have set some values when it reports false.
func (s *scanner) read(text string, values []record.Value) bool {
	return s.keys.Scan(text, func(key int, kind jsonscan.Kind, raw string) bool {
		m := &s.members[key]
		for _, i := range m.fields {
			switch v := &values[i]; kind {
			case jsonscan.Plain:
				v.Type, v.Text = record.Text, raw[1:len(raw)-1]
			case jsonscan.Number:
				v.Type, v.Text = record.Any, raw
			default:
				*v = record.OfJSON(raw)
			}
		}
		if m.inner == nil {
			return !m.dotted
		}
		return kind != jsonscan.Array && (kind != jsonscan.Object || m.inner.read(raw, values))
	})
}
