//go:build !race && !gale_atomic && gc

package flow

import "sync/atomic"

// Word is a number with one writer. A reader that loads a value also sees what
// the writer wrote before storing it.
//
// sync/atomic has only a sequentially consistent store, a full fence on amd64.
// A release store is all that is needed, and there that is a plain one: the
// processor keeps stores in order, and so does the gc compiler. The build tag
// gale_atomic selects the portable version.
type Word struct{ v uint64 }

// Own is Load for the writer.
func (w *Word) Own() uint64 { return w.v }

// Store publishes v.
func (w *Word) Store(v uint64) { w.v = v }

// Load returns the last value published.
func (w *Word) Load() uint64 { return atomic.LoadUint64(&w.v) }
