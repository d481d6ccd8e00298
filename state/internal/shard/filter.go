package shard

import (
	"encoding/binary"
	"math/bits"
)

// filter is a Bloom filter of the places of keys, each within one word. At its
// first size, it takes about one in two hundred of the other keys for its own.
type filter []uint64

const keysPerWord = 4

// newFilter rounds its size so that it can be halved a few times without loss.
func newFilter(keys int64) filter {
	words := keys/keysPerWord + 1
	step := int64(1) << max(bits.Len64(uint64(words))-4, 0)
	return make(filter, (words+step-1)/step*step)
}

// partOf returns which of n equal ranges has a place.
func partOf(place uint64, n int64) int64 {
	part, _ := bits.Mul64(place, uint64(n))
	return int64(part)
}

func maskOf(place uint64) uint64 {
	h := (place ^ place>>29) * 0xBF58476D1CE4E5B9
	return 1<<(h>>58) | 1<<(h>>52&63) | 1<<(h>>46&63) | 1<<(h>>40&63) | 1<<(h>>34&63)
}

func (f filter) add(place uint64) { f[partOf(place, int64(len(f)))] |= maskOf(place) }

func (f filter) mayHave(place uint64) bool {
	mask := maskOf(place)
	return f[partOf(place, int64(len(f)))]&mask == mask
}

// halved returns a filter that still has every key, and more of the others.
func (f filter) halved() filter {
	if len(f)%2 == 1 {
		return filter{1<<64 - 1}
	}
	half := make(filter, len(f)/2)
	for i := range half {
		half[i] = f[2*i] | f[2*i+1]
	}
	return half
}

func (f filter) encode() []byte {
	b := make([]byte, 0, 8*len(f))
	for _, word := range f {
		b = binary.LittleEndian.AppendUint64(b, word)
	}
	return b
}

func decodeFilter(b []byte) filter {
	f := make(filter, len(b)/8)
	for i := range f {
		f[i] = binary.LittleEndian.Uint64(b[8*i:])
	}
	return f
}
