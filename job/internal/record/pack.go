package record

import (
	"encoding/binary"
	"strings"
)

// Arena packs one goroutine's values into text. That is a fraction of their size,
// and has no pointer for the garbage collector to follow while they wait. It is never stored.
type Arena struct {
	block   strings.Builder
	scratch []byte
}

const arenaSize = 16 << 10

func holdsText(t Type) bool { return t == Text || t == Decimal || t == Any }

// Pack returns the values of some lists as one text.
func (a *Arena) Pack(lists ...[]Value) string {
	packed := a.scratch[:0]
	for _, values := range lists {
		for i := range values {
			if v := &values[i]; holdsText(v.Type) {
				packed = append(binary.LittleEndian.AppendUint32(append(packed, byte(v.Type)), uint32(len(v.Text))), v.Text...)
			} else {
				packed = binary.LittleEndian.AppendUint64(append(packed, byte(v.Type)), uint64(v.Number))
			}
		}
	}
	if len(packed) > arenaSize/4 {
		return string(packed)
	}
	if cap(packed) > cap(a.scratch) {
		a.scratch = packed
	}
	if a.block.Cap()-a.block.Len() < len(packed) {
		a.block.Reset()
		a.block.Grow(arenaSize)
	}
	a.block.Write(packed)
	all := a.block.String()
	return all[len(all)-len(packed):]
}

// Unpack takes the first values from a packed text, in place of some nulls, and returns the rest.
func Unpack(nulls []Value, packed string) (rest string) {
	for i := range nulls {
		v := &nulls[i]
		if v.Type = Type(packed[0]); holdsText(v.Type) {
			end := 5 + int(uint32Of(packed[1:5]))
			v.Text, packed = packed[5:end], packed[end:]
		} else {
			v.Number, packed = int64(uint32Of(packed[1:5]))|int64(uint32Of(packed[5:9]))<<32, packed[9:]
		}
	}
	return packed
}

func uint32Of(s string) uint32 {
	return uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24
}
