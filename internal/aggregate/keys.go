package aggregate

import (
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

// keys numbers keys in the order of their arrival. It is a hash table that holds
// a short key and a count in one slot, so counting a tuple touches one cache line,
// where a map of strings has it touch three.
type keys struct {
	slots []slot   // a power of two, at most half in use
	list  []string // by group
}

type slot struct {
	front, back   uint64 // all of a key of up to shortKey bytes, or a longer one's hash
	length, group uint32
	count         int64 // one more than the tuples that are counted only here; 0 in a free slot
}

const shortKey = 16

// The seeds differ in each process, so that no input is slow everywhere.
var (
	longKeySeed         = maphash.MakeSeed()
	frontSeed, backSeed = rand.Uint64(), rand.Uint64()
)

func newKeys(expected int) keys {
	return keys{slots: make([]slot, 1<<bits.Len(uint(2*expected+8))), list: make([]string, 0, expected)}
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

func (k *keys) home(front, back uint64) int {
	high, low := bits.Mul64(front^frontSeed, back^backSeed)
	high, low = bits.Mul64(high^low, 0x9E3779B97F4A7C15)
	return int(high^low) & (len(k.slots) - 1)
}

// find returns a key's slot, or nil.
func (k *keys) find(key string) *slot {
	front, back := squeeze(key)
	for at := k.home(front, back); ; at = (at + 1) & (len(k.slots) - 1) {
		s := &k.slots[at]
		if s.count == 0 {
			return nil
		}
		if s.front == front && s.back == back && s.length == uint32(len(key)) && (len(key) <= shortKey || k.list[s.group] == key) {
			return s
		}
	}
}

// add gives a new key the next group.
func (k *keys) add(key string) {
	if old := k.slots; 2*len(k.list) >= len(old) {
		k.slots = make([]slot, 2*len(old))
		for _, s := range old {
			if s.count != 0 {
				k.place(s)
			}
		}
	}
	front, back := squeeze(key)
	k.place(slot{front, back, uint32(len(key)), uint32(len(k.list)), 1})
	k.list = append(k.list, key)
}

func (k *keys) place(s slot) {
	at := k.home(s.front, s.back)
	for k.slots[at].count != 0 {
		at = (at + 1) & (len(k.slots) - 1)
	}
	k.slots[at] = s
}
