package varint

import (
	"encoding/binary"
	"testing"
)

func FuzzReader(f *testing.F) {
	f.Add(uint64(300), int64(-5), []byte("text"), uint8(0))
	f.Add(uint64(1<<63), int64(-1<<63), []byte{}, uint8(9))
	f.Add(uint64(0), int64(0), []byte("text"), uint8(10))
	f.Fuzz(func(t *testing.T, number uint64, signed int64, text []byte, cut uint8) {
		b := binary.AppendVarint(binary.AppendUvarint(nil, number), signed)
		b = binary.LittleEndian.AppendUint64(append(binary.AppendUvarint(b, uint64(len(text))), text...), number)
		r := Reader{Rest: b[:max(len(b)-int(cut), 0)]}
		gotNumber, gotSigned, gotText, gotFixed := r.Number(), r.Signed(), r.Bytes(), r.Fixed()
		if r.Damaged != (cut > 0) || len(r.Rest) > 0 {
			t.Fatalf("less %d bytes, it is left as %+v", cut, r)
		}
		if cut == 0 && (gotNumber != number || gotSigned != signed || string(gotText) != string(text) || gotFixed != number) {
			t.Errorf("got %d, %d, %q and %d", gotNumber, gotSigned, gotText, gotFixed)
		}
	})
}
