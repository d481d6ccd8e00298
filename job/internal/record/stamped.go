package record

import (
	"encoding/binary"
	"errors"

	"github.com/gale/gale/event"
)

const stampedVersion = 1

var errStamped = errors.New("the record is damaged, or a newer gale wrote it")

// AppendStamped encodes a record with its stamp, as it crosses in a job that keeps state: the version,
// then signed varints, with each text after its length. A null value is its type alone.
func AppendStamped(b []byte, r Record) ([]byte, error) {
	o := &r.Origin
	partition := int64(-1)
	if o.Kafka {
		partition = int64(o.Partition)
	}
	b = appendText(appendText(append(b, stampedVersion), r.Piece), o.Name)
	for _, n := range [...]int64{
		o.Position, partition, int64(o.Stamp.Time), int64(o.Stamp.Time - o.Stamp.Watermark), o.Stamp.Offset - o.Position,
		int64(o.Stamp.Partition), int64(o.Stamp.Piece), int64(len(r.Values)),
	} {
		b = binary.AppendVarint(b, n)
	}
	for i := range r.Values {
		v := &r.Values[i]
		if b = binary.AppendVarint(b, int64(v.Type)); v.Type != Null {
			b = appendText(binary.AppendVarint(b, v.Number), v.Text)
		}
	}
	return b, nil
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

// DecodeStamped undoes [AppendStamped].
func DecodeStamped(data []byte) (Record, error) {
	if len(data) == 0 || data[0] != stampedVersion {
		return Record{}, errStamped
	}
	in := stampedReader{data: data, all: string(data), at: 1}
	piece, o := in.text(), Origin{Name: in.text(), Position: in.number()}
	if partition := in.number(); partition >= 0 {
		o.Kafka, o.Partition = true, int32(partition)
	}
	at := event.Time(in.number())
	o.Stamp = event.Stamp{Time: at, Watermark: at - event.Time(in.number()), Offset: o.Position + in.number(), Partition: uint32(in.number()), Piece: uint32(in.number())}
	r := New(in.upTo(len(data)), o)
	for i := range r.Values {
		if t := Type(in.upTo(int(Any))); t != Null {
			r.Values[i] = Value{Type: t, Number: in.number(), Text: in.text()}
		}
	}
	if r.Piece = piece; in.damaged || in.at != len(data) {
		return Record{}, errStamped
	}
	return r, nil
}

// stampedReader gives zeros for what is damaged.
type stampedReader struct {
	data    []byte
	all     string // the same, which all texts share
	at      int
	damaged bool
}

func (r *stampedReader) number() int64 {
	n, size := binary.Varint(r.data[r.at:])
	r.at, r.damaged = r.at+max(size, 0), r.damaged || size <= 0
	return n
}

func (r *stampedReader) upTo(most int) int {
	n := r.number()
	if n < 0 || n > int64(most) {
		r.damaged, n = true, 0
	}
	return int(n)
}

func (r *stampedReader) text() string {
	size := r.upTo(len(r.data))
	if size > len(r.data)-r.at {
		r.damaged, size = true, 0
	}
	r.at += size
	return r.all[r.at-size : r.at]
}
