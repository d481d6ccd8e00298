// Package fields converts between Go values and Storm's tuples, which are lists
// of JSON values with a name for each place.
package fields

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

type shape uint8

const (
	single shape = iota // the value is the tuple's one field
	list                // a []any has the tuple's fields in order
	record              // a struct has a field for each
)

// lister is a value that is only ever written, and lists its tuple's values itself.
type lister interface{ StormTuple() []any }

// Codec converts values of one type.
type Codec struct {
	of     reflect.Type
	shape  shape
	names  []string // nil if unknown
	places [][]int  // of a record: for each of the tuple's fields the struct's, or nil
}

// Writing returns a codec that writes values as tuples with the named fields. With
// no names, a struct gives all its fields.
func Writing(of reflect.Type, names []string) (*Codec, error) {
	c, own, err := newCodec(of, names)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(c.places, func(place []int) bool { return place == nil }); i >= 0 {
		return nil, fmt.Errorf("%v has no field for %q; it has %q", of, names[i], own)
	}
	return c, nil
}

// Reading returns a codec that reads tuples with the named fields. A struct takes
// those that it has, or with no names all of them in order.
func Reading(of reflect.Type, names []string) (*Codec, error) {
	if of.Implements(reflect.TypeFor[lister]()) {
		return nil, fmt.Errorf("a %v can be sent, but not received; use a struct or multilang.Values", of)
	}
	c, own, err := newCodec(of, names)
	if err != nil || names == nil || len(names) == 1 && len(own) == 1 {
		return c, err
	}
	for _, name := range own {
		if find(names, name) < 0 {
			return nil, fmt.Errorf("%v needs the field %q, and the stream has %q; rename one, as with a json tag", of, name, names)
		}
	}
	return c, nil
}

func newCodec(of reflect.Type, names []string) (c *Codec, own []string, err error) {
	c = &Codec{of: of, names: names}
	switch {
	case of.Kind() == reflect.Slice && of.Elem() == reflect.TypeFor[any](), of.Implements(reflect.TypeFor[lister]()):
		c.shape = list
	case of.Kind() == reflect.Struct && !marshalsItself(of):
		c.shape = record
		own, c.places = structFields(of, nil)
		if names == nil {
			c.names = own
		} else if len(names) != 1 || len(own) != 1 { // one field needs no name to be found
			c.places = reorder(c.places, own, names)
		}
	case names != nil && len(names) != 1:
		return nil, nil, fmt.Errorf("a %v is one field, and the stream has %q; use a struct or multilang.Values", of, names)
	}
	for _, list := range [][]string{names, own} {
		for i, name := range list {
			if slices.Index(list, name) < i {
				return nil, nil, fmt.Errorf("two fields are named %q; rename one", name)
			}
		}
	}
	return c, own, nil
}

func marshalsItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// structFields lists the exported fields, with those of embedded structs in their place.
func structFields(t reflect.Type, path []int) (names []string, places [][]int) {
	for f := range t.Fields() {
		tag, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		place := slices.Concat(path, f.Index)
		switch {
		case tag == "-":
		case f.Anonymous && tag == "" && f.Type.Kind() == reflect.Struct:
			innerNames, innerPlaces := structFields(f.Type, place)
			names, places = append(names, innerNames...), append(places, innerPlaces...)
		case f.IsExported():
			names, places = append(names, cmp.Or(tag, strings.ToLower(f.Name))), append(places, place)
		}
	}
	return names, places
}

func reorder(places [][]int, own, names []string) [][]int {
	ordered := make([][]int, len(names))
	for i, name := range own {
		if at := find(names, name); at >= 0 {
			ordered[at] = places[i]
		}
	}
	return ordered
}

// find prefers the same spelling, and else takes "user_id" or "user-id" for "UserID".
func find(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	bare := strings.NewReplacer("_", "", "-", "")
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(bare.Replace(other), bare.Replace(name)) })
}

// Names returns the names of the tuple's fields, or nil if they are unknown.
func (c *Codec) Names() []string { return c.names }

func (c *Codec) checkCount(n int) error {
	switch {
	case c.names != nil && n != len(c.names):
		return fmt.Errorf("the tuple has %d values for the fields %q", n, c.names)
	case c.shape == single && n != 1:
		return fmt.Errorf("the tuple has %d values, and a %v takes one", n, c.of)
	case c.shape == record && n != len(c.places):
		return fmt.Errorf("the tuple has %d values, and a %v takes %d", n, c.of, len(c.places))
	}
	return nil
}

func (c *Codec) errorIn(place int, err error) error {
	if c.names == nil {
		return fmt.Errorf("value %d of the tuple: %w", place+1, err)
	}
	return fmt.Errorf("field %q: %w", c.names[place], err)
}

// Append appends v, which is of the codec's type, as a JSON array.
func (c *Codec) Append(to []byte, v any) (_ []byte, err error) {
	if l, ok := v.(lister); ok && c.shape == list {
		v = l.StormTuple()
	}
	value, count := reflect.ValueOf(v), 1
	switch c.shape {
	case list:
		count = value.Len()
	case record:
		count = len(c.places)
	case single:
	}
	if err := c.checkCount(count); err != nil {
		return nil, err
	}
	to = append(to, '[')
	for i := range count {
		if i > 0 {
			to = append(to, ',')
		}
		switch c.shape {
		case list:
			v = value.Index(i).Interface()
		case record:
			v = value.FieldByIndex(c.places[i]).Interface()
		case single:
		}
		if to, err = appendValue(to, v); err != nil {
			return nil, c.errorIn(i, err)
		}
	}
	return append(to, ']'), nil
}

// Decode reads a tuple into a pointer to the codec's type.
func (c *Codec) Decode(tuple []json.RawMessage, into any) error {
	if err := c.checkCount(len(tuple)); err != nil {
		return err
	}
	value := reflect.ValueOf(into).Elem()
	if c.shape == list {
		value.Set(reflect.MakeSlice(c.of, len(tuple), len(tuple)))
	}
	for i, text := range tuple {
		switch {
		case c.shape == list:
			into = value.Index(i).Addr().Interface()
		case c.shape == record && c.places[i] == nil:
			continue
		case c.shape == record:
			into = value.FieldByIndex(c.places[i]).Addr().Interface()
		}
		if err := decodeValue(text, into); err != nil {
			return c.errorIn(i, err)
		}
	}
	return nil
}
