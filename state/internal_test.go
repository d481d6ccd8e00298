package state

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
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

func TestOnlyChangedItemsAreWritten(t *testing.T) {
	c, _ := newCodec(Migration[Map[int]]{})
	var now stored
	step := func(change func(*Map[int])) (changes txn.KeyChanges) {
		var m Map[int]
		var h header
		_, err := c.decode(now, &m, &h)
		if change(&m); err == nil {
			now, err = c.encode("k", now, &m, &h, nil, &changes)
		}
		if err != nil {
			t.Fatal(err)
		}
		return changes
	}
	step(func(m *Map[int]) {
		for i := range 1000 {
			m.Set(fmt.Sprint(i), i)
		}
	})
	changes := step(func(m *Map[int]) {
		m.Get("1")
		*m.At("2")++
		m.Delete("3")
		m.Set("brief", 1)
		m.Delete("brief")
	})
	if len(changes.Items) != 1 || len(changes.Deleted) != 1 || len(now.row) > 32 {
		t.Errorf("wrote %+v, and a row of %d bytes", changes, len(now.row))
	}
}

func TestCacheKeepsToItsBound(t *testing.T) {
	c := newCache(10_000, true)
	for i := range 1000 {
		c.put(fmt.Sprint(i), stored{row: make([]byte, 72)})
	}
	if _, known := c.take("0"); known || len(c.young)+len(c.old) > 10_000/200 {
		t.Errorf("it has %d keys, and says that it knows the first: %v", len(c.young)+len(c.old), known)
	}
}

func FuzzReadRow(f *testing.F) {
	var log List[int]
	log.Append(1)
	_ = log.t.close(func(*item) {})
	f.Add(appendRow(nil, &header{timers: []event.Time{-5}}, []byte{1}, []namedTree{{".a", log.t}, {".b", &tree{apart: true}}}))
	f.Fuzz(func(t *testing.T, row []byte) {
		_, trees, err := readRow(row, new(header), nil)
		apart := false
		for _, t := range trees {
			apart = apart || t.tree == nil
		}
		if err == nil && apart != hasItemsApart(row) {
			t.Fatalf("the two readers disagree on %x", row)
		}
	})
}
