package main

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/gale/gale/bench/internal/race"
)

// metric is a kind of figure, named by its unit.
type metric string

const (
	wordRate   metric = "M words/s"
	recordRate metric = "M records/s"
	seconds    metric = "s"
	cpuSeconds metric = "CPU s"
	peakMemory metric = "peak MB"
	commits    metric = "commits"
)

func (m metric) moreIsBetter() bool { return strings.HasSuffix(string(m), "/s") }

// sample holds the figures of one run of one contender.
type sample map[metric]float64

// record enters the rate of a run that handled n items, in millions a second, and what the run cost.
func (s sample) record(rate metric, n int64, reply race.Reply) {
	s[rate], s[seconds], s[cpuSeconds] = float64(n)/1e6/reply.Seconds, reply.Seconds, reply.CPUSeconds
	if reply.PeakBytes > 0 {
		s[peakMemory] = float64(reply.PeakBytes) / 1e6
	}
	if reply.Commits > 0 {
		s[commits] = float64(reply.Commits)
	}
}

// measure records a run in this process, and then calls verify.
func (s sample) measure(rate metric, n int64, do, verify func() error) error {
	runtime.GC() // nobody pays for the garbage of the contender before
	meter := race.StartMeter()
	if err := do(); err != nil {
		return err
	}
	reply := meter.Reading()
	reply.PeakBytes = 0 // it is the benchmark's own
	s.record(rate, n, reply)
	return wrong(verify())
}

// wrong marks the error of a check.
func wrong(err error) error {
	if err != nil {
		return fmt.Errorf("wrong result: %w", err)
	}
	return nil
}

func same[T comparable](got, want T) error {
	if got != want {
		return wrong(fmt.Errorf("got %+v, want %+v", got, want))
	}
	return nil
}
