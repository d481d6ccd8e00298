package aggregate

import (
	"math/big"
	"math/bits"

	"github.com/shopspring/decimal"
)

// Sum adds integers in 128 bits, so no order of them overflows on the way.
type Sum struct {
	High int64  `cbor:"h,omitempty"`
	Low  uint64 `cbor:"l"`
}

// Add adds a value.
func (s *Sum) Add(n int64) { s.Merge(&Sum{n >> 63, uint64(n)}) }

// Merge adds another's values.
func (s *Sum) Merge(from *Sum) {
	low, carry := bits.Add64(s.Low, from.Low, 0)
	s.High, s.Low = s.High+from.High+int64(carry), low
}

// Int64 returns the sum, and whether it fits.
func (s Sum) Int64() (n int64, fits bool) { return int64(s.Low), s.High == int64(s.Low)>>63 }

// Decimal returns the sum, whatever its size.
func (s Sum) Decimal() decimal.Decimal {
	n := big.NewInt(s.High)
	return decimal.NewFromBigInt(n.Lsh(n, 64).Add(n, new(big.Int).SetUint64(s.Low)), 0)
}

// DecimalSum adds decimals exactly.
type DecimalSum struct{ Value decimal.Decimal }

// Add adds a value.
func (s *DecimalSum) Add(d decimal.Decimal) { s.Value = s.Value.Add(d) }

// Merge adds another's values.
func (s *DecimalSum) Merge(from *DecimalSum) { s.Add(from.Value) }

// Mean is the mean of integers.
type Mean struct {
	Sum   Sum
	Count int64
}

// Add adds a value.
func (m *Mean) Add(n int64) {
	m.Sum.Add(n)
	m.Count++
}

// Merge adds another's values.
func (m *Mean) Merge(from *Mean) {
	m.Sum.Merge(&from.Sum)
	m.Count += from.Count
}

// Round returns the mean to some decimal places, with halves away from zero. Of no values it is 0.
func (m Mean) Round(places int32) decimal.Decimal {
	return m.Sum.Decimal().DivRound(decimal.NewFromInt(max(m.Count, 1)), places)
}
