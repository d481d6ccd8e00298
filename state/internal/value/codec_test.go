package value

import (
	"math"
	"math/rand"
	"reflect"
	"strings"
	"testing"
	"testing/quick"
	"time"
	"unsafe"
)

type Inner struct {
	Small int8
	Wide  uint64
}

type own struct{ Text string }

func (o own) MarshalBinary() ([]byte, error)  { return []byte(o.Text), nil }
func (o *own) UnmarshalBinary(b []byte) error { o.Text = string(b); return nil }

type sample struct {
	Inner
	Flag    bool
	Number  int     `cbor:"n,omitempty"`
	Share   float64 `json:"share"`
	Single  float32
	Text    string `cbor:",omitempty"`
	Bytes   []byte
	List    []Inner
	Pointer *[]uint16
	Map     map[string]int32
	Array   [2]int16
	Own     own
	ByIndex struct {
		A int `cbor:"1,keyasint"`
	}
}

func never(reflect.Type) bool { return false }

func codecOf[T any]() *Codec { return New(reflect.TypeFor[T](), never) }

func TestEachReadsWhatTheOtherWrites(t *testing.T) {
	c := codecOf[sample]()
	err := quick.Check(func(want sample, long bool) bool {
		if long {
			want.Own.Text, want.Number, want.Text, want.Share = strings.Repeat("x", 300), 0, "", math.Inf(1)
		}
		ours, _ := c.Append(nil, unsafe.Pointer(&want))
		theirs, _ := encoder.Marshal(want)
		var got [3]sample
		rest, quickly := c.root.read(ours, unsafe.Pointer(&got[0]))
		return quickly && len(rest) == 0 && c.Decode(theirs, unsafe.Pointer(&got[1])) == nil && decoder.Unmarshal(ours, &got[2]) == nil &&
			reflect.DeepEqual(got, [3]sample{want, want, want})
	}, &quick.Config{Rand: rand.New(rand.NewSource(1))})
	if err != nil {
		t.Error(err)
	}
}

func TestFieldsMayComeAndGo(t *testing.T) {
	type before struct {
		A, Gone int
		At      time.Time
	}
	type after struct {
		At     time.Time
		New, A int
	}
	at := time.Unix(5, 6).UTC()
	encoded, _ := codecOf[before]().Append(nil, unsafe.Pointer(&before{1, 2, at}))
	var got after
	if err := codecOf[after]().Decode(encoded, unsafe.Pointer(&got)); err != nil || got != (after{at, 0, 1}) {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestIsEmpty(t *testing.T) {
	c := codecOf[sample]()
	if !c.IsEmpty(unsafe.Pointer(&sample{List: []Inner{}, Map: map[string]int32{}})) {
		t.Error("empty lists and maps take room")
	}
	for _, s := range []sample{{Inner: Inner{Small: -1}}, {Flag: true}, {Text: "a"}, {Pointer: new([]uint16)}, {Map: map[string]int32{"": 0}}, {Array: [2]int16{0, 1}}, {Own: own{"a"}}} {
		if c.IsEmpty(unsafe.Pointer(&s)) {
			t.Errorf("%+v is empty", s)
		}
	}
}

// FuzzDecode wants the library's answer for all that it accepts.
func FuzzDecode(f *testing.F) {
	c := codecOf[sample]()
	encoded, _ := c.Append(nil, unsafe.Pointer(&sample{Inner: Inner{-128, 1 << 40}, Text: "a", List: make([]Inner, 2), Pointer: &[]uint16{300}}))
	f.Add(encoded)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var got, want sample
		err := c.Decode(encoded, unsafe.Pointer(&got))
		if decoder.Unmarshal(encoded, &want) == nil && !math.IsNaN(want.Share+float64(want.Single)) && (err != nil || !reflect.DeepEqual(got, want)) {
			t.Errorf("got %+v and %v, want %+v", got, err, want)
		}
	})
}
