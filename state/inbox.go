package state

import (
	"strconv"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state/internal/shard"
)

const (
	blockEvents = 1 << 10
	blockText   = 16 << 10
)

// inbox holds one attempt's events until its commit phase, chained by key.
type inbox[In any] struct {
	chains
	blocks []*[blockEvents]event.Of[In]
}

// chains is the part of an inbox that is the same for all types of event. Events are numbered from 0.
type chains struct {
	keys   []chain
	next   []int32              // for each event, the next of its key, or 0
	slots  []uint64             // a key's hash, and its place in keys plus 1; a power of two, probed in a line
	shards [shard.Count][]int32 // places in keys
	text   []byte               // the newest keys are here; it is never written again, since results keep them
}

type chain struct {
	key                string // after keyKind
	hash               uint32
	first, last, count int32
}

func (b *inbox[In]) add(in *keyed[In]) {
	i := len(b.next)
	if i/blockEvents == len(b.blocks) {
		b.blocks = append(b.blocks, new([blockEvents]event.Of[In]))
	}
	b.blocks[i/blockEvents][i%blockEvents] = in.event
	b.link(&in.key)
}

// link adds the next event to the chain of its key.
func (c *chains) link(k *key) {
	if cap(c.text)-len(c.text) <= max(len(k.text), maxDigits) {
		c.text = make([]byte, 0, blockText)
	}
	text := append(c.text, keyKind)
	if k.isNumber {
		text = strconv.AppendInt(text, k.number, 10)
	} else {
		text = append(text, k.text...)
	}
	if 2*len(c.keys) >= len(c.slots) {
		c.grow()
	}
	name, i := shard.Text(text[len(c.text):]), int32(len(c.next))
	hash := shard.Hash(name)
	c.next = append(c.next, 0)
	slot := c.find(name, hash)
	if *slot != 0 {
		known := &c.keys[uint32(*slot)-1]
		c.next[known.last], known.last, known.count = i, i, known.count+1
		return
	}
	in := &c.shards[shard.Of(gale.StringKey(name[1:]))]
	*in, c.keys, c.text = append(*in, int32(len(c.keys))), append(c.keys, chain{name, hash, i, i, 1}), text
	*slot = uint64(hash)<<32 | uint64(len(c.keys))
}

func (c *chains) find(key string, hash uint32) *uint64 {
	for i, mask := hash, uint32(len(c.slots)-1); ; i++ {
		if slot := &c.slots[i&mask]; *slot == 0 || uint32(*slot>>32) == hash && c.keys[uint32(*slot)-1].key == key {
			return slot
		}
	}
}

func (c *chains) grow() {
	c.slots = make([]uint64, max(2*len(c.slots), 64))
	for i, k := range c.keys {
		*c.find(k.key, k.hash) = uint64(k.hash)<<32 | uint64(i+1)
	}
}

func (c *chains) has(key string, hash uint32) bool { return len(c.keys) > 0 && *c.find(key, hash) != 0 }

func (b *inbox[In]) appendEvents(events []*event.Of[In], key *chain) []*event.Of[In] {
	for i := key.first; ; i = b.next[i] {
		if events = append(events, &b.blocks[i/blockEvents][i%blockEvents]); i == key.last {
			return events
		}
	}
}

// reset empties the inbox for another attempt, and keeps the room that this one has needed.
func (b *inbox[In]) reset() {
	used := (len(b.next) + blockEvents - 1) / blockEvents
	clear(b.blocks[used:])
	b.blocks = b.blocks[:used]
	for i, block := range b.blocks {
		clear(block[:min(blockEvents, len(b.next)-i*blockEvents)])
	}
	if len(b.slots) > 16*len(b.keys)+64 {
		b.slots = nil
	}
	clear(b.slots)
	clear(b.keys)
	for i := range b.shards {
		b.shards[i] = b.shards[i][:0]
	}
	b.keys, b.next = b.keys[:0], b.next[:0]
}
