package main

import (
	"fmt"
	"runtime"
	"time"

	"github.com/gale/gale/bench/internal/work"
)

// metric is a kind of figure, named by the heading of its column.
type metric string

const (
	wordRate    metric = "M words/s"
	messageRate metric = "M messages/s"
	cpuSeconds  metric = "CPU s"
	peakMemory  metric = "peak MB"
	commits     metric = "commits"
)

// sample holds the figures of one run of one contender.
type sample struct {
	metrics []metric // in the order recorded
	values  map[metric]float64
}

// record enters a figure, or replaces it.
func (s *sample) record(m metric, value float64) {
	if s.values == nil {
		s.values = map[metric]float64{}
	}
	if _, ok := s.values[m]; !ok {
		s.metrics = append(s.metrics, m)
	}
	s.values[m] = value
}

// measure times do, which handles n items, and then calls verify. It records
// the rate, in millions a second, and the CPU time of this process.
func (s *sample) measure(rate metric, n int64, do, verify func() error) error {
	runtime.GC() // nobody pays for the garbage of the contender before
	cpuBefore, start := work.CPUTime(), time.Now()
	if err := do(); err != nil {
		return err
	}
	elapsed, cpu := time.Since(start), work.CPUTime()-cpuBefore
	if err := verify(); err != nil {
		return fmt.Errorf("wrong result: %w", err)
	}
	s.record(rate, float64(n)/1e6/elapsed.Seconds())
	s.record(cpuSeconds, cpu.Seconds())
	return nil
}
