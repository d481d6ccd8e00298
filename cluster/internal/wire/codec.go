package wire

import (
	"bytes"
	"encoding"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"reflect"
	"strings"

	"github.com/gale/gale/internal/varint"
)

// Codec turns the values of one type into bytes and back.
type Codec struct {
	// Shape is equal for types whose bytes mean the same. It has no names of types, so those may change.
	Shape  string
	Append func(dst []byte, v any) ([]byte, error)
	Decode func(data []byte) (any, error)

	plainText bool
}

// maxDepth stops a value that contains itself.
const maxDepth = 1000

var errDeep = fmt.Errorf("it is nested more than %d deep, or contains itself", maxDepth)

// For returns the codec of a type, or says which part of it cannot cross. Those in own are used wherever their types occur.
//
// Integers are varints, zigzag if signed, and a float is the varint of its 64 bits,
// byte-reversed. Strings, slices and maps have their length first, plus 1 where 0
// means nil. A pointer is 0, or 1 and its target. A struct is its fields in order.
// A string, or a type that writes itself, has no length when it is the whole value.
func For(t reflect.Type, own map[reflect.Type]Codec) (Codec, error) {
	if codec, ok := whole(t, own); ok {
		return codec, nil
	}
	if t == reflect.TypeFor[string]() {
		return Codec{
			Shape:  "text",
			Append: func(dst []byte, v any) ([]byte, error) { return append(dst, v.(string)...), nil },
			Decode: func(data []byte) (any, error) { return string(data), nil },

			plainText: true,
		}, nil
	}
	c := compiler{own: own, open: map[reflect.Type]*coder{}}
	root, err := c.compile(t, t.String())
	if err != nil {
		return Codec{}, err
	}
	return Codec{
		Shape: c.shape.String(),
		Append: func(dst []byte, v any) ([]byte, error) {
			w := writer{data: dst}
			root.write(&w, reflect.ValueOf(v))
			return w.data, w.err
		},
		Decode: func(data []byte) (any, error) {
			r, v := reader{Reader: varint.Reader{Rest: data}}, reflect.New(t).Elem()
			if root.read(&r, v); len(r.Rest) > 0 {
				r.Fail()
			}
			return v.Interface(), r.err()
		},
	}, nil
}

var marshaler = reflect.TypeFor[interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}]()

// whole returns the codec of a type that is not taken apart.
func whole(t reflect.Type, own map[reflect.Type]Codec) (Codec, bool) {
	if codec, ok := own[t]; ok {
		return codec, true
	}
	if !reflect.PointerTo(t).Implements(marshaler) {
		return Codec{}, false
	}
	// Methods that come from an embedded field would leave the other fields behind.
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		if f := t.Field(i); f.Anonymous && (f.Type.Implements(marshaler) || reflect.PointerTo(f.Type).Implements(marshaler)) {
			return Codec{}, false
		}
	}
	return Codec{
		Shape: "binary",
		Append: func(dst []byte, v any) ([]byte, error) {
			m, ok := v.(encoding.BinaryMarshaler)
			if !ok {
				p := reflect.New(t)
				p.Elem().Set(reflect.ValueOf(v))
				m = p.Interface().(encoding.BinaryMarshaler)
			}
			data, err := m.MarshalBinary()
			return append(dst, data...), err
		},
		Decode: func(data []byte) (any, error) {
			p := reflect.New(t)
			err := p.Interface().(encoding.BinaryUnmarshaler).UnmarshalBinary(data)
			return p.Elem().Interface(), err
		},
	}, true
}

type writer struct {
	data  []byte
	err   error
	depth int
}

func (w *writer) uvarint(x uint64) { w.data = binary.AppendUvarint(w.data, x) }

// coder writes at least one byte for each value, so a length cannot exceed the bytes that are left.
type coder struct {
	write func(*writer, reflect.Value)
	read  func(*reader, reflect.Value)
}

type compiler struct {
	own   map[reflect.Type]Codec
	open  map[reflect.Type]*coder // the types that enclose the one being compiled
	shape strings.Builder
}

