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

	"github.com/gale/gale/internal/varint"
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
	for r := (varint.Reader{Rest: pack[1:]}); len(r.Rest) > 0; {
		edge := r.Number()
		value := r.Bytes()
		if r.Damaged || edge >= uint64(edges) {
			return nil, errDamaged
		}
		frames = append(frames, Frame{int(edge), value})
	}
	return frames, nil
}
