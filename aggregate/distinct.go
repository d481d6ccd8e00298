package aggregate

import (
	"maps"
	"slices"
	"strings"

	"github.com/axiomhq/hyperloglog"

	"github.com/gale/gale"
)

// Distinct counts different texts exactly, by keeping them all.
type Distinct struct{ Seen map[string]struct{} }

// Add adds a value.
func (d *Distinct) Add(text string) {
	if d.Seen == nil {
		d.Seen = map[string]struct{}{}
	}
	if _, known := d.Seen[text]; !known {
		d.Seen[strings.Clone(text)] = struct{}{}
	}
}

// Merge adds another's values.
func (d *Distinct) Merge(from *Distinct) {
	if d.Seen == nil {
		d.Seen = maps.Clone(from.Seen)
	} else {
		maps.Copy(d.Seen, from.Seen)
	}
}

// Count is the number of different texts.
func (d Distinct) Count() int64 { return int64(len(d.Seen)) }

// The library has a sparse form too, but when it leaves that depends on the order of the values.
const maxHashes = 1024

// ApproxDistinct counts different texts in at most 16 KiB. Past 1,024 it
// estimates, by HyperLogLog, with a standard error of 0.8%.
type ApproxDistinct struct {
	Hashes []uint64            `cbor:",omitempty"` // in order, while there are few
	Sketch *hyperloglog.Sketch `cbor:",omitempty"`
}

// Add adds a value.
func (d *ApproxDistinct) Add(text string) {
	// A key's hash is the same in every release. Its low bits need more mixing for this use.
	h := gale.StringKey(text).Hash()
	h = (h ^ h>>29) * 0xBF58476D1CE4E5B9
	d.addHash(h ^ h>>32)
}

func (d *ApproxDistinct) addHash(hash uint64) {
	if d.Sketch != nil {
		d.Sketch.InsertHash(hash)
	} else if at, known := slices.BinarySearch(d.Hashes, hash); !known {
		if d.Hashes = slices.Insert(d.Hashes, at, hash); len(d.Hashes) > maxHashes {
			d.useSketch()
		}
	}
}

func (d *ApproxDistinct) useSketch() {
	if d.Sketch == nil {
		d.Sketch = hyperloglog.NewNoSparse()
	}
	for _, hash := range d.Hashes {
		d.Sketch.InsertHash(hash)
	}
	d.Hashes = nil
}

// Merge adds another's values.
func (d *ApproxDistinct) Merge(from *ApproxDistinct) {
	if from.Sketch != nil {
		d.useSketch()
		_ = d.Sketch.Merge(from.Sketch) // fails only for another precision
	}
	for _, hash := range from.Hashes {
		d.addHash(hash)
	}
}

// Count is about the number of different texts.
func (d ApproxDistinct) Count() int64 {
	if d.Sketch == nil {
		return int64(len(d.Hashes))
	}
	return int64(d.Sketch.Estimate())
}
