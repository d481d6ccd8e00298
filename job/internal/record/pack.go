package record

import (
	"encoding/binary"
	"unsafe"

	"github.com/gale/gale/internal/swar"
)

// Arena packs one goroutine's values into text. That is a fraction of their size,
// and has no pointer for the garbage collector to follow while they wait. It is never stored.
type Arena struct {
	block []byte
	used  int // bytes that texts refer to, and which never change again
}

const arenaSize = 16 << 10

func holdsText(t Type) bool { return t == Text || t == Decimal || t == Any }

// Pack returns the values of two lists as one text.
func (a *Arena) Pack(first, second []Value) string {
	size := packedSize(first) + packedSize(second)
	if size == 0 {
		return ""
	}
	if a.used+size > len(a.block) {
		a.block, a.used = make([]byte, max(size, arenaSize)), 0
	}
	packed := a.block[a.used : a.used+size]
	a.used += size
	pack(pack(packed, first), second)
	return unsafe.String(&packed[0], size)
}

// A value is packed as its type, its Number or else the length of its Text, and that.
const headSize = 9

func packedSize(values []Value) (size int) {
	for i := range values {
		size += headSize + len(values[i].Text)
	}
	return size
}

func pack(room []byte, values []Value) (rest []byte) {
	for i := range values {
		v, head := &values[i], room[:headSize]
		if head[0], room = byte(v.Type), room[headSize:]; holdsText(v.Type) {
			binary.LittleEndian.PutUint64(head[1:], uint64(len(v.Text)))
			room = room[copy(room, v.Text):]
		} else {
			binary.LittleEndian.PutUint64(head[1:], uint64(v.Number))
		}
	}
	return room
}

// Unpack takes the first values from a packed text, in place of some nulls, and returns the rest.
func Unpack(nulls []Value, packed string) (rest string) {
	for i := range nulls {
		v, head := &nulls[i], packed[:headSize]
		n := int64(swar.Word(head[1:]))
		if v.Type, packed = Type(head[0]), packed[headSize:]; holdsText(v.Type) {
			v.Text, packed = packed[:n], packed[n:]
		} else {
			v.Number = n
		}
	}
	return packed
}
