package record

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/varint"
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
	in := stampedReader{varint.Reader{Rest: data[1:]}, string(data)}
	piece, o := in.text(), Origin{Name: in.text(), Position: in.Signed()}
	if partition := in.Signed(); partition > math.MaxInt32 {
		in.Fail()
	} else if partition >= 0 {
		o.Kafka, o.Partition = true, int32(partition)
	}
	at := event.Time(in.Signed())
	o.Stamp = event.Stamp{Time: at, Watermark: at - event.Time(in.Signed()), Offset: o.Position + in.Signed(), Partition: uint32(in.Signed()), Piece: uint32(in.Signed())}
	r := New(in.upTo(len(data)), o)
	for i := range r.Values {
		if t := Type(in.upTo(int(Any))); t != Null {
			r.Values[i] = Value{Type: t, Number: in.Signed(), Text: in.text()}
		}
	}
	if r.Piece = piece; in.Damaged || len(in.Rest) > 0 {
		return Record{}, errStamped
	}
	return r, nil
}

type stampedReader struct {
	varint.Reader
	all string // a copy of the bytes, which all texts share
}

func (r *stampedReader) upTo(most int) int {
	n := r.Signed()
	if n < 0 || n > int64(most) {
		r.Fail()
		return 0
	}
	return int(n)
}

func (r *stampedReader) text() string {
	size := len(r.Take(uint64(r.Signed())))
	end := len(r.all) - len(r.Rest)
	return r.all[end-size : end]
}
