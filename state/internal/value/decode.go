package value

import (
	"encoding/binary"
	"reflect"
	"slices"
	"unsafe"
)

// Decode fills a zero value. Its strings share the bytes of encoded, which must never change.
func (c *Codec) Decode(encoded []byte, value unsafe.Pointer) error {
	if rest, ok := c.root.read(encoded, value); ok && len(rest) == 0 {
		return nil
	}
	whole := reflect.NewAt(c.root.t, value)
	whole.Elem().SetZero()
	return decoder.Unmarshal(encoded, whole.Interface())
}

const noMajor = 0xff

func readHead(b []byte) (major byte, n uint64, rest []byte) {
	switch first := b[0] & 31; {
	case first < 24:
		return b[0] &^ 31, uint64(first), b[1:]
	case first == 27 && len(b) > 8:
		return b[0] &^ 31, binary.BigEndian.Uint64(b[1:]), b[9:]
	case first == 24 && len(b) > 1:
		return b[0] &^ 31, uint64(b[1]), b[2:]
	case first == 25 && len(b) > 2:
		return b[0] &^ 31, uint64(binary.BigEndian.Uint16(b[1:])), b[3:]
	case first == 26 && len(b) > 4:
		return b[0] &^ 31, uint64(binary.BigEndian.Uint32(b[1:])), b[5:]
	}
	return noMajor, 0, nil
}

func setBits(p unsafe.Pointer, size uintptr, bits uint64) {
	switch size {
	case 8:
		*(*uint64)(p) = bits
	case 4:
		*(*uint32)(p) = uint32(bits)
	case 2:
		*(*uint16)(p) = uint16(bits)
	default:
		*(*uint8)(p) = uint8(bits)
	}
}

// read reports false for bytes that are not as append writes them for this type.
func (n *node) read(b []byte, p unsafe.Pointer) (rest []byte, ok bool) {
	if len(b) == 0 {
		return nil, false
	}
	major, number, rest := readHead(b)
	switch n.kind {
	case boolean:
		*(*bool)(p) = b[0] == simpleTrue
		return rest, b[0] == simpleTrue || b[0] == simpleFalse
	case signed:
		fits := number>>(8*n.size-1) == 0
		if major == majorNegative {
			number = ^number
		}
		setBits(p, n.size, number)
		return rest, fits && major <= majorNegative
	case unsigned:
		setBits(p, n.size, number)
		return rest, major == majorUnsigned && number>>(8*n.size) == 0
	case float:
		*(*uint64)(p) = number
		return rest, b[0] == simpleFloat && major != noMajor
	case structure:
		return n.readFields(rest, p, number, major == majorMap)
	case byLibrary:
		rest, err := decoder.UnmarshalFirst(b, reflect.NewAt(n.t, p).Interface())
		return rest, err == nil
	}
	switch {
	case b[0] == simpleNull:
		return rest, true
	case n.kind == pointer:
		to := n.elem.carve(1)
		*(*unsafe.Pointer)(p) = to
		return n.elem.read(b, to)
	case number > uint64(len(rest)):
	case n.kind == list && major == majorList:
		s := (*sliceHeader)(p)
		*s, ok = sliceHeader{n.elem.carve(int(number)), int(number), int(number)}, true
		for i := uintptr(0); ok && i < uintptr(number); i++ {
			rest, ok = n.elem.read(rest, unsafe.Add(s.data, i*n.elem.size))
		}
		return rest, ok
	case major != majorBytes:
	case n.kind == text:
		if number > 0 {
			*(*string)(p) = unsafe.String(&rest[0], number)
		}
		return rest[number:], true
	case n.kind == bytes:
		*(*[]byte)(p) = slices.Clone(rest[:number])
		return rest[number:], true
	}
	return nil, false
}

func (n *node) readFields(b []byte, p unsafe.Pointer, count uint64, ok bool) ([]byte, bool) {
	for i := 0; ok && count > 0 && i < len(n.fields); i++ {
		if f := &n.fields[i]; len(b) > len(f.name) && string(b[:len(f.name)]) == f.name {
			b, ok = f.read(b[len(f.name):], unsafe.Add(p, f.offset))
			count--
		}
	}
	return b, ok && count == 0
}

const blockBytes = 4 << 10

// carve returns room for count zero values. It is never nil.
func (n *node) carve(count int) unsafe.Pointer {
	if count >= n.left { // the last of a block stays, so that next never points past it
		n.left = max(count+1, blockBytes/int(max(n.size, 1)))
		n.next = reflect.MakeSlice(reflect.SliceOf(n.t), n.left, n.left).UnsafePointer()
	}
	p := n.next
	n.next, n.left = unsafe.Add(p, uintptr(count)*n.size), n.left-count
	return p
}
