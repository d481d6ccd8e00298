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
	_         Pad
	root      ledger.Root   // of the tuples now being put; an alias if there are several
	roots     []ledger.Root // empty unless there are several
	emitted   uint64
	eager     atomic.Bool   // the task is slow: send each write at once
	lookUp    atomic.Bool   // set whenever eager is, and by each round of the watchdog
	logged    atomic.Uint64 // length of acks
	acks      []ledger.Delta
	runsAcked atomic.Uint64 // of input
	bolt      int32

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
	deltas    []ledger.Delta   // of the flush under way
	folds     [][]ledger.Delta // the same, by root owner
	acksTaken int
	input     []Run
	runsTaken int
	owed      []Run          // of a chunk that was handed over, until its counts are posted
	carried   []ledger.Delta // acks that wait for the next flush, and go after those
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
	return b
}

// OpenAckLog must come before the first Ack.
func (b *Outbox) OpenAckLog() { b.acks = make([]ledger.Delta, ackLogSize) }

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

// Ack records that this bolt is done with one tuple of a tracked message. It
// leaves with the next flush, even from a slow task.
func (b *Outbox) Ack(root ledger.Root) {
	i := b.logged.Load()
	b.acks[i] = ledger.Delta{Root: root, Bolt: b.bolt, N: -1}
	if b.logged.Store(i + 1); i+1 == ackLogSize {
		b.Flush()
	}
}

// SetInput names the runs that AckRuns counts in. They must stay as they are until
// it is called with nil.
func (b *Outbox) SetInput(runs []Run) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.carried = b.takeAckedRuns(b.carried, int(b.runsAcked.Load()))
	b.input, b.runsTaken = runs, 0
	if b.runsAcked.Store(0); runs == nil && len(b.carried) >= ackLogSize {
		b.collect(true)
	}
}

// AckRuns is Ack for all tuples of the input's first n runs.
func (b *Outbox) AckRuns(n int) { b.runsAcked.Store(uint64(n)) }

func (b *Outbox) takeAckedRuns(deltas []ledger.Delta, acked int) []ledger.Delta {
	if acked > b.runsTaken {
		deltas, b.runsTaken = appendDeltas(deltas, b.input[b.runsTaken:acked+1], b.bolt, -1), acked
	}
	return deltas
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
	logged, runsAcked := int(b.logged.Load()), int(b.runsAcked.Load())
	if b.owed != nil {
		b.deltas, b.owed = appendDeltas(b.deltas, b.owed, b.bolt, 1), nil
	}
	for _, l := range b.buffers {
		if runs, bolt := l.cut(writer); runs != nil {
			if found = true; b.mailboxes != nil {
				b.deltas = appendDeltas(b.deltas, runs, bolt, 1)
			}
		}
	}
	b.deltas = append(append(b.deltas, b.carried...), b.acks[b.acksTaken:logged]...)
	b.deltas = b.takeAckedRuns(b.deltas, runsAcked)
	b.carried, b.acksTaken = b.carried[:0], logged
	if writer {
		b.acksTaken = 0
		b.logged.Store(0)
		b.watchdog.heartbeat = true
		b.PublishEmitted()
	}
	if len(b.deltas) > 0 {
		found = true
		b.post()
	}
	for _, l := range b.buffers {
		l.send(queued)
	}
	return found
}

// post sends each of the deltas to the spout task that it is for.
func (b *Outbox) post() {
	deltas := b.deltas
	if b.deltas = deltas[:0]; len(b.mailboxes) == 1 {
		b.mailboxes[0].Post(deltas...)
		return
	}
	for _, d := range deltas {
		b.folds[d.Root.Owner()] = append(b.folds[d.Root.Owner()], d)
	}
	for owner, fold := range b.folds {
		if len(fold) > 0 {
			b.mailboxes[owner].Post(fold...)
			b.folds[owner] = fold[:0]
		}
	}
}

// appendDeltas counts the tuples of all runs but the last, which only ends them, times sign.
func appendDeltas(deltas []ledger.Delta, runs []Run, bolt, sign int32) []ledger.Delta {
	n := len(deltas)
	deltas = slices.Grow(deltas, len(runs))[:n+len(runs)]
	next := 0 // the first run that starts later
	for i := 1; i < len(runs); i++ {
		root, start := runs[i-1].Root, runs[i-1].Start
		for next = max(next, i); runs[next].Start == start; {
			next++
		}
		if root != 0 {
			d := &deltas[n]
			d.Root, d.Bolt, d.N = root, bolt, sign*int32(runs[next].Start-start)
			n++
		}
	}
	return deltas[:n]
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
