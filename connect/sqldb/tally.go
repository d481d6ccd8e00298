package sqldb

import (
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// tally numbers the keys of one batch in the order of their arrival, and counts
// each. It is a hash table that holds a short key and its count in one slot, so
// a tuple touches one cache line, where a map of strings has it touch three.
type tally struct {
	slots []tallySlot // a power of two, at most half in use
	keys  []string    // by row
}

type tallySlot struct {
	front, back uint64 // all of a key of up to shortKey bytes, or a longer one's hash
	length, row uint32
	count       int64 // 0 in a free slot
}

const shortKey = 16

// The seeds differ in each process, so that no input is slow everywhere.
var (
	longKeySeed         = maphash.MakeSeed()
	frontSeed, backSeed = rand.Uint64(), rand.Uint64()
)

func newTally(expected int) tally {
	return tally{slots: make([]tallySlot, 1<<bits.Len(uint(2*expected+8))), keys: make([]string, 0, expected)}
}

// squeeze returns words that, with its length, tell a short key from all others.
func squeeze(key string) (front, back uint64) {
	switch n := len(key); {
	case n > shortKey:
		return maphash.String(longKeySeed, key), 0
	case n >= 4:
		// Four overlapping loads cover any of these lengths, with no branch to guess.
		step := n >> 3 << 2
		return load32(key)<<32 | load32(key[step:]), load32(key[n-4:])<<32 | load32(key[n-4-step:])
	case n > 0:
		return uint64(key[0])<<16 | uint64(key[n/2])<<8 | uint64(key[n-1]), 0
	}
	return 0, 0
}

func load32(s string) uint64 {
	_ = s[3]
	return uint64(uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24)
}

func (t *tally) home(front, back uint64) int {
	high, low := bits.Mul64(front^frontSeed, back^backSeed)
	high, low = bits.Mul64(high^low, 0x9E3779B97F4A7C15)
	return int(high^low) & (len(t.slots) - 1)
}

// count adds one to a key that is known, and returns its row.
func (t *tally) count(key string) (row int, known bool) {
	front, back := squeeze(key)
	for at := t.home(front, back); ; at = (at + 1) & (len(t.slots) - 1) {
		s := &t.slots[at]
		if s.count == 0 {
			return 0, false
		}
		if s.front == front && s.back == back && s.length == uint32(len(key)) && (len(key) <= shortKey || t.keys[s.row] == key) {
			s.count++
			return int(s.row), true
		}
	}
}

// add gives a new key the next row, and a count of one.
func (t *tally) add(key string) {
	if old := t.slots; 2*len(t.keys) >= len(old) {
		t.slots = make([]tallySlot, 2*len(old))
		for _, s := range old {
			if s.count != 0 {
				t.place(s)
			}
		}
	}
	front, back := squeeze(key)
	t.place(tallySlot{front, back, uint32(len(key)), uint32(len(t.keys)), 1})
	t.keys = append(t.keys, key)
}

func (t *tally) place(s tallySlot) {
	at := t.home(s.front, s.back)
	for t.slots[at].count != 0 {
		at = (at + 1) & (len(t.slots) - 1)
	}
	t.slots[at] = s
}

// counts yields each row with its count, in no order.
func (t *tally) counts(yield func(row int, count int64) bool) {
	for i := range t.slots {
		if s := &t.slots[i]; s.count != 0 && !yield(int(s.row), s.count) {
			return
		}
	}
}
