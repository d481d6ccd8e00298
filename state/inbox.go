package state

import (
	"slices"
	"strings"

	"github.com/gale/gale/event"
)

const blockEvents = 1 << 10

// inbox holds one attempt's events until its commit phase, chained by key.
type inbox[In any] struct {
	keys   []chain
	index  map[string]int32 // in keys
	blocks []*[blockEvents]link[In]
	count  int32
}

type chain struct {
	key         string
	first, last int32
}

type link[In any] struct {
	event event.Of[In]
	next  int32 // 0 at the end of a chain
}

func (b *inbox[In]) at(i int32) *link[In] { return &b.blocks[i/blockEvents][i%blockEvents] }

func (b *inbox[In]) add(key string, e event.Of[In]) {
	i := b.count
	if b.count++; int(i/blockEvents) == len(b.blocks) {
		b.blocks = append(b.blocks, new([blockEvents]link[In]))
	}
	b.at(i).event = e
	if k, known := b.index[key]; known {
		b.at(b.keys[k].last).next, b.keys[k].last = i, i
		return
	}
	if b.index == nil {
		b.index = map[string]int32{}
	}
	b.index[key] = int32(len(b.keys))
	b.keys = append(b.keys, chain{key, i, i})
}

// sort puts the keys in the store's order, so that a batch passes over the store once. Nothing is added afterwards.
func (b *inbox[In]) sort() {
	slices.SortFunc(b.keys, func(x, y chain) int { return strings.Compare(x.key, y.key) })
}

func (b *inbox[In]) has(key string) bool {
	_, known := b.index[key]
	return known
}

func (b *inbox[In]) appendEvents(events []event.Of[In], key chain) []event.Of[In] {
	for l := b.at(key.first); ; l = b.at(l.next) {
		if events = append(events, l.event); l.next == 0 {
			return events
		}
	}
}

// reset empties the inbox for another attempt, and keeps its room.
func (b *inbox[In]) reset() {
	b.blocks = b.blocks[:(b.count+blockEvents-1)/blockEvents]
	for _, block := range b.blocks {
		clear(block[:])
	}
	clear(b.index)
	clear(b.keys)
	b.keys, b.count = b.keys[:0], 0
}
