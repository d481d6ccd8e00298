package main

import (
	"hash/fnv"
	"math/rand/v2"
	"time"
)

// dice are random numbers for one purpose, so that a throw for one changes no other.
type dice struct{ *rand.Rand }

func newDice(seed uint64, purpose string) dice {
	return dice{rand.New(rand.NewPCG(seed, hash(purpose)))}
}

func hash(s string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(s))
	return h.Sum64() >> 16 // the lowest bits mix badly
}

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) between(low, high int) int { return low + d.IntN(high-low+1) }

func (d dice) millis(low, high int) time.Duration {
	return time.Duration(d.between(low, high)) * time.Millisecond
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
