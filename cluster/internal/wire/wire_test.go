package wire

import (
	"encoding/hex"
	"math"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"pgregory.net/rapid"
)

type inner struct{ Small int8 }

type sample struct {
	inner
	Big    int64
	Count  uint64
	Ratio  float64
	Narrow float32
	Flag   bool
	Text   string
	Bytes  []byte
	List   []string
	Pair   [2]uint16
	Table  map[string]int32
	Next   *sample
	Set    []struct{}
}

var samples = []any{
	"a\x00\xffé",
	sample{inner{-1}, math.MinInt64, math.MaxUint64, 0.1, 1.5, true, "t", []byte{0, 255}, []string{"", "x"}, [2]uint16{1, 2}, map[string]int32{"k": 7}, &sample{Bytes: []byte{}}, make([]struct{}, 2)},
	int64(1<<53 + 1),
	[]byte(nil),
	time.Date(2026, 1, 31, 9, 5, 0, 1, time.UTC),
}

func codecFor(t testing.TB, v any) Codec {
	t.Helper()
	codec, err := For(reflect.TypeOf(v), nil)
	if err != nil {
		t.Fatal(err)
	}
	return codec
}

func packOfSamples(t testing.TB) (pack []byte) {
	for edge, v := range samples {
		value, err := codecFor(t, v).Append(nil, v)
		if err != nil {
			t.Fatal(err)
		}
		pack = Append(pack, Frame{edge, value})
	}
	return pack
}

func TestVersion1StaysAsItIs(t *testing.T) {
	got := hex.EncodeToString(packOfSamples(t)) + "\n"
	for _, v := range samples {
		got += codecFor(t, v).Shape + "\n" // shapes go into the names of topics
	}
	want, err := os.ReadFile("testdata/pack-v1.txt")
	if err != nil || got != strings.ReplaceAll(string(want), "\r", "") {
		t.Fatalf("got\n%s\nwant\n%s%v", got, want, err)
	}
	frames, err := Split(nil, packOfSamples(t), len(samples))
	if err != nil || len(frames) != len(samples) {
		t.Fatal(frames, err)
	}
	for _, f := range frames {
		if v, err := codecFor(t, samples[f.Edge]).Decode(f.Value); err != nil || !reflect.DeepEqual(v, samples[f.Edge]) {
			t.Errorf("got %#v, %v, want %#v", v, err, samples[f.Edge])
		}
	}
}

func roundTrip(t *testing.T, v any) any {
	codec := codecFor(t, v)
	data, err := codec.Append(nil, v)
	if err == nil {
		v, err = codec.Decode(data)
	}
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestValuesSurvive(t *testing.T) {
	type flat struct {
		A int64
		B []byte
		C map[uint8][]string
		D *[3]float32
	}
	rapid.Check(t, func(r *rapid.T) {
		if v := rapid.Make[flat]().Draw(r, "v"); !reflect.DeepEqual(roundTrip(t, v), v) {
			r.Fatalf("got %#v", roundTrip(t, v))
		}
	})
	type stamped struct {
		time.Time // its methods must not stand for the whole
		Amount    decimal.Decimal
		From      *netip.Addr
	}
	v := stamped{time.Unix(5, 6).UTC(), decimal.RequireFromString("2.50"), new(netip.MustParseAddr("::1"))}
	if got := roundTrip(t, v).(stamped); !reflect.DeepEqual(got, v) {
		t.Errorf("got %#v, want %#v", got, v)
	}
}

func TestTypesThatCannotCross(t *testing.T) {
	type private struct{ A, b int }
	type nested struct{ List []map[string]any }
	for v, want := range map[any]string{
		private{1, 2}:          "wire.private.b is not exported",
		&nested{}:              "*wire.nested.List[i][k] is an interface",
		struct{ C chan int }{}: ".C is a chan",
		uintptr(0):             "is a uintptr",
	} {
		if _, err := For(reflect.TypeOf(v), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%T: got %v, want %q", v, err, want)
		}
	}
	loop := &sample{}
	loop.Next = loop
	if _, err := codecFor(t, loop).Append(nil, loop); err == nil || !strings.Contains(err.Error(), "contains itself") {
		t.Errorf("a loop: %v", err)
	}
}

func TestNewerAndDamagedPacks(t *testing.T) {
	for pack, want := range map[string]string{"\x02\x00\x00": "version 2", "": "damaged", "\x01": "damaged", "\x01\x00\x05abc": "damaged", "\x01\x01\x00": "damaged"} {
		if _, err := Split(nil, []byte(pack), 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", pack, err, want)
		}
	}
}

func FuzzSplit(f *testing.F) {
	f.Add(packOfSamples(f))
	f.Fuzz(func(t *testing.T, pack []byte) {
		frames, _ := Split(nil, pack, len(samples))
		for _, frame := range frames {
			codec := codecFor(t, samples[frame.Edge])
			if v, err := codec.Decode(frame.Value); err == nil {
				if _, isTime := v.(time.Time); !isTime { // which takes zones that it cannot write
					roundTrip(t, v)
				}
			}
		}
	})
}