func (c *compiler) compile(t reflect.Type, path string) (*coder, error) {
	if outer := c.open[t]; outer != nil {
		c.shape.WriteString("again")
		return limited(outer), nil
	}
	result := new(coder)
	c.open[t] = result
	defer delete(c.open, t)
	var err error
	if codec, ok := whole(t, c.own); ok {
		c.shape.WriteString(codec.Shape)
		*result = nested(codec)
	} else if scalar, shape := scalarOf(t); shape != "" {
		c.shape.WriteString(shape)
		*result = scalar
	} else {
		*result, err = c.composite(t, path)
	}
	return result, err
}

func limited(c *coder) *coder {
	return &coder{
		func(w *writer, v reflect.Value) {
			if w.depth++; w.depth > maxDepth {
				w.err = errDeep
			} else if w.err == nil {
				c.write(w, v)
			}
			w.depth--
		},
		func(r *reader, v reflect.Value) {
			if r.depth++; r.depth > maxDepth {
				r.fail(errDeep)
			} else {
				c.read(r, v)
			}
			r.depth--
		},
	}
}

func nested(codec Codec) coder {
	return coder{
		func(w *writer, v reflect.Value) {
			data, err := codec.Append(nil, v.Interface())
			if w.data = appendBytes(w.data, data); w.err == nil {
				w.err = err
			}
		},
		func(r *reader, v reflect.Value) {
			if data := r.Bytes(); !r.Damaged {
				if value, err := codec.Decode(data); err != nil {
					r.fail(err)
				} else if value != nil {
					v.Set(reflect.ValueOf(value))
				}
			}
		},
	}
}

func scalarOf(t reflect.Type) (c coder, shape string) {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Bool:
		c.write = func(w *writer, v reflect.Value) { w.uvarint(oneIf(v.Bool())) }
		c.read = func(r *reader, v reflect.Value) { v.SetBool(r.Number() != 0) }
	case zero.CanInt():
		c.write = func(w *writer, v reflect.Value) { w.data = binary.AppendVarint(w.data, v.Int()) }
		c.read = func(r *reader, v reflect.Value) {
			x := r.Signed()
			if v.SetInt(x); v.OverflowInt(x) {
				r.fail(errors.New("an integer is too large for its type"))
			}
		}
	case zero.CanUint() && t.Kind() != reflect.Uintptr:
		c.write = func(w *writer, v reflect.Value) { w.uvarint(v.Uint()) }
		c.read = func(r *reader, v reflect.Value) {
			x := r.Number()
			if v.SetUint(x); v.OverflowUint(x) {
				r.fail(errors.New("an integer is too large for its type"))
			}
		}
	case zero.CanFloat():
		c.write = func(w *writer, v reflect.Value) { w.uvarint(bits.ReverseBytes64(math.Float64bits(v.Float()))) }
		c.read = func(r *reader, v reflect.Value) { v.SetFloat(math.Float64frombits(bits.ReverseBytes64(r.Number()))) }
	case t.Kind() == reflect.String:
		c.write = func(w *writer, v reflect.Value) { w.data = appendBytes(w.data, v.String()) }
		c.read = func(r *reader, v reflect.Value) { v.SetString(string(r.Bytes())) }
	case t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]():
		c.write = func(w *writer, v reflect.Value) { w.length(v); w.data = append(w.data, v.Bytes()...) }
		c.read = func(r *reader, v reflect.Value) {
			if n, some := r.length(); some {
				v.SetBytes(bytes.Clone(r.Take(uint64(n))))
			}
		}
		return c, "bytes"
	default:
		return c, ""
	}
	return c, t.Kind().String()
}

func oneIf(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

func (w *writer) length(v reflect.Value) { w.uvarint(uint64(v.Len()) + oneIf(!v.IsNil())) }

func (r *reader) length() (n int, notNil bool) {
	x := r.Number()
	if x > uint64(len(r.Rest))+1 {
		r.Fail()
		return 0, false
	}
	return int(x) - 1, x > 0
}

// reader reads one value.
type reader struct {
	varint.Reader
	cause error // of the damage, if that is not in the bytes' form
	depth int
}

func (r *reader) fail(cause error) {
	if !r.Damaged {
		r.cause = cause
	}
	r.Fail()
}

func (r *reader) err() error {
	if r.Damaged && r.cause == nil {
		return errDamaged
	}
	return r.cause
}
