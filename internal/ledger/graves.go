package ledger

import "sync/atomic"

// Graves tells any goroutine which of one ledger's messages have failed, so
// that bolts can skip their tuples. Only the ledger writes to it.
//
// One number per slot is enough: earlier generations either failed too or were
// acked, and an acked message has no tuples left to ask about.
type Graves struct {
	latest atomic.Pointer[[]atomic.Uint32] // by slot, the last generation that failed
}

// Has reports whether the message has failed.
func (g *Graves) Has(r Root) bool {
	latest := g.slots()
	i := int(r.Slot())
	return i < len(latest) && r.generation() <= latest[i].Load()
}

func (g *Graves) slots() []atomic.Uint32 {
	if latest := g.latest.Load(); latest != nil {
		return *latest
	}
	return nil
}

func (g *Graves) bury(r Root) {
	latest := g.slots()
	i := int(r.Slot())
	if i >= len(latest) {
		grown := make([]atomic.Uint32, 2*i+16)
		for j := range latest {
			grown[j].Store(latest[j].Load())
		}
		g.latest.Store(&grown)
		latest = grown
	}
	latest[i].Store(r.generation())
}

// forget is for a slot whose generations start over.
func (g *Graves) forget(slot uint32) {
	if latest := g.slots(); int(slot) < len(latest) {
		latest[slot].Store(0)
	}
}
