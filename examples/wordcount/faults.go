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

	mu    sync.Mutex
	tries map[file.Record[string]]int // of the lines that have not passed yet
}

func newFaults(rate float64) *faults {
	return &faults{rate: rate, tries: map[file.Record[string]]int{}}
}

// rateFor counts a try as it begins, since its replay may start on another task before it has ended.
func (f *faults) rateFor(line file.Record[string]) float64 {
	if f.rate == 0 {
		return 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tries[line]++; f.tries[line] > maxReplays {
		return 0
	}
	return f.rate
}

// passed forgets a line that has had a try with no doomed word.
func (f *faults) passed(line file.Record[string]) {
	if f.rate == 0 {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.tries, line)
}
