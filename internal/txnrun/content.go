package txnrun

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
)

const (
	metadataVersion = 3 // a batch is written in the oldest version that holds it: 2 has parts' entries, and 3 its own
)

// content is what a batch consists of. Its exported fields are the stored metadata.
type content struct {
	Version int     `json:"version"`
	Parts   []*part `json:"parts"`
	// Entries change the positions that the lane keeps for itself.
	Entries map[string]entry `json:"entries,omitempty"`
	Time    *batchTime       `json:"time,omitempty"`
	// Empty marks a batch with neither input nor time, which a relay has asked for.
	Empty bool `json:"empty,omitempty"`

	late   int64 // records
	opaque bool  // it takes the place of a batch that an earlier run may have written in part
	// contained says that its lane was known to be so when it was read. It is not saved.
	contained bool
	full      bool // it was closed for its size, so more input is likely to be there
}

// part is a batch's stretch of one partition.
type part struct {
	Partition string           `json:"partition"`
	From      json.RawMessage  `json:"from,omitempty"`
	To        json.RawMessage  `json:"to"` // nil until it has moved
	Records   int              `json:"records"`
	Entries   map[string]entry `json:"entries,omitempty"`

	number   int // picks the task that emits it
	count    int
	bytes    int
	closed   bool  // the source wants the batch to end here
	buffers  []any // each a []T, or in a timed source a *stamped[T]
	rejected []gale.DeadLetter
	entries  []Move // as read, until sealed
	last     lastRead
}

// lastRead is what the last call to the source has said, beyond its records.
type lastRead struct {
	kept      bool // it has added a buffer
	busy      bool
	divisions *event.Divisions
	ahead     any // a []T
}

// entry is the change of one of a source's entries.
type entry struct {
	From json.RawMessage `json:"from,omitempty"`
	To   json.RawMessage `json:"to"`
}

func (p *part) end() []byte {
	if p.To != nil {
		return p.To
	}
	return p.From
}

func (c *content) records() (n int) {
	for _, p := range c.Parts {
		n += p.count
	}
	return n
}

func (c *content) bytes() (n int) {
	for _, p := range c.Parts {
		n += p.bytes
	}
	return n
}

func (c *content) moved() bool {
	return slices.ContainsFunc(c.Parts, func(p *part) bool { return p.To != nil })
}

func (c *content) provisional() bool { return c.Time != nil && c.Time.provisional }

// seal drops the parts that have not moved, and fixes what is stored about the rest.
func (c *content) seal(positions map[string][]byte) {
	c.Version = 1
	c.Parts = slices.DeleteFunc(c.Parts, func(p *part) bool { return p.To == nil })
	slices.SortFunc(c.Parts, func(a, b *part) int { return strings.Compare(a.Partition, b.Partition) })
	for _, p := range c.Parts {
		p.Records = p.count
		p.Entries = map[string]entry{}
		for _, e := range p.entries {
			c.Version, p.Entries[e.Partition] = 2, entry{positions[e.Partition], e.To}
		}
	}
}

// sealed reports whether decoded metadata is as seal leaves it.
func (c *content) sealed() bool {
	for i, p := range c.Parts {
		if p == nil || p.To == nil || p.Records < 0 || i > 0 && c.Parts[i-1].Partition >= p.Partition {
			return false
		}
	}
	return c.Version >= 1 && (len(c.Parts) > 0 || c.Time != nil || c.Empty) && !slices.ContainsFunc(c.moves(), func(m Move) bool { return m.To == nil })
}

func (c *content) moves() []Move {
	moves := make([]Move, 0, len(c.Parts))
	for _, p := range c.Parts {
		moves = append(moves, Move{p.Partition, p.From, p.To})
		for name, e := range p.Entries {
			moves = append(moves, Move{name, e.From, e.To})
		}
	}
	for name, e := range c.Entries {
		moves = append(moves, Move{name, e.From, e.To})
	}
	slices.SortFunc(moves, func(a, b Move) int { return strings.Compare(a.Partition, b.Partition) })
	return moves
}

// follows reports whether the batch starts at the given positions.
func (c *content) follows(positions map[string][]byte) bool {
	return !slices.ContainsFunc(c.moves(), func(m Move) bool { return !bytes.Equal(m.From, positions[m.Partition]) })
}

func (c *content) applyTo(positions map[string][]byte) {
	for _, m := range c.moves() {
		positions[m.Partition] = m.To
	}
}

// decodeStrictly refuses unknown fields, and anything after the value.
func decodeStrictly(stored []byte, value any) error {
	if !json.Valid(stored) {
		return errors.New("it is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.DisallowUnknownFields()
	return decoder.Decode(value)
}

func decodeContent(b OpenBatch) (*content, error) {
	var header struct{ Version int }
	if json.Unmarshal(b.Metadata, &header) == nil && header.Version > metadataVersion {
		return nil, fmt.Errorf("the metadata of txid %d has format version %d, and this gale reads up to %d; upgrade gale", b.TxID, header.Version, metadataVersion)
	}
	var c content
	err := decodeStrictly(b.Metadata, &c)
	if err != nil || !c.sealed() {
		return nil, fmt.Errorf("the stored metadata of txid %d is damaged (%.100q); restore the store from a backup", b.TxID, b.Metadata)
	}
	return &c, nil
}
