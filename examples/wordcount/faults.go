package main

import (
	"sync"

	"github.com/gale/gale/connect/file"
)

// maxReplays makes every run end. A line passes only when all its words do: at
// a rate of 0.3, one of 60 words would take two thousand million tries.
const maxReplays = 10

// faults says what share of a line's words is to fail.
type faults struct {
	rate float64

	mu      sync.Mutex
	replays map[file.Record[string]]int // of the lines that have not passed yet
}

func newFaults(rate float64) *faults {
	return &faults{rate: rate, replays: map[file.Record[string]]int{}}
}

func (f *faults) rateFor(line file.Record[string]) float64 {
	if f.rate == 0 {
		return 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.replays[line] >= maxReplays {
		return 0
	}
	return f.rate
}

// note records whether a try of the line is going to fail.
func (f *faults) note(line file.Record[string], failing bool) {
	if f.rate == 0 {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if failing {
		f.replays[line]++
	} else {
		delete(f.replays, line)
	}
}
