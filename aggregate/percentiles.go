package aggregate

import (
	"math"

	"github.com/DataDog/sketches-go/ddsketch"
	"github.com/DataDog/sketches-go/ddsketch/store"
)

// PercentileError is the most by which a percentile differs from the true one, as a share of that.
// It leaves room within 1% to round the result to a whole number.
const PercentileError = 0.004

// Percentiles keeps the distribution of numbers, by DDSketch. It passes over NaN and the infinities.
type Percentiles struct{ sketch *ddsketch.DDSketch }

func (p *Percentiles) open() *ddsketch.DDSketch {
	if p.sketch == nil {
		p.sketch, _ = ddsketch.NewDefaultDDSketch(PercentileError) // fails only for another accuracy
	}
	return p.sketch
}

// Add adds a value.
func (p *Percentiles) Add(x float64) { _ = p.open().Add(x) }

// Merge adds another's values.
func (p *Percentiles) Merge(from *Percentiles) {
	if from.sketch != nil {
		_ = p.open().MergeWith(from.sketch) // fails only for another accuracy
	}
}

// At returns the least value that at least percent of all are at or below, and whether there is any.
func (p Percentiles) At(percent float64) (x float64, ok bool) {
	if p.sketch == nil || p.sketch.IsEmpty() {
		return 0, false
	}
	count := p.sketch.GetCount()
	rank := min(max(math.Ceil(percent*count/100), 1), count) - 1
	// The sketch counts the ranks of negative values from zero downward, and so rounds them the other way.
	if rank < p.sketch.GetNegativeValueStore().TotalCount() {
		rank -= 0.25
	} else {
		rank += 0.25
	}
	x, err := p.sketch.GetValueAtQuantile(min(max(rank/max(count-1, 1), 0), 1))
	return x, err == nil
}

// MarshalBinary is how it is stored.
func (p Percentiles) MarshalBinary() (encoded []byte, _ error) {
	if p.sketch != nil {
		p.sketch.Encode(&encoded, false)
	}
	return encoded, nil
}

// UnmarshalBinary undoes MarshalBinary.
func (p *Percentiles) UnmarshalBinary(encoded []byte) (err error) {
	if p.sketch = nil; len(encoded) > 0 {
		p.sketch, err = ddsketch.DecodeDDSketch(encoded, store.DefaultProvider, nil)
	}
	return err
}
