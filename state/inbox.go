package state

import (
	"encoding/binary"
	"slices"
	"strconv"
	"unsafe"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state/internal/shard"
)

const (
	blockEvents = 1 << 10
	blockText   = 16 << 10
)

// inbox holds one attempt's events until its commit phase.
type inbox[In any] struct {
	keyIndex
	blocks  []*[blockEvents]event.Of[In]
	touched uint32
}

// keyIndex is the part of an inbox that is the same for all types of event. Keys and events are numbered as they arrive.
type keyIndex struct {
	keys   []inboxKey
	sorted []inboxKey // the same by shard, if they are grouped so
	keyOf  []uint32   // by event
	order  []uint32   // the events, key after key, once they are grouped
	slots  []keySlot  // a power of two, probed in a line
	text   []byte     // the newest keys are here; it is never written again, since results keep them
}

type inboxKey struct {
	key        string // after keyKind
	hash       uint32
	shard      uint32
	end, count uint32 // of its events in order
}

// keySlot has all of a short key, so that finding one touches no other memory.
type keySlot struct {
	front uint64
	back  uint32
	key   uint32 // its number plus 1, or 0 in a free slot
}

const shortKey = 12

func slotOf(key string, hash uint32) keySlot {
	if len(key) > shortKey {
		return keySlot{back: hash}
	}
	var b [shortKey]byte
	copy(b[:], key)
	b[0] = byte(len(key)) // in place of keyKind
	return keySlot{front: binary.LittleEndian.Uint64(b[:]), back: binary.LittleEndian.Uint32(b[8:])}
}

func (b *inbox[In]) add(in *keyed[In]) {
	i := len(b.keyOf)
	if i/blockEvents == len(b.blocks) {
		b.blocks = append(b.blocks, new([blockEvents]event.Of[In]))
	}
	b.blocks[i/blockEvents][i%blockEvents] = in.event
	b.note(&in.key)
}

// note takes the key of the next event.
func (x *keyIndex) note(k *key) {
	if cap(x.text)-len(x.text) <= max(len(k.text), maxDigits) {
		x.text = make([]byte, 0, blockText)
	}
	text := append(x.text, keyKind)
	if k.isNumber {
		text = strconv.AppendInt(text, k.number, 10)
	} else {
		text = append(text, k.text...)
	}
	if 3*len(x.keys) >= 2*len(x.slots) {
		x.grow()
	}
	name := shard.Text(text[len(x.text):])
	hash := shard.Hash(name)
	slot := x.find(name, hash)
	if slot.key == 0 {
		x.keys = append(x.keys, inboxKey{key: name, hash: hash, shard: uint32(shard.Of(gale.StringKey(name[1:])))})
		x.text, *slot = x.text[:len(text)], slotOf(name, hash)
		slot.key = uint32(len(x.keys))
	}
	x.keyOf = append(x.keyOf, slot.key-1)
}

// find returns a key's slot, or the free one that it would take.
func (x *keyIndex) find(key string, hash uint32) *keySlot {
	want := slotOf(key, hash)
	for i, mask := hash, uint32(len(x.slots)-1); ; i++ {
		s := &x.slots[i&mask]
		if s.key == 0 || s.front == want.front && s.back == want.back && (s.front != 0 || x.keys[s.key-1].key == key) {
			return s
		}
	}
}

func (x *keyIndex) grow() {
	x.slots = make([]keySlot, max(2*len(x.slots), 64))
	for i, k := range x.keys {
		s := x.find(k.key, k.hash)
		*s = slotOf(k.key, k.hash)
		s.key = uint32(i + 1)
	}
}

// get returns nil for a key that has no event.
func (x *keyIndex) get(key string, hash uint32) *inboxKey {
	if len(x.keys) > 0 {
		if s := x.find(key, hash); s.key != 0 {
			return &x.keys[s.key-1]
		}
	}
	return nil
}

// group returns the keys, in the order of their arrival or shard by shard, and puts
// the events in the order of those. Nothing is added afterwards.
func (x *keyIndex) group(byShard bool) []inboxKey {
	for _, k := range x.keyOf {
		x.keys[k].count++
	}
	mask := uint32(0)
	if byShard {
		mask = shard.Count - 1
	}
	var next [shard.Count + 1]struct{ key, event uint32 }
	for i := range x.keys {
		after := &next[x.keys[i].shard&mask+1]
		after.key, after.event = after.key+1, after.event+x.keys[i].count
	}
	for i := range shard.Count {
		next[i+1].key, next[i+1].event = next[i+1].key+next[i].key, next[i+1].event+next[i].event
	}
	for i := range x.keys {
		k, n := &x.keys[i], &next[x.keys[i].shard&mask]
		k.end, n.event = n.event, n.event+k.count
	}
	x.order = slices.Grow(x.order[:0], len(x.keyOf))[:len(x.keyOf)]
	for i, k := range x.keyOf {
		x.order[x.keys[k].end] = uint32(i)
		x.keys[k].end++
	}
	if !byShard {
		return x.keys
	}
	x.sorted = slices.Grow(x.sorted[:0], len(x.keys))[:len(x.keys)]
	for _, k := range x.keys {
		x.sorted[next[k.shard].key] = k
		next[k.shard].key++
	}
	return x.sorted
}

// appendEvents adds those of some keys in a row. It touches each, since
// loads that do not wait for each other bring them to the processor's cache together.
func (b *inbox[In]) appendEvents(events []*event.Of[In], keys []inboxKey) []*event.Of[In] {
	order := b.order[keys[0].end-keys[0].count : keys[len(keys)-1].end]
	var touched uint32
	for _, i := range order {
		e := &b.blocks[i/blockEvents][i%blockEvents]
		touched += uint32(*(*byte)(unsafe.Pointer(e))) + uint32(e.Time) + e.Piece
	}
	b.touched = touched
	for _, i := range order {
		events = append(events, &b.blocks[i/blockEvents][i%blockEvents])
	}
	return events
}

// reset empties the inbox for another attempt, and keeps the room that this one has needed.
func (b *inbox[In]) reset() {
	used := (len(b.keyOf) + blockEvents - 1) / blockEvents
	clear(b.blocks[used:])
	b.blocks = b.blocks[:used]
	for i, block := range b.blocks {
		clear(block[:min(blockEvents, len(b.keyOf)-i*blockEvents)])
	}
	if len(b.slots) > 16*len(b.keys)+64 {
		b.slots = nil
	}
	clear(b.slots)
	clear(b.keys)
	clear(b.sorted)
	b.keys, b.keyOf = b.keys[:0], b.keyOf[:0]
}
