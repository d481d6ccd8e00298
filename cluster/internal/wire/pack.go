// Package wire is the form in which tuples cross between workers.
//
// A Kafka record's value is a pack: the version byte, 1, and then one frame for
// each tuple. A frame is the number of the edge and the length of the value, both
// as unsigned varints, and then the value as its [Codec] wrote it.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Version is the first byte of each pack.
const Version = 1

// Frame is one tuple of a pack.
type Frame struct {
	Edge  int
	Value []byte
}

// Append adds a frame to a pack, which it starts if that is empty.
func Append(pack []byte, f Frame) []byte {
	if len(pack) == 0 {
		pack = append(pack, Version)
	}
	pack = binary.AppendUvarint(pack, uint64(f.Edge))
	return appendBytes(pack, f.Value)
}

func appendBytes[S string | []byte](dst []byte, s S) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

var errDamaged = errors.New("it is damaged, or gale did not write it")

// Split appends the frames of a pack that has so many edges. They share the pack's memory.
func Split(frames []Frame, pack []byte, edges int) ([]Frame, error) {
	if len(pack) < 2 || pack[0] == 0 {
		return nil, errDamaged
	}
	if pack[0] > Version {
		return nil, fmt.Errorf("it has format version %d, and this gale reads up to %d; upgrade gale, unless something else wrote it", pack[0], Version)
	}
	for r := (reader{rest: pack[1:]}); len(r.rest) > 0; {
		edge := r.uvarint()
		value := r.take(r.uvarint())
		if r.err != nil || edge >= uint64(edges) {
			return nil, errDamaged
		}
		frames = append(frames, Frame{int(edge), value})
	}
	return frames, nil
}

// reader gives zeros after its first error.
type reader struct {
	rest  []byte
	err   error
	depth int
}

func (r *reader) fail(err error) {
	if r.rest = nil; r.err == nil {
		r.err = err
	}
}

func (r *reader) uvarint() uint64 {
	x, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.fail(errDamaged)
		return 0
	}
	r.rest = r.rest[n:]
	return x
}

func (r *reader) varint() int64 {
	x := r.uvarint()
	return int64(x>>1) ^ -int64(x&1)
}

func (r *reader) take(n uint64) (taken []byte) {
	if n > uint64(len(r.rest)) {
		r.fail(errDamaged)
		return nil
	}
	taken, r.rest = r.rest[:n:n], r.rest[n:]
	return taken
}
