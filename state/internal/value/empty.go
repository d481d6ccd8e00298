package value

import (
	"reflect"
	"unsafe"
)

// part is a place in a value that is zero if the value is empty.
type part struct {
	offset, size uintptr
	t            reflect.Type // if it is no plain number
}

func (c compiler) appendParts(parts []part, t reflect.Type, offset uintptr) []part {
	const word = unsafe.Sizeof(uintptr(0))
	switch k := t.Kind(); {
	case c.isApart(t):
		return parts
	case k == reflect.Struct:
		for i := range t.NumField() {
			parts = c.appendParts(parts, t.Field(i).Type, offset+t.Field(i).Offset)
		}
		return parts
	case k == reflect.String || k == reflect.Slice:
		return append(parts, part{offset + word, word, nil}) // the length
	case k <= reflect.Float64 || k == reflect.Pointer:
		return append(parts, part{offset, t.Size(), nil})
	}
	return append(parts, part{offset, 0, t})
}

// IsEmpty reports whether a value holds nothing but zeros, and lists and maps with no item.
func (c *Codec) IsEmpty(value unsafe.Pointer) bool {
	for i := range c.parts {
		p := &c.parts[i]
		if at := unsafe.Add(value, p.offset); p.t == nil {
			if bitsAt(at, p.size) != 0 {
				return false
			}
		} else if v := reflect.NewAt(p.t, at).Elem(); !v.IsZero() && (v.Kind() != reflect.Map || v.Len() > 0) {
			return false
		}
	}
	return true
}
