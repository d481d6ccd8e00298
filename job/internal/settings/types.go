// Package settings reads YAML into structs, and describes the same structs as a
// JSON Schema, so that the two cannot differ.
//
// A field's tag `job:"name,flags"` names it. The flags are:
//
//	required  it must be given
//	short     a scalar or a list in place of the whole struct is this field
//	oneof     exactly one of the fields with this flag is given
//	blank     though required, it may be empty
//	inline    its fields count as the outer struct's, as an embedded one's do
//	names     a list of pairs may be given as just the names
//	pattern   it is a regular expression, which YAML's comments and escapes easily change
//	separator it is a few characters, of which a tab may be written \t or tab
//
// The tags doc, enum and range describe and limit it. A pointer is nil unless it is given.
package settings

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

type (
	// Path is a file's name. One that is relative in the job file starts from that file's folder.
	Path string
	// Address is a URL, a list of libpq's keywords, or else a Path. It may hold a password.
	Address string
	// Expression is code, into which no variable is put.
	Expression string
	// Size is a number of bytes, such as 16MiB.
	Size int64
	// Raw is a scalar taken as it is written.
	Raw string
)

// Pair is an entry of a mapping whose order counts. A slice of any struct with
// the flag "pair" on its first field is read as one.
type Pair[T any] struct {
	Name  string `job:",pair"`
	Value T
}

var (
	pathType       = reflect.TypeFor[Path]()
	addressType    = reflect.TypeFor[Address]()
	expressionType = reflect.TypeFor[Expression]()
	sizeType       = reflect.TypeFor[Size]()
	rawType        = reflect.TypeFor[Raw]()
	durationType   = reflect.TypeFor[time.Duration]()
)

type field struct {
	name  string
	index []int
	typ   reflect.Type
	tag   reflect.StructTag
}

func (f field) is(flag string) bool { return strings.Contains(f.tag.Get("job")+",", ","+flag+",") }

func (f field) enum() []string { return strings.Fields(f.tag.Get("enum")) }

// limits returns the two ends of the tag range:"1 1024".
func (f field) limits() (least, most int64, ok bool) {
	low, high, ok := strings.Cut(f.tag.Get("range"), " ")
	least, _ = strconv.ParseInt(low, 10, 64)
	most, _ = strconv.ParseInt(high, 10, 64)
	return least, most, ok
}

func fieldsOf(t reflect.Type) (fields []field) {
	for _, f := range reflect.VisibleFields(t) {
		if (field{tag: f.Tag}).is("inline") {
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				fields = append(fields, inner)
			}
		} else if name, _, _ := strings.Cut(f.Tag.Get("job"), ","); f.IsExported() && !f.Anonymous && name != "-" {
			fields = append(fields, field{cmp.Or(name, strings.ToLower(f.Name)), f.Index, f.Type, f.Tag})
		}
	}
	return fields
}

// Names lists the settings of a struct.
func Names[S any]() (names []string) {
	for _, f := range fieldsOf(reflect.TypeFor[S]()) {
		names = append(names, f.name)
	}
	return names
}

func isPairs(t reflect.Type) bool {
	e := t.Elem()
	return e.Kind() == reflect.Struct && e.NumField() == 2 && field{tag: e.Field(0).Tag}.is("pair")
}
