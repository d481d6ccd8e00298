package record

import (
	_ "embed"
	"reflect"
	"testing"

	"github.com/gale/gale/event"
)

//go:embed testdata/stamped-v1.bin
var stampedClick string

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
	f.Add([]byte("\x01\x00\x00\x00\x80\x80\x80\x80\x10\x00\x00\x00\x00\x00\x00")) // partition 1<<31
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
