// Package ledger tracks the tuple trees of one spout task's messages.
//
// It keeps one counter per (message, bolt): tuples sent to that bolt minus
// tuples it has acked. Every task reports a tuple before it sends it, so a
// counter is never negative and a tree is complete exactly when its counters
// add up to zero. The package has no goroutine, clock or I/O.
package ledger

// Root names one tracked message: the spout task that owns it, its slot in
// that task's ledger, and the slot's generation. Zero means untracked.
type Root uint64

const (
	generationBits = 28
	slotBits       = 24
	ownerBits      = 12

	maxGeneration = 1<<generationBits - 2

	// FromDrain marks the tuples that a Drain emitted, and their descendants. It
	// travels like a root, but its generation is one that no message gets.
	FromDrain Root = maxGeneration + 1

	// MaxSlots is how many messages one spout task can have open.
	MaxSlots = 1 << slotBits
	// MaxOwners is how many spout tasks a topology can have.
	MaxOwners = 1<<ownerBits - 1

	// NoRoot equals no message's root and no Alias.
	NoRoot = ^Root(0)
)

func newRoot(owner int, slot, generation uint32) Root {
	return Root(owner)<<(slotBits+generationBits) | Root(slot)<<generationBits | Root(generation)
}

// Alias returns the nth of a series of values that equal no message's root.
// It stands for a set of roots where only a quick comparison is needed.
func Alias(n uint32) Root { return Root(uint64(n)+1) << generationBits }

// Owner is the number of the spout task whose ledger holds r.
func (r Root) Owner() int { return int(r >> (slotBits + generationBits)) }

// Slot is r's place in its ledger.
func (r Root) Slot() uint32 { return uint32(r>>generationBits) & (MaxSlots - 1) }

func (r Root) generation() uint32 { return uint32(r) & (1<<generationBits - 1) }

// Delta reports N tuples of a message sent to a bolt, or, if negative, acked by it.
type Delta struct {
	Root Root
	Bolt int32
	N    int32
}
