package settings

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gale/gale/job/internal/suggest"
)

// Mistake is something wrong at a line.
type Mistake struct {
	Line    int
	Message string
}

// Decoder reads one file, and gathers all its mistakes.
type Decoder struct {
	Set, Environment map[string]string
	Mistakes         []Mistake

	dir      string
	declared map[string]*variable // nil for one without a value
	used     map[string]bool
	lines    map[any]int  // by the pointer to each value that was given
	faulty   map[any]bool // likewise, those with a mistake inside
	text     [][]rune     // the file's lines

	nodes, bytes int
	stopped      bool
}

// NewDecoder returns a decoder for a file in dir.
func NewDecoder(dir string) *Decoder {
	return &Decoder{dir: dir, declared: map[string]*variable{}, used: map[string]bool{}, lines: map[any]int{}, faulty: map[any]bool{}}
}

// ComplainAt notes a mistake.
func (d *Decoder) ComplainAt(line int, format string, arguments ...any) {
	if len(d.Mistakes) >= maxMistakes {
		d.Stop(line, "there are more mistakes; mend these first")
	} else if !d.stopped {
		d.Mistakes = append(d.Mistakes, Mistake{line, fmt.Sprintf(format, arguments...)})
	}
}

// Line says where the value behind a pointer was given, or is 0 if it was not.
func (d *Decoder) Line(pointer any) int { return d.lines[pointer] }

// Faulty reports whether the value behind a pointer has a mistake.
func (d *Decoder) Faulty(pointer any) bool { return d.faulty[pointer] }

// Decode fills the struct behind a pointer.
func (d *Decoder) Decode(root *yaml.Node, pointer any) {
	d.decode(root, root.Line, reflect.ValueOf(pointer).Elem(), field{name: "the job"})
}

func (d *Decoder) decode(n *yaml.Node, line int, v reflect.Value, f field) {
	if n = cmp.Or(n.Alias, n); !d.fits(line, 1, 0) {
		return
	}
	before, pointer := len(d.Mistakes), v.Addr().Interface()
	d.lines[pointer] = line
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(n, line, v.Elem(), f)
	case reflect.Struct:
		d.decodeStruct(n, line, v, f)
	case reflect.Slice:
		if isPairs(v.Type()) {
			d.decodePairs(n, line, v, f)
		} else {
			d.decodeList(n, v, f)
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, e := range d.entries(n, f) {
			element := reflect.New(v.Type().Elem()).Elem()
			d.decode(e.value, e.key.Line, element, field{name: e.key.Value})
			v.SetMapIndex(reflect.ValueOf(e.key.Value).Convert(v.Type().Key()), element)
		}
	case reflect.Interface:
		d.decodeAny(n, v, f)
	default:
		d.decodeScalar(n, v, f)
	}
	d.faulty[pointer] = len(d.Mistakes) > before
}

type entry struct{ key, value *yaml.Node }

func (d *Decoder) entries(n *yaml.Node, f field) (entries []entry) {
	if n.Kind != yaml.MappingNode && !isNull(n) {
		d.ComplainAt(n.Line, "%s must be a mapping, with lines like name: value", f.name)
		return nil
	}
	seen := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		key := n.Content[i]
		if !d.fits(key.Line, 0, len(key.Value)+1) {
			return nil
		}
		if first, twice := seen[key.Value]; twice {
			d.ComplainAt(key.Line, "%q is given twice, first on line %d; remove or rename one", key.Value, first)
			continue
		}
		seen[key.Value] = key.Line
		entries = append(entries, entry{key, n.Content[i+1]})
	}
	return entries
}

func (d *Decoder) decodeStruct(n *yaml.Node, line int, v reflect.Value, outer field) {
	fields := fieldsOf(v.Type())
	var names, choices, chosen []string
	for _, f := range fields {
		if f.is("short") && n.Kind != yaml.MappingNode && !isNull(n) {
			n = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Value: f.name, Line: n.Line}, n}}
		}
		if names = append(names, f.name); f.is("oneof") {
			choices = append(choices, f.name)
		}
	}
	before := len(d.Mistakes)
	entries := d.entries(n, outer)
	if entries == nil && len(d.Mistakes) > before {
		return
	}
	given, hints := map[string]bool{}, ""
	for _, e := range entries {
		at := slices.Index(names, e.key.Value)
		if at < 0 {
			hint := suggest.Hint(e.key.Value, names)
			hints += hint
			// Without a space after its colon, a setting and its value are one key.
			if name, _, glued := strings.Cut(e.key.Value, ":"); glued {
				d.ComplainAt(e.key.Line, "%q needs a space after its colon", name)
			} else {
				d.ComplainAt(e.key.Line, "unknown setting %q in %s; %s", name, outer.name, hint)
			}
			continue
		}
		f := fields[at]
		if given[f.name] = true; f.is("oneof") {
			chosen = append(chosen, f.name)
		}
		d.decode(e.value, e.key.Line, v.FieldByIndex(f.index), f)
	}
	for _, f := range fields {
		if f.is("required") && !given[f.name] && !strings.Contains(hints, fmt.Sprintf("mean %q", f.name)) {
			d.ComplainAt(line, "%s needs %q: %s", outer.name, f.name, cmp.Or(f.tag.Get("doc"), "it is required."))
		}
	}
	if len(chosen) > 1 {
		d.ComplainAt(line, "%s has %s, and takes only one of them", outer.name, strings.Join(chosen, " and "))
	} else if len(choices) > 0 && len(chosen) == 0 && hints == "" {
		d.ComplainAt(line, "%s needs one of: %s", outer.name, strings.Join(choices, ", "))
	}
}

func (d *Decoder) decodeList(n *yaml.Node, v reflect.Value, f field) {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n}
	}
	if len(items) == 0 && f.is("required") {
		d.ComplainAt(n.Line, "%s is empty", f.name)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		d.decode(item, item.Line, v.Index(i), f)
	}
}

func (d *Decoder) decodePairs(n *yaml.Node, line int, v reflect.Value, f field) {
	if f.is("names") && n.Kind != yaml.MappingNode && !isNull(n) {
		names := n.Content
		if n.Kind == yaml.ScalarNode {
			names = []*yaml.Node{n}
		}
		n = &yaml.Node{Kind: yaml.MappingNode}
		for _, name := range names {
			if name.Kind == yaml.MappingNode { // as in [region, amount: decimal]
				n.Content = append(n.Content, name.Content...)
			} else {
				n.Content = append(n.Content, name, nil)
			}
		}
	}
	before := len(d.Mistakes)
	entries := d.entries(n, f)
	if len(entries) == 0 && len(d.Mistakes) == before && (f.is("required") || f.is("oneof")) {
		d.ComplainAt(line, "%s is empty", f.name)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(entries), len(entries)))
	for i, e := range entries {
		name := v.Index(i).Field(0)
		name.SetString(e.key.Value)
		d.lines[name.Addr().Interface()] = e.key.Line
		if e.key.Value == "" || e.key.Kind != yaml.ScalarNode || strings.Contains(e.key.Value, "${") {
			d.ComplainAt(e.key.Line, "a name in %s must be plain text, not empty and not a variable", f.name)
		}
		if e.value != nil && (!f.is("names") || !isNull(e.value)) {
			d.decode(e.value, e.key.Line, v.Index(i).Field(1), field{name: fmt.Sprintf("%q", e.key.Value), tag: f.tag})
		} else if how := misreadName(e.key, f.enum()); how != "" {
			d.ComplainAt(e.key.Line, "%.60q %s", e.key.Value, how)
		}
	}
}
