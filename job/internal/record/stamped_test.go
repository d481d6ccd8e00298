package record

import (
	"reflect"
	"testing"

	"github.com/gale/gale/event"
)

// The bytes are the fixture of version 1.
const stampedClick = "\x01\x02w\x0cclicks\x0e\x04\xd0\x0f\xc8\x01\x03\x06\x08\x06\x02\x00\x04v\xff\x00\x04\x53\x00"

func TestStampedRecordsKeepTheirForm(t *testing.T) {
	r := New(3, Origin{Name: "clicks", Position: 7, Partition: 2, Kafka: true, Stamp: event.Stamp{Time: 1000, Watermark: 900, Offset: 5, Partition: 3, Piece: 4}})
	r.Piece, r.Values[0], r.Values[2] = "w", OfText("v\xff"), OfInt(-42)
	if encoded, _ := AppendStamped(nil, r); string(encoded) != stampedClick {
		t.Errorf("it is written as %q", encoded)
	}
	if decoded, err := DecodeStamped([]byte(stampedClick)); err != nil || !reflect.DeepEqual(decoded, r) {
		t.Errorf("it is read as %+v, %v", decoded.Row, err)
	}
	for size := range len(stampedClick) {
		if _, err := DecodeStamped([]byte(stampedClick[:size])); err == nil {
			t.Errorf("its first %d bytes pass for a record", size)
		}
	}
}

func FuzzDecodeStamped(f *testing.F) {
	f.Add([]byte(stampedClick))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := DecodeStamped(data)
		if err != nil {
			return
		}
		encoded, _ := AppendStamped(nil, r)
		if again, err := DecodeStamped(encoded); err != nil || !reflect.DeepEqual(again, r) {
			t.Errorf("%+v comes back as %+v, %v", r.Row, again.Row, err)
		}
	})
}
