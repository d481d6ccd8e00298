package keyed

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"

	"github.com/gale/gale/job/internal/record"
)

// Held is a record that a stateful bolt may store.
type Held struct {
	Packed string `cbor:"p"`
}

// Packer packs the records of one schema: their origin, and their values in the order of the fields' names.
type Packer struct {
	Fields []record.Field
	slots  []int // of the fields
	width  int
}

// NewPacker returns the packer of a schema.
func NewPacker(s record.Schema) *Packer {
	p := &Packer{Fields: slices.SortedFunc(slices.Values(s.Fields), func(a, b record.Field) int { return strings.Compare(a.Name, b.Name) }), width: s.Width}
	for _, f := range p.Fields {
		p.slots = append(p.slots, f.Slot)
	}
	return p
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

func (p *Packer) appendPacked(b []byte, r record.Record) []byte {
	o, partition := &r.Origin, int64(-1)
	if o.Kafka {
		partition = int64(o.Partition)
	}
	b = appendText(b, o.Name)
	b = binary.AppendVarint(binary.AppendVarint(b, o.Position), partition)
	for i := range p.Fields {
		v := r.Get(p.Fields[i].Slot)
		b = appendText(binary.AppendVarint(append(b, byte(v.Type)), v.Number), v.Text)
	}
	return b
}

// room is where a task makes records and packs them. Tasks share their functions, so they take it from a pool.
type room struct {
	slab    record.Slab
	packed  strings.Builder
	scratch []byte
}

var rooms = sync.Pool{New: func() any { return new(room) }}

const packedBlock = 32 << 10

func (p *Packer) pack(r record.Record) Held {
	in := rooms.Get().(*room)
	in.scratch = p.appendPacked(in.scratch[:0], r)
	if in.packed.Cap()-in.packed.Len() < len(in.scratch) {
		in.packed.Reset()
		in.packed.Grow(max(packedBlock, len(in.scratch)))
	}
	start := in.packed.Len()
	in.packed.Write(in.scratch)
	h := Held{in.packed.String()[start:]}
	rooms.Put(in)
	return h
}

func newRecord(width int, origin record.Origin) record.Record {
	in := rooms.Get().(*room)
	r := in.slab.New(width, origin)
	rooms.Put(in)
	return r
}

// Unpack returns the record.
func (p *Packer) Unpack(h Held) record.Record {
	r := newRecord(p.width, record.Origin{})
	unpack(h, &r, p.slots)
	return r
}

// noSlot is that of a value that is not wanted.
const noSlot = record.PieceSlot - 1

// unpack gives r the origin of h, and each of its values in a slot.
func unpack(h Held, r *record.Record, slots []int) {
	from, o := unpacker(h.Packed), &r.Origin
	o.Name, o.Position = from.text(), from.number()
	partition := from.number()
	o.Kafka, o.Partition = partition >= 0, int32(max(partition, 0))
	for _, slot := range slots {
		t := record.Type(from[0])
		from = from[1:]
		if v := (record.Value{Type: t, Number: from.number(), Text: from.text()}); slot == record.PieceSlot {
			r.Piece = v.Text
		} else if slot != noSlot {
			r.Values[slot] = v
		}
	}
}

// unpacker is what is left of a packed record.
type unpacker string

func (u *unpacker) number() int64 {
	var n uint64
	for i := 0; ; i++ {
		b := (*u)[i]
		if n |= uint64(b&0x7f) << (7 * i); b < 0x80 {
			*u = (*u)[i+1:]
			return int64(n>>1) ^ -int64(n&1)
		}
	}
}

func (u *unpacker) text() (s string) {
	size := u.number()
	s, *u = string((*u)[:size]), (*u)[size:]
	return s
}
