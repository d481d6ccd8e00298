package state

import (
	"cmp"
	stdencoding "encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
)

var collectionType = reflect.TypeFor[collection]()

// layout is what is stored of a type.
type layout struct {
	kinds       map[string]string // by the path of each part, such as ".Pages[].Title"
	collections []collectionField
	nilable     bool // a slice or map in it can be empty without being nil
}

type collectionField struct {
	name   string
	item   reflect.Type
	offset uintptr // in the value
}

// nowhere is the offset of a part that is behind a pointer, or in a list or a map.
const nowhere = ^uintptr(0)

// layoutOf refuses a type whose values would not come back from the store as they were.
func layoutOf(t reflect.Type) (*layout, error) {
	l := &layout{kinds: map[string]string{}}
	return l, l.walk(t, "", 0, map[reflect.Type]string{})
}

// isCollection is false for a struct that only embeds one.
func isCollection(t reflect.Type) bool {
	return t.PkgPath() == collectionType.PkgPath() && reflect.PointerTo(t).Implements(collectionType)
}

// hasCollection reports whether a value of a type can hold one.
func hasCollection(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	switch seen[t] = true; t.Kind() {
	case reflect.Struct:
		return isCollection(t) || slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return hasCollection(f.Type, seen) })
	case reflect.Array, reflect.Slice, reflect.Pointer, reflect.Map:
		return hasCollection(t.Elem(), seen)
	}
	return false
}

func encodesItself(t reflect.Type) bool {
	switch reflect.New(t).Interface().(type) {
	case collection:
		return false
	case *time.Time, interface {
		cbor.Marshaler
		cbor.Unmarshaler
	}, interface {
		stdencoding.BinaryMarshaler
		stdencoding.BinaryUnmarshaler
	}:
		return true
	}
	return false
}

// borrowsEncoding reports whether a struct may have its methods from a field, which would store that field alone.
func borrowsEncoding(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Anonymous && encodesItself(f.Type) })
}

// walk describes t. offset is its place in the value, or nowhere.
func (l *layout) walk(t reflect.Type, path string, offset uintptr, within map[reflect.Type]string) error {
	if outer, again := within[t]; again {
		l.kinds[path] = "as value" + outer
		return nil
	}
	within[t] = path
	defer delete(within, t)
	l.kinds[path] = t.Kind().String()
	l.nilable = l.nilable || offset != nowhere && (t.Kind() == reflect.Slice || t.Kind() == reflect.Map)
	switch kind := t.Kind(); {
	case isCollection(t):
		if offset == nowhere {
			return fmt.Errorf("value%s is a %v inside a list, map or pointer; make it a field of the key's value, or a plain slice or map", path, t)
		}
		l.kinds[path], _, _ = strings.Cut(t.Name(), "[")
		item := reflect.New(t).Interface().(collection).itemType()
		l.collections = append(l.collections, collectionField{path, item, offset})
		return l.walk(item, path+"[]", nowhere, within)
	case encodesItself(t) && !borrowsEncoding(t):
		l.kinds[path] = "encoded by its own methods"
		if t.PkgPath() != "main" {
			l.kinds[path], _, _ = strings.Cut(t.String(), "[")
		}
	case kind == reflect.Struct:
		return l.walkFields(t, path, offset, within)
	case kind == reflect.Map:
		return cmp.Or(l.walk(t.Key(), path+"[key]", nowhere, within), l.walk(t.Elem(), path+"[]", nowhere, within))
	case kind == reflect.Array:
		l.kinds[path] = fmt.Sprint("array of ", t.Len())
		return l.walk(t.Elem(), path+"[]", nowhere, within)
	case kind == reflect.Slice || kind == reflect.Pointer:
		return l.walk(t.Elem(), path+"[]", nowhere, within)
	case kind == reflect.Uintptr || kind > reflect.Float64 && kind != reflect.String:
		return fmt.Errorf("value%s is a %v, which cannot be stored; use a concrete type", path, t)
	}
	return nil
}

func (l *layout) walkFields(t reflect.Type, path string, offset uintptr, within map[reflect.Type]string) error {
	for i := range t.NumField() {
		f := t.Field(i)
		tag := cmp.Or(f.Tag.Get("cbor"), f.Tag.Get("json"))
		name, _, _ := strings.Cut(tag, ",")
		inner := offset
		if offset != nowhere {
			inner += f.Offset
		}
		var err error
		switch {
		case f.Tag.Get("cbor") == "-":
		case f.Anonymous && (isCollection(f.Type) || encodesItself(f.Type)):
			err = fmt.Errorf("value%s embeds %v; give the field a name", path, f.Type)
		case f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct:
			err = l.walkFields(f.Type, path, inner, within)
		case !f.IsExported() || tag == "-":
			err = fmt.Errorf("value%s.%s would not be stored; export it and give it a name, or tag it `cbor:\"-\"`", path, f.Name)
		default:
			err = l.walk(f.Type, path+"."+cmp.Or(name, f.Name), inner, within)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
