// Package stamps sorts the stamps of events by radix, which is several times as fast as comparing them.
package stamps

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/gale/gale/event"
)

// Sorter keeps its room from one call to the next.
type Sorter struct {
	stamps       []event.Stamp
	order, spare []uint64 // indexes in stamps; in spare, after a digit in the upper half
}

// Sort returns the indexes of stamps, by time and then place. It is stable.
func (s *Sorter) Sort(stamps []event.Stamp) []uint64 {
	s.stamps, s.order, s.spare = stamps, s.order[:0], slices.Grow(s.spare[:0], len(stamps))
	for i := range stamps {
		s.order = append(s.order, uint64(i))
	}
	s.sortBy(s.order, 0)
	s.stamps = nil
	return s.order
}

func (s *Sorter) part(at uint64, level int) int64 {
	switch stamp := &s.stamps[at]; level {
	case 0:
		return int64(stamp.Time)
	case 1:
		return int64(stamp.Partition)
	case 2:
		return stamp.Offset
	default:
		return int64(stamp.Piece)
	}
}

// sortBy sorts stamps that are equal in the parts before one.
func (s *Sorter) sortBy(order []uint64, level int) {
	const maxDigitBits = 14
	if len(order) <= 8 {
		slices.SortStableFunc(order, func(a, b uint64) int {
			x, y := &s.stamps[a], &s.stamps[b]
			if x.Time != y.Time {
				return cmp.Compare(x.Time, y.Time)
			}
			return x.ComparePlace(*y)
		})
		return
	}
	least, most := int64(math.MaxInt64), int64(math.MinInt64)
	for _, at := range order {
		part := s.part(at, level)
		least, most = min(least, part), max(most, part)
	}
	if least == most {
		if level < 3 {
			s.sortBy(order, level+1)
		}
		return
	}
	width := min(bits.Len(uint(len(order))), maxDigitBits)
	shift := max(bits.Len64(uint64(most-least))-width, 0)
	var few [1<<7 + 1]int32
	ends := few[:min(len(few), 1<<width+1)]
	if width > 7 {
		ends = make([]int32, 1<<width+1)
	}
	spare := s.spare[:len(order)]
	for i, at := range order {
		digit := uint64(s.part(at, level)-least) >> shift
		spare[i] = digit<<32 | at
		ends[digit+1]++
	}
	for i := 1; i < len(ends); i++ {
		ends[i] += ends[i-1]
	}
	for _, at := range spare {
		order[ends[at>>32]] = uint64(uint32(at))
		ends[at>>32]++
	}
	start := int32(0)
	for _, end := range ends {
		if end-start > 1 {
			s.sortBy(order[start:end], level)
		}
		start = end
	}
}
