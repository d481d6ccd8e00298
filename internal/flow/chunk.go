package flow

import (
	"unsafe"

	"github.com/gale/gale/internal/ledger"
)

const (
	minChunk      = 16
	maxChunk      = 4096
	maxChunkBytes = 64 << 10
)

// Run says that the values from Start to the next run's Start belong to Root.
// Runs with the same Start share their values: those have several roots.
type Run struct {
	Root  ledger.Root
	Start uint32
	Edge  uint32 // which of its buffer's edges the values came over
}

// Chunk is a reused batch of tuples from one task to another.
type Chunk[T any] struct {
	Values []T
	Runs   []Run // ends with a sentinel that starts at len(Values)
	From   any   // what the sender's buffer was told about itself
}

// reserve makes an empty chunk able to hold the given numbers.
func (c *Chunk[T]) reserve(values, runs int) {
	if cap(c.Values) < values {
		c.Values = make([]T, 0, values)
	}
	if cap(c.Runs) < runs {
		c.Runs = make([]Run, 0, runs)
	}
}

// chunkLimit is the most values of type T that a chunk holds.
func chunkLimit[T any]() int {
	var zero T
	return min(max(maxChunkBytes/max(int(unsafe.Sizeof(zero)), 1), minChunk), maxChunk)
}
