package exactjson

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gale/gale/internal/jsonscan"
)

// plan says how to fill a value of one type. A nil plan leaves that value to encoding/json.
type plan struct {
	form    form
	element *plan // of a pointer or a slice
	keys    *jsonscan.Keys
	fields  []field // by key
}

type form uint8

const (
	asString form = iota
	asNumber      // json.Number
	asBool
	asInt
	asUint
	asFloat
	asTime
	asUnmarshaler
	asPointer
	asSlice
	asStruct
)

type field struct {
	name  string
	index []int
	plan  *plan
}

// maxUnplanned is how many of a struct's fields encoding/json can decode one by one in less time than the whole.
const maxUnplanned = 2

var plans sync.Map // by reflect.Type

// planOf returns nil unless the type is a struct with a plan, or a pointer to one.
func planOf(t reflect.Type) *plan {
	if known, ok := plans.Load(t); ok {
		return known.(*plan)
	}
	p := newPlan(t, nil)
	if p != nil && p.form != asStruct && (p.form != asPointer || p.element.form != asStruct) {
		p = nil
	}
	plans.Store(t, p)
	return p
}

func newPlan(t reflect.Type, within []reflect.Type) *plan {
	switch kind := t.Kind(); {
	case slices.Contains(within, t):
	case t == reflect.TypeFor[time.Time]():
		return &plan{form: asTime}
	case t == reflect.TypeFor[json.Number]():
		return &plan{form: asNumber}
	case t.Name() != "" && implements[json.Unmarshaler](t):
		return &plan{form: asUnmarshaler}
	case unmarshals(t):
	case kind == reflect.String:
		return &plan{form: asString}
	case kind == reflect.Bool:
		return &plan{form: asBool}
	case kind >= reflect.Int && kind <= reflect.Int64:
		return &plan{form: asInt}
	case kind >= reflect.Uint && kind <= reflect.Uint64:
		return &plan{form: asUint}
	case kind == reflect.Float32 || kind == reflect.Float64:
		return &plan{form: asFloat}
	case kind == reflect.Pointer && t.Name() == "":
		return holding(asPointer, newPlan(t.Elem(), append(within, t)))
	case kind == reflect.Slice && t.Elem().Kind() != reflect.Uint8: // bytes are in base64
		return holding(asSlice, newPlan(t.Elem(), append(within, t)))
	case kind == reflect.Struct:
		return structPlan(t, append(within, t))
	}
	return nil
}

func holding(form form, element *plan) *plan {
	if element == nil {
		return nil
	}
	return &plan{form: form, element: element}
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func unmarshals(t reflect.Type) bool {
	return implements[json.Unmarshaler](t) || implements[encoding.TextUnmarshaler](t)
}

// structPlan returns nil wherever encoding/json would have to choose among fields.
func structPlan(t reflect.Type, within []reflect.Type) *plan {
	p := &plan{form: asStruct}
	if !p.addFields(t, nil, within) {
		return nil
	}
	names, folded, unplanned := make([]string, len(p.fields)), map[string]bool{}, 0
	for i, f := range p.fields {
		if names[i], folded[strings.ToLower(f.name)] = f.name, true; f.plan == nil {
			unplanned++
		}
	}
	if len(folded) < len(names) || unplanned > maxUnplanned {
		return nil
	}
	p.keys = jsonscan.NewKeys(names, true)
	return p
}

func (p *plan) addFields(t reflect.Type, above []int, within []reflect.Type) bool {
	for i := range t.NumField() {
		f, index := t.Field(i), append(slices.Clip(above), i)
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Tag.Get("json") == "-", !f.IsExported() && !f.Anonymous:
		case f.Anonymous:
			if name != "" || f.Type.Kind() != reflect.Struct || !p.addFields(f.Type, index, within) {
				return false
			}
		case strings.Contains(options, "string"), strings.ContainsFunc(cmp.Or(name, f.Name), unusualInName),
			f.Type.Name() == "" && unmarshals(f.Type): // a promoted method, which is not called for a field
			return false
		default:
			p.fields = append(p.fields, field{cmp.Or(name, f.Name), index, newPlan(f.Type, within)})
		}
	}
	return true
}

func unusualInName(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("_-.$@#:/ ", r)
}

// CallsMethods reports whether decoding a value of a type may call a method outside the standard library.
func CallsMethods(t reflect.Type) bool { return callsMethods(t, map[reflect.Type]bool{}) }

func callsMethods(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] || t == reflect.TypeFor[time.Time]() || t == reflect.TypeFor[json.RawMessage]() {
		return false
	}
	if seen[t] = true; unmarshals(t) {
		return true
	}
	switch t.Kind() {
	case reflect.Map:
		return callsMethods(t.Key(), seen) || callsMethods(t.Elem(), seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return callsMethods(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if (f.IsExported() || f.Anonymous) && callsMethods(f.Type, seen) {
				return true
			}
		}
	}
	return false
}
