package state

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/gale/gale/event"
)

// A key's row is, with each number a varint and each list after its length:
//
//	the format's version, the generation of the value's type, the time of the newest event,
//	the timers, the timers by the clock, the value as CBOR,
//	the collections: a name, and 0 if its items are apart, or else the items' names and CBOR.
//
// An item that is apart is named by its collection, a zero byte and its own name.
const rowVersion = 1

var (
	errDamaged = errors.New("the stored state is damaged; restore the store from a backup")
	errNewer   = errors.New("the stored state is in a newer format; upgrade gale")

	cborNull = []byte{0xf6}
	// Strings are stored as bytes, since Go's need not be UTF-8.
	encoding, _ = cbor.EncOptions{String: cbor.StringToByteString, Time: cbor.TimeRFC3339Nano, NaNConvert: cbor.NaNConvertNone}.UserBufferEncMode()
	decoding, _ = cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed, ByteStringToTime: cbor.ByteStringToTimeAllowed,
		FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		MaxNestedLevels:   math.MaxUint16, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32,
	}.DecMode()
)

// header is what a row holds beside the value.
type header struct {
	generation          int64
	newest              event.Time
	timers, clockTimers []event.Time // each in order
}

type namedTree struct {
	name string
	*tree
}

func findTree(trees []namedTree, name string) *tree {
	for _, t := range trees {
		if t.name == name {
			return t.tree
		}
	}
	return nil
}

func appendBytes[B string | []byte](b []byte, text B) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

func appendRow(b []byte, h *header, value []byte, trees []namedTree) []byte {
	for _, n := range [...]int64{rowVersion, h.generation, int64(h.newest)} {
		b = binary.AppendVarint(b, n)
	}
	for _, timers := range [...][]event.Time{h.timers, h.clockTimers} {
		b = binary.AppendVarint(b, int64(len(timers)))
		for _, at := range timers {
			b = binary.AppendVarint(b, int64(at))
		}
	}
	b = binary.AppendVarint(appendBytes(b, value), int64(len(trees)))
	for _, t := range trees {
		if b = appendBytes(b, t.name); t.apart {
			b = append(b, 0)
			continue
		}
		b = binary.AppendVarint(b, int64(t.len()))
		t.items.Scan(func(name string, it *item) bool {
			b = appendBytes(appendBytes(b, name), it.encoded)
			return true
		})
	}
	return b
}

type rowReader struct {
	rest    []byte
	damaged bool
}

func (r *rowReader) number() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		r.damaged = true
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// length is of something whose parts take a byte or more each.
func (r *rowReader) length() int {
	n := r.number()
	if n < 0 || n > int64(len(r.rest)) {
		r.damaged = true
		return 0
	}
	return int(n)
}

func (r *rowReader) bytes() (b []byte) {
	n := r.length()
	b, r.rest = r.rest[:n:n], r.rest[n:]
	return b
}

// readRow fills h, and appends the collections to trees. One whose items are apart has a nil tree.
func readRow(row []byte, h *header, trees []namedTree) (value []byte, _ []namedTree, _ error) {
	r := rowReader{rest: row}
	version := r.number()
	if version > rowVersion {
		return nil, nil, errNewer
	}
	h.generation, h.newest = r.number(), event.Time(r.number())
	for _, timers := range [...]*[]event.Time{&h.timers, &h.clockTimers} {
		*timers = (*timers)[:0]
		for range r.length() {
			*timers = append(*timers, event.Time(r.number()))
		}
	}
	value = r.bytes()
	for range r.length() {
		t := namedTree{name: string(r.bytes())}
		for range r.length() {
			if t.tree == nil {
				t.tree = new(tree)
			}
			t.load(string(r.bytes()), r.bytes())
		}
		trees = append(trees, t)
	}
	if r.damaged || len(r.rest) > 0 || version != rowVersion {
		return nil, nil, errDamaged
	}
	return value, trees, nil
}

// hasItemsApart reports whether a row's collections need their items loaded.
func hasItemsApart(row []byte) bool {
	r := rowReader{rest: row}
	for range 3 {
		r.number()
	}
	for range 2 {
		for range r.length() {
			r.number()
		}
	}
	r.bytes()
	for range r.length() {
		r.bytes()
		items := r.length()
		if items == 0 {
			return true
		}
		for range 2 * items {
			r.bytes()
		}
	}
	return false
}
