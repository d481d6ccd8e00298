package state

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale/event"
)

func TestTypesThatWouldNotComeBackAreRefused(t *testing.T) {
	type node struct {
		Next *node
		At   time.Time
	}
	for want, value := range map[string]any{
		"value.hidden would not be stored": struct{ hidden int }{1},
		"value.X would not be stored": struct {
			X int `json:"-"`
		}{},
		"value.X[] is a interface {}": struct{ X []any }{},
		"inside a list":               []Map[int]{},
		"embeds time.Time":            struct{ time.Time }{},
		"<nil>":                       node{},
	} {
		if _, err := layoutOf(reflect.TypeOf(value)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%T gave %v, want %q", value, err, want)
		}
	}
}

func TestCollectionsAreNotEmitted(t *testing.T) {
	type node struct {
		Next *node
		Maps []*twoMaps
	}
	f := Func[int, int, node]{OnEvent: func(*Key[int, node], event.Of[int]) error { return nil }}
	if err := f.check(); !strings.Contains(fmt.Sprint(err), "only lent") {
		t.Errorf("got %v", err)
	}
}

func FuzzDecodeRow(f *testing.F) {
	c, _ := newCodec(Migration[twoMaps]{}, nil)
	var v twoMaps
	v.A.Set("x", "y")
	v.A.Set("z", "")
	seed, _, _ := c.encode(&v, &header{timers: []event.Time{-5}}, nil)
	f.Add(slices.Clone(seed))
	f.Fuzz(func(t *testing.T, row []byte) {
		var h header
		if _, err := c.decode(row, &v, &h); err != nil || slices.ContainsFunc(c.row.chunks, func(c storedChunk) bool { return c.id != 0 }) {
			return
		}
		defer recoverItems(new(error))
		if v.A.Set("new", "value"); v.A.Len() == 0 {
			t.Error("the map is empty")
		}
	})
}
