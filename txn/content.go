package txn

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gale/gale"
)

const (
	metadataVersion = 1
	maxBatchBytes   = 32 << 20
)

// content is what a batch consists of. Its exported fields are the stored metadata.
type content struct {
	Version int     `json:"version"`
	Parts   []*part `json:"parts"`
}

// part is a batch's stretch of one partition.
type part struct {
	Partition string          `json:"partition"`
	From      json.RawMessage `json:"from,omitempty"`
	To        json.RawMessage `json:"to"` // nil until it has moved
	Records   int             `json:"records"`

	number   int // picks the task that emits it
	count    int
	bytes    int
	closed   bool  // the source wants the batch to end here
	buffers  []any // each a []T
	rejected []gale.DeadLetter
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

func (c *content) moved() bool {
	return slices.ContainsFunc(c.Parts, func(p *part) bool { return p.To != nil })
}

// seal drops the parts that have not moved, and fixes what is stored about the rest.
func (c *content) seal() {
	c.Version = metadataVersion
	c.Parts = slices.DeleteFunc(c.Parts, func(p *part) bool { return p.To == nil })
	slices.SortFunc(c.Parts, func(a, b *part) int { return strings.Compare(a.Partition, b.Partition) })
	for _, p := range c.Parts {
		p.Records = p.count
	}
}

// sealed reports whether decoded metadata is as seal leaves it.
func (c *content) sealed() bool {
	for i, p := range c.Parts {
		if p == nil || p.To == nil || p.Records < 0 || i > 0 && c.Parts[i-1].Partition >= p.Partition {
			return false
		}
	}
	return c.Version == metadataVersion && len(c.Parts) > 0
}

func (c *content) moves() []Move {
	moves := make([]Move, len(c.Parts))
	for i, p := range c.Parts {
		moves[i] = Move{p.Partition, p.From, p.To}
	}
	return moves
}

// follows reports whether the batch starts at the given positions.
func (c *content) follows(positions map[string][]byte) bool {
	return !slices.ContainsFunc(c.Parts, func(p *part) bool { return !bytes.Equal(p.From, positions[p.Partition]) })
}

func (c *content) applyTo(positions map[string][]byte) {
	for _, p := range c.Parts {
		positions[p.Partition] = p.To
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
