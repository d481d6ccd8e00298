//go:build !amd64 || race || gale_atomic || !gc

package flow

import "sync/atomic"

// Word is a number with one writer. A reader that loads a value also sees what
// the writer wrote before storing it.
type Word struct{ v atomic.Uint64 }

// Own is Load for the writer.
func (w *Word) Own() uint64 { return w.v.Load() }

// Store publishes v.
func (w *Word) Store(v uint64) { w.v.Store(v) }

// Load returns the last value published.
func (w *Word) Load() uint64 { return w.v.Load() }
