package api

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "add new promises to the record")

// promises are lines of a record. Each is worded so that an incompatible change
// makes it vanish, so one rule serves every kind: no recorded line may be missing.
type promises []string

func (p *promises) add(format string, args ...any) { *p = append(*p, fmt.Sprintf(format, args...)) }

func (p promises) sorted() promises { return slices.Compact(slices.Sorted(slices.Values(p))) }

func (p promises) without(others promises) promises {
	others = others.sorted()
	return slices.DeleteFunc(p.sorted(), func(line string) bool {
		_, found := slices.BinarySearch(others, line)
		return found
	})
}

func (p promises) String() string { return "\n\t" + strings.Join(p, "\n\t") }

func readRecord(path string) (recorded promises, _ error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" {
			recorded = append(recorded, line)
		}
	}
	return recorded, nil
}

// compare checks the record at path against what holds now. With add it records
// what is new, unless a promise is broken: half of a change is no addition.
func compare(path string, current promises, add bool) error {
	recorded, err := readRecord(path)
	if err != nil {
		return err
	}
	broken, added := recorded.without(current), current.without(recorded)
	switch {
	case len(broken) > 0 && len(added) > 0:
		return fmt.Errorf("these promises in %s no longer hold; undo the change:%v\nThese are new:%v", path, broken, added)
	case len(broken) > 0:
		return fmt.Errorf("these promises in %s no longer hold; undo the change:%v", path, broken)
	case len(added) == 0:
		return nil
	case add:
		return os.WriteFile(path, []byte(strings.Join(current.sorted(), "\n")+"\n"), 0o666)
	}
	return fmt.Errorf("these are not in %s; if they are meant to last for good, run go test ./api -update:%v", path, added)
}

func checkRecord(t *testing.T, path string, current promises) {
	t.Helper()
	if len(current) == 0 {
		t.Fatalf("found nothing to compare with %s", path)
	}
	must(t, compare(path, current, *update))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantBroken(t *testing.T, before, after promises, want bool) {
	t.Helper()
	if broken := before.without(after); (len(broken) > 0) != want {
		t.Errorf("the change breaks:%v\nwant it to break something: %v; before it:%v", broken, want, before)
	}
}

func TestUpdateOnlyAdds(t *testing.T) {
	for name, c := range map[string]struct {
		current         promises
		add             bool
		problem, result string
	}{
		"the same":           {promises{"c", "a"}, false, "", "a\r\nc\r\n"},
		"more":               {promises{"c", "b", "a"}, false, "-update:\n\tb", "a\r\nc\r\n"},
		"more, with update":  {promises{"c", "b", "a"}, true, "", "a\nb\nc\n"},
		"less":               {promises{"a"}, false, "undo the change:\n\tc", "a\r\nc\r\n"},
		"less, with update":  {promises{"a"}, true, "undo the change:\n\tc", "a\r\nc\r\n"},
		"other, with update": {promises{"a", "b"}, true, "undo the change:\n\tc", "a\r\nc\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "record.txt")
			must(t, os.WriteFile(path, []byte("a\r\nc\r\n"), 0o666))
			if err := compare(path, c.current, c.add); (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
				t.Errorf("got the error %v, want %q", err, c.problem)
			}
			if result, _ := os.ReadFile(path); string(result) != c.result {
				t.Errorf("the record is %q, want %q", result, c.result)
			}
		})
	}
}
