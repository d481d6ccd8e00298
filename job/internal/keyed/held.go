package keyed

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/gale/gale/job/internal/record"
)

// Held is a record inside a stateful bolt. One that may be stored is packed.
type Held struct {
	Record record.Record `cbor:"-"`
	Packed []byte        `cbor:"p"`
}

// Packer packs the records of one schema: their origin, and their values in the order of the fields' names.
type Packer struct {
	Fields []record.Field
	width  int
}

// NewPacker returns the packer of a schema.
func NewPacker(s record.Schema) *Packer {
	return &Packer{slices.SortedFunc(slices.Values(s.Fields), func(a, b record.Field) int { return strings.Compare(a.Name, b.Name) }), s.Width}
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

func (p *Packer) pack(r record.Record) Held {
	o, partition := &r.Origin, int64(-1)
	if o.Kafka {
		partition = int64(o.Partition)
	}
	b := appendText(make([]byte, 0, len(o.Name)+16*len(p.Fields)+8), o.Name)
	b = binary.AppendVarint(binary.AppendVarint(b, o.Position), partition)
	for i := range p.Fields {
		v := r.Get(p.Fields[i].Slot)
		b = appendText(binary.AppendVarint(append(b, byte(v.Type)), v.Number), v.Text)
	}
	return Held{Packed: b}
}

// Unpack returns the record.
func (p *Packer) Unpack(h Held) record.Record {
	if h.Packed == nil {
		return h.Record
	}
	all, at := string(h.Packed), 0
	number := func() int64 {
		n, size := binary.Varint(h.Packed[at:])
		at += size
		return n
	}
	text := func() string {
		size := int(number())
		at += size
		return all[at-size : at]
	}
	r := record.New(p.width, record.Origin{Name: text(), Position: number()})
	if partition := number(); partition >= 0 {
		r.Origin.Kafka, r.Origin.Partition = true, int32(partition)
	}
	for i := range p.Fields {
		t := record.Type(all[at])
		at++
		if v := (record.Value{Type: t, Number: number(), Text: text()}); p.Fields[i].Slot == record.PieceSlot {
			r.Piece = v.Text
		} else {
			r.Values[p.Fields[i].Slot] = v
		}
	}
	return r
}
