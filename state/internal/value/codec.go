// Package value turns a key's value into CBOR and back. It works a type out once,
// and then reads and writes its common parts in place. All else, and any bytes that
// are not as it would have written them, it leaves to the CBOR library.
package value

import (
	"encoding"
	"math"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/fxamacker/cbor/v2"
)

var (
	// Strings are stored as bytes, since Go's need not be UTF-8.
	encoder, _ = cbor.EncOptions{String: cbor.StringToByteString, Time: cbor.TimeRFC3339Nano, NaNConvert: cbor.NaNConvertNone}.EncMode()
	decoder, _ = cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed, ByteStringToTime: cbor.ByteStringToTimeAllowed,
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		MaxNestedLevels:   math.MaxUint16, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
	}.DecMode()
)

// Codec is for one type, and one goroutine at a time. Its methods take a pointer to that type.
type Codec struct {
	root  *node
	parts []part
	err   error // of the call in hand
}

// New returns the codec of a type. It passes over the parts whose types are stored apart.
func New(t reflect.Type, isApart func(reflect.Type) bool) *Codec {
	c := compiler{isApart, map[reflect.Type]*node{}}
	return &Codec{root: c.compile(t), parts: c.appendParts(nil, t, 0)}
}

// Zero returns a new zero value.
func (c *Codec) Zero() unsafe.Pointer { return c.root.carve(1) }

type kind uint8

const (
	byLibrary kind = iota
	boolean
	signed
	unsigned
	float
	text
	bytes
	list
	pointer
	structure
	nothing
)

// node says how to store one type.
type node struct {
	kind   kind
	size   uintptr
	t      reflect.Type
	elem   *node
	fields []field

	// Values of the type are carved from a block, which has left more from next on.
	next unsafe.Pointer
	left int
}

type field struct {
	*node
	name      string // as CBOR
	offset    uintptr
	omitEmpty bool
}

type compiler struct {
	isApart func(reflect.Type) bool
	known   map[reflect.Type]*node
}

func (c compiler) compile(t reflect.Type) *node {
	if n := c.known[t]; n != nil {
		return n
	}
	n := &node{size: t.Size(), t: t}
	c.known[t] = n
	if c.isApart(t) {
		n.kind = nothing
		return n
	}
	switch reflect.New(t).Interface().(type) {
	case cbor.Marshaler, cbor.Unmarshaler, encoding.BinaryMarshaler, encoding.BinaryUnmarshaler:
		return n
	}
	switch k := t.Kind(); {
	case k == reflect.Bool:
		n.kind = boolean
	case k >= reflect.Int && k <= reflect.Int64:
		n.kind = signed
	case k >= reflect.Uint && k <= reflect.Uint64:
		n.kind = unsigned
	case k == reflect.Float64:
		n.kind = float
	case k == reflect.String:
		n.kind = text
	case k == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		n.kind = bytes
	case k == reflect.Slice:
		n.kind, n.elem = list, c.compile(t.Elem())
	case k == reflect.Pointer:
		n.kind, n.elem = pointer, c.compile(t.Elem())
	case k == reflect.Struct && c.addFields(n, t, 0):
		n.kind = structure
	}
	return n
}

// maxFields is the most whose number fits in the first byte of a CBOR map.
const maxFields = 23

// addFields reports false for a struct that needs the library's finer rules.
func (c compiler) addFields(n *node, t reflect.Type, offset uintptr) bool {
	for i := range t.NumField() {
		f := t.Field(i)
		tag := f.Tag.Get("cbor")
		if tag == "" {
			tag = f.Tag.Get("json")
		}
		name, option, _ := strings.Cut(tag, ",")
		switch {
		case tag == "-" || c.isApart(f.Type):
			continue
		case option != "" && option != "omitempty":
			return false
		case f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct:
			if !c.addFields(n, f.Type, offset+f.Offset) {
				return false
			}
			continue
		case f.Anonymous || !f.IsExported():
			return false
		case name == "":
			name = f.Name
		}
		name = string(append(appendHead(nil, majorText, uint64(len(name))), name...))
		if len(n.fields) == maxFields || slices.ContainsFunc(n.fields, func(other field) bool { return other.name == name }) {
			return false
		}
		n.fields = append(n.fields, field{c.compile(f.Type), name, offset + f.Offset, option != ""})
	}
	return true
}

// sliceHeader is a slice of any type.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// The major types and simple values of CBOR.
const (
	majorUnsigned = iota << 5
	majorNegative
	majorBytes
	majorText
	majorList
	majorMap

	simpleFalse, simpleTrue, simpleNull, simpleFloat = 0xf4, 0xf5, 0xf6, 0xfb
)
