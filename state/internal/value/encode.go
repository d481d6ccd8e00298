package value

import (
	"cmp"
	"encoding/binary"
	"math"
	"reflect"
	"unsafe"
)

// Append adds the CBOR of a value.
func (c *Codec) Append(b []byte, value unsafe.Pointer) ([]byte, error) {
	c.err = nil
	b = c.append(b, c.root, value)
	return b, c.err
}

func appendHead(b []byte, major byte, n uint64) []byte {
	switch {
	case n < 24:
		return append(b, major|byte(n))
	case n <= math.MaxUint8:
		return append(b, major|24, byte(n))
	case n <= math.MaxUint16:
		return append(b, major|25, byte(n>>8), byte(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(b, major|26), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(b, major|27), n)
}

// bitsAt reads a number of 1, 2, 4 or 8 bytes.
func bitsAt(p unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 8:
		return *(*uint64)(p)
	case 4:
		return uint64(*(*uint32)(p))
	case 2:
		return uint64(*(*uint16)(p))
	}
	return uint64(*(*uint8)(p))
}

func (c *Codec) append(b []byte, n *node, p unsafe.Pointer) []byte {
	switch n.kind {
	case boolean:
		if *(*bool)(p) {
			return append(b, simpleTrue)
		}
		return append(b, simpleFalse)
	case signed:
		spare := 64 - 8*n.size
		v := int64(bitsAt(p, n.size)<<spare) >> spare
		if v < 0 {
			return appendHead(b, majorNegative, uint64(^v))
		}
		return appendHead(b, majorUnsigned, uint64(v))
	case unsigned:
		return appendHead(b, majorUnsigned, bitsAt(p, n.size))
	case float:
		return binary.BigEndian.AppendUint64(append(b, simpleFloat), *(*uint64)(p))
	case text:
		s := *(*string)(p)
		return append(appendHead(b, majorBytes, uint64(len(s))), s...)
	case bytes:
		if s := *(*[]byte)(p); s != nil {
			return append(appendHead(b, majorBytes, uint64(len(s))), s...)
		}
	case list:
		if s := (*sliceHeader)(p); s.data != nil {
			b = appendHead(b, majorList, uint64(s.len))
			for i := range uintptr(s.len) {
				b = c.append(b, n.elem, unsafe.Add(s.data, i*n.elem.size))
			}
			return b
		}
	case pointer:
		if to := *(*unsafe.Pointer)(p); to != nil {
			return c.append(b, n.elem, to)
		}
	case structure:
		head := len(b)
		b = append(b, majorMap)
		for i := range n.fields {
			f := &n.fields[i]
			if at := unsafe.Add(p, f.offset); !f.omitEmpty || !f.isOmitted(at) {
				b = c.append(append(b, f.name...), f.node, at)
				b[head]++
			}
		}
		return b
	case byLibrary:
		encoded, err := encoder.Marshal(reflect.NewAt(n.t, p).Interface())
		c.err = cmp.Or(c.err, err)
		return append(b, encoded...)
	}
	return append(b, simpleNull)
}

func (n *node) isOmitted(p unsafe.Pointer) bool {
	switch n.kind {
	case boolean, signed, unsigned, float:
		return bitsAt(p, n.size) == 0
	case text:
		return len(*(*string)(p)) == 0
	case bytes, list:
		return (*sliceHeader)(p).len == 0
	case pointer:
		return *(*unsafe.Pointer)(p) == nil
	}
	return n.t.Kind() == reflect.Map && reflect.NewAt(n.t, p).Elem().Len() == 0
}
