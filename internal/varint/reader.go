// Package varint reads the formats that are made of varints and of bytes after their length.
package varint

import "encoding/binary"

// Reader takes stored bytes apart. Once they have proved damaged it returns zeros.
type Reader struct {
	Rest    []byte
	Damaged bool
}

// Number reads an unsigned varint.
func (r *Reader) Number() uint64 {
	if len(r.Rest) > 0 && r.Rest[0] < 0x80 {
		n := r.Rest[0]
		r.Rest = r.Rest[1:]
		return uint64(n)
	}
	n, size := binary.Uvarint(r.Rest)
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.Rest = r.Rest[size:]
	return n
}

// Signed reads a signed varint.
func (r *Reader) Signed() int64 {
	n := r.Number()
	return int64(n>>1) ^ -int64(n&1)
}

// Count reads the number of some things that take a byte or more each.
func (r *Reader) Count() int {
	n := r.Number()
	if n > uint64(len(r.Rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Take returns the next n bytes.
func (r *Reader) Take(n uint64) (b []byte) {
	if n > uint64(len(r.Rest)) {
		r.Fail()
		return nil
	}
	b, r.Rest = r.Rest[:n:n], r.Rest[n:]
	return b
}

// Bytes reads a length, and returns that many bytes.
func (r *Reader) Bytes() []byte { return r.Take(r.Number()) }

// Fixed reads a number of 8 bytes, the lowest first.
func (r *Reader) Fixed() uint64 {
	if b := r.Take(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// Fail marks the bytes as damaged.
func (r *Reader) Fail() { r.Rest, r.Damaged = nil, true }
