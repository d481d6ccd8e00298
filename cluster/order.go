package cluster

import (
	"cmp"
	"slices"

	"github.com/gale/gale/cluster/internal/wire"
	"github.com/gale/gale/event"
)

// sorter puts a batch's events back in the order of their source. Parallel bolts have mixed
// them, and the next stage ends its batches anywhere, so its stateful bolt could not.
type sorter struct {
	events []heldEvent
	data   []byte
}

type heldEvent struct {
	stamp                     event.Stamp
	partition, edge, from, to int
}

func (s *sorter) add(stamp event.Stamp, partition int, f wire.Frame) {
	s.events = append(s.events, heldEvent{stamp, partition, f.Edge, len(s.data), len(s.data) + len(f.Value)})
	s.data = append(s.data, f.Value...)
}

func (s *sorter) packInto(p *packer) {
	inOrder := func(a, b heldEvent) int {
		return cmp.Or(cmp.Compare(a.stamp.Watermark, b.stamp.Watermark), a.stamp.ComparePlace(b.stamp))
	}
	if !slices.IsSortedFunc(s.events, inOrder) {
		slices.SortStableFunc(s.events, inOrder)
	}
	for _, e := range s.events {
		p.add(e.partition, wire.Frame{Edge: e.edge, Value: s.data[e.from:e.to]})
	}
}
