package flow

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gale/gale/internal/ledger"
)

const ackLogSize = 2048

type buffer interface {
	cut(writer bool) (runs []Run, bolt int32)
	send(delivery)
	unsent() int
	limit() int
}

// Outbox buffers what one task emits and acks. One goroutine at a time, the
// writer, calls its methods and those of its buffers, unless a method says otherwise.
type Outbox struct {
	_       Pad
	root    ledger.Root   // of the tuples now being put; an alias if there are several
	roots   []ledger.Root // empty unless there are several
	emitted uint64
	eager   atomic.Bool   // the task is slow: send each write at once
	lookUp  atomic.Bool   // set whenever eager is, and by each round of the watchdog
	logged  atomic.Uint64 // length of acks
	acks    []ledger.Delta
	bolt    int32

	published atomic.Uint64 // emitted, as of the last flush
	aliases   uint32
	pace      pace
	rests     uint64 // times the task has gone idle

	// Crowded, if set, is called in place of WaitRoom after a flush that a write
	// forced, for a writer that may not wait right there.
	Crowded func()

	targets []*Queue
	// Waits runs while a goroutine is in WaitRoom.
	Waits Stopwatch

	mu        sync.Mutex
	buffers   []buffer
	mailboxes []*Mailbox       // by root owner; nil for a spout, which counts its own emits
	folds     [][]ledger.Delta // by root owner
	acksTaken int
	owed      []Run          // of a chunk that was handed over, until its counts are posted
	carried   []ledger.Delta // acks that must not be posted before those
	watchdog  watchdog
	_         Pad
}

// NewSpoutOutbox returns an outbox that reports nothing to any ledger.
func NewSpoutOutbox() *Outbox {
	b := &Outbox{}
	b.markSlow()
	return b
}

// NewBoltOutbox returns an outbox for a task of the given bolt.
func NewBoltOutbox(bolt int32, mailboxes []*Mailbox) *Outbox {
	b := NewSpoutOutbox()
	b.bolt, b.mailboxes = bolt, mailboxes
	b.folds = make([][]ledger.Delta, len(mailboxes))
	b.acks = make([]ledger.Delta, ackLogSize)
	return b
}

func (b *Outbox) addTarget(q *Queue) {
	if !slices.Contains(b.targets, q) {
		b.targets = append(b.targets, q)
	}
}

// Targets lists the queues that this outbox sends to.
func (b *Outbox) Targets() []*Queue { return b.targets }

// Emitted counts the emits so far.
func (b *Outbox) Emitted() uint64 { return b.emitted }

// PublishEmitted brings Published up to date. Each flush by the writer does.
func (b *Outbox) PublishEmitted() {
	if b.published.Load() != b.emitted {
		b.published.Store(b.emitted)
	}
}

// Published is Emitted for any goroutine.
func (b *Outbox) Published() uint64 { return b.published.Load() }

// Root is the message that SetRoot named.
func (b *Outbox) Root() ledger.Root { return b.root }

// SetRoot makes the following tuples belong to one message, or to none.
func (b *Outbox) SetRoot(root ledger.Root) {
	if b.root = root; len(b.roots) > 0 {
		b.roots = b.roots[:0]
	}
}

// SetRoots makes the following tuples belong to all the given messages.
func (b *Outbox) SetRoots(roots []ledger.Root) {
	switch {
	case len(roots) == 0:
		b.SetRoot(0)
	case len(roots) == 1:
		b.SetRoot(roots[0])
	case !slices.Equal(roots, b.roots):
		b.aliases++
		b.root, b.roots = ledger.Alias(b.aliases), append(b.roots[:0], roots...)
	}
}

// Ack records that this bolt is done with n tuples of a tracked message. It
// leaves with the next flush, even from a slow task.
func (b *Outbox) Ack(root ledger.Root, n int) {
	if b.LogAck(root, n) {
		b.Flush()
	}
}

// LogAck is the part of Ack that can be inlined. If the log is full, Flush must follow.
func (b *Outbox) LogAck(root ledger.Root, n int) (full bool) {
	i := b.logged.Load()
	b.acks[i] = ledger.Delta{Root: root, Bolt: b.bolt, N: -int32(n)}
	b.logged.Store(i + 1)
	return i+1 == ackLogSize
}

// Flush sends everything written so far, without waiting for room.
func (b *Outbox) Flush() {
	b.mu.Lock()
	b.collect(true)
	b.mu.Unlock()
}

// collect is a flush under mu. It reports whether there was anything to send.
func (b *Outbox) collect(writer bool) (found bool) {
	// Read before the buffers, so that these acks' children are all in the cut.
	logged := int(b.logged.Load())
	if b.owed != nil {
		b.foldSent(b.owed, b.bolt)
		b.owed = nil
	}
	for _, l := range b.buffers {
		if runs, bolt := l.cut(writer); runs != nil {
			found = true
			b.foldSent(runs, bolt)
		}
	}
	if len(b.carried) > 0 {
		b.foldAcks(b.carried)
		b.carried = b.carried[:0]
	}
	if acks := b.acks[b.acksTaken:logged]; len(acks) > 0 {
		found = true
		b.foldAcks(acks)
	}
	b.acksTaken = logged
	if writer {
		b.acksTaken = 0
		b.logged.Store(0)
		b.watchdog.heartbeat = true
		b.PublishEmitted()
	}
	for owner, fold := range b.folds {
		if len(fold) > 0 {
			b.mailboxes[owner].Post(fold...)
			b.folds[owner] = fold[:0]
		}
	}
	for _, l := range b.buffers {
		l.send(queued)
	}
	return found
}

func (b *Outbox) foldAcks(acks []ledger.Delta) {
	if len(b.folds) == 1 {
		b.folds[0] = append(b.folds[0], acks...)
		return
	}
	for _, ack := range acks {
		owner := ack.Root.Owner()
		b.folds[owner] = append(b.folds[owner], ack)
	}
}

func (b *Outbox) foldSent(runs []Run, bolt int32) {
	if b.mailboxes == nil {
		return
	}
	owner, fold := 0, b.folds[0]
	next := 0 // the first run that starts later than run i
	for i := range runs[:len(runs)-1] {
		root, start := runs[i].Root, runs[i].Start
		for next = max(next, i+1); runs[next].Start == start; {
			next++
		}
		if root == 0 {
			continue
		}
		if root.Owner() != owner {
			b.folds[owner] = fold
			owner = root.Owner()
			fold = b.folds[owner]
		}
		fold = append(fold, ledger.Delta{Root: root, Bolt: bolt, N: int32(runs[next].Start - start)})
	}
	b.folds[owner] = fold
}

// spill is the slow path of a write: a buffer is full, or the task is slow.
func (b *Outbox) spill() {
	b.mu.Lock()
	b.step()
	b.mu.Unlock()
	if b.Crowded != nil {
		b.Crowded()
	} else {
		b.WaitRoom()
	}
}

// Blocked reports whether any receiver's queue is full. Any goroutine may call it.
func (b *Outbox) Blocked() bool { return slices.ContainsFunc(b.targets, (*Queue).Full) }

// WaitRoom blocks until every receiver has had room. Any goroutine may call it.
func (b *Outbox) WaitRoom() {
	if !b.Blocked() {
		return
	}
	b.Waits.Start()
	for _, q := range b.targets {
		q.WaitRoom()
	}
	b.Waits.Stop()
}
