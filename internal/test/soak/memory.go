package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

// sample is a worker's size after a collection.
type sample struct{ Heap, Goroutines int64 }

const wantedSamples = 30

func takeSample() *sample {
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return &sample{int64(memory.HeapAlloc), int64(runtime.NumGoroutine())}
}

// saveHeapProfile helps to find a leak. No check depends on it.
func saveHeapProfile(path string) {
	if file, err := os.Create(path); err == nil {
		_ = pprof.WriteHeapProfile(file)
		file.Close()
	}
}

func median(samples []sample) sample {
	var heaps, goroutines []int64
	for _, s := range samples {
		heaps, goroutines = append(heaps, s.Heap), append(goroutines, s.Goroutines)
	}
	slices.Sort(heaps)
	slices.Sort(goroutines)
	return sample{heaps[len(samples)/2], goroutines[len(samples)/2]}
}

// checkFlat compares the last third of a life with the middle third. In the first, buffers find their size.
func checkFlat(samples []sample, life time.Duration) (summary string, err error) {
	third := len(samples) / 3
	middle, last := median(samples[third:2*third]), median(samples[2*third:])
	summary = fmt.Sprintf("live heap %d KiB, then %d KiB; %d goroutines, then %d", middle.Heap>>10, last.Heap>>10, middle.Goroutines, last.Goroutines)
	slack := 512<<10 + middle.Heap/10
	if life < 5*time.Minute { // they may not have found it yet
		slack += 8 << 20
	}
	switch {
	case last.Heap > middle.Heap+slack:
		err = fmt.Errorf("%w: %s", errHeap, summary)
	case last.Goroutines > middle.Goroutines+20:
		err = fmt.Errorf("%w: %s", errGoroutines, summary)
	}
	return summary, err
}
