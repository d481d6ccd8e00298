package cluster

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster/internal/wire"
	"github.com/gale/gale/internal/kafka/conn"
)

const (
	// A pack is finished, committed and handed over whole, which these keep quick.
	maxPackTuples = 1024
	maxPackBytes  = 128 << 10
)

// pack is the value of one record.
type pack struct {
	partition int
	data      []byte
	tuples    int
	err       error // of writing it, outside a transaction
}

// packer sorts one task's tuples into packs.
type packer struct {
	*crossing
	maxBytes int // of one record
	scratch  []byte
	turn     int
	keyed    []int // tuples so far, by edge

	open  []*pack // by partition
	packs []*pack // all, in the order begun
}

func newPacker(c *crossing, limit conn.Limit, turn int) *packer {
	return &packer{crossing: c, maxBytes: limit.RecordBytes(), turn: turn, keyed: make([]int, len(c.edges)), open: make([]*pack, c.partitions)}
}

// encode runs the user's functions. The frame is good until the next call.
func (p *packer) encode(d departure) (partition int, f wire.Frame, err error) {
	e := &p.edges[d.edge]
	if p.scratch, err = e.codec.Append(p.scratch[:0], d.value); err != nil {
		return 0, f, gale.Permanent(fmt.Errorf("cluster: cannot encode a value from %q to %q: %w", e.From, e.To, err))
	}
	switch {
	case e.key != nil:
		partition = e.key(d.value).Owner(p.partitions)
		const trials = 256 // after that many, one tuple in that many
		if p.keyed[d.edge]++; p.keyed[d.edge] < trials || p.keyed[d.edge]%trials == 0 {
			if !e.keepsKey(d.value, p.scratch) {
				p.keysUncheckable.Store(true)
			}
		}
	case e.Grouping == gale.GroupingShuffle:
		p.turn++
		partition = p.turn % p.partitions
	}
	return partition, wire.Frame{Edge: d.edge, Value: p.scratch}, nil
}

// add returns the pack that has taken the frame. One that is too large for a pack gets its own, and fails alone.
func (p *packer) add(partition int, f wire.Frame) *pack {
	k := p.open[partition]
	if k == nil || k.tuples == maxPackTuples || len(k.data)+len(f.Value) > min(maxPackBytes, p.maxBytes) {
		k = &pack{partition: partition}
		p.open[partition], p.packs = k, append(p.packs, k)
	}
	k.data = wire.Append(k.data, f)
	k.tuples++
	return k
}

func (p *packer) take() (packs []*pack) {
	clear(p.open)
	packs, p.packs = p.packs, nil
	return packs
}

func (p *packer) record(k *pack) *kgo.Record {
	r := &kgo.Record{Topic: p.topic, Partition: int32(k.partition), Value: k.data}
	if !p.keysUncheckable.Load() {
		r.Key = checkable
	}
	return r
}
