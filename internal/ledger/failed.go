package ledger

import "sync/atomic"

// FailedRoots tells any goroutine which of one ledger's messages have failed, so
// that bolts can skip their tuples. Only the ledger writes to it.
//
// One number per slot is enough: earlier generations either failed too or were
// acked, and an acked message has no tuples left to ask about.
type FailedRoots struct {
	latest atomic.Pointer[[]atomic.Uint32] // by slot, the last generation that failed
}

// Has reports whether the message has failed.
func (f *FailedRoots) Has(r Root) bool {
	latest := f.slots()
	i := int(r.Slot())
	return i < len(latest) && r.generation() <= latest[i].Load()
}

func (f *FailedRoots) slots() []atomic.Uint32 {
	if latest := f.latest.Load(); latest != nil {
		return *latest
	}
	return nil
}

func (f *FailedRoots) add(r Root) {
	latest := f.slots()
	i := int(r.Slot())
	if i >= len(latest) {
		grown := make([]atomic.Uint32, 2*i+16)
		for j := range latest {
			grown[j].Store(latest[j].Load())
		}
		f.latest.Store(&grown)
		latest = grown
	}
	latest[i].Store(r.generation())
}

// forget is for a slot whose generations start over.
func (f *FailedRoots) forget(slot uint32) {
	if latest := f.slots(); int(slot) < len(latest) {
		latest[slot].Store(0)
	}
}
