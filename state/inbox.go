package state

import "github.com/gale/gale/event"

const blockEvents = 1 << 10

// inbox holds one attempt's events until its commit phase, chained by key.
type inbox[In any] struct {
	keys   []string // in the order of their arrival
	index  map[string]int32
	chains []chain
	blocks []*[blockEvents]link[In]
	count  int32
}

type chain struct{ first, last int32 }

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
		b.at(b.chains[k].last).next, b.chains[k].last = i, i
		return
	}
	if b.index == nil {
		b.index = map[string]int32{}
	}
	b.index[key] = int32(len(b.keys))
	b.keys, b.chains = append(b.keys, key), append(b.chains, chain{i, i})
}

func (b *inbox[In]) has(key string) bool {
	_, known := b.index[key]
	return known
}

func (b *inbox[In]) appendEvents(events []event.Of[In], key int) []event.Of[In] {
	for l := b.at(b.chains[key].first); ; l = b.at(l.next) {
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
	b.keys, b.chains, b.count = b.keys[:0], b.chains[:0], 0
}
