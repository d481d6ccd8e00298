package flow

import (
	"sync/atomic"

	"github.com/gale/gale/internal/ledger"
)

// A mark packs a buffer's lengths, values in the low half and runs in the high,
// so that one store publishes both.
const oneRun = 1 << 32

// Link describes a buffer to its two ends.
type Link struct {
	Bolt   int32            // the receiver's column in the ledger
	From   any              // handed to the receiver with each chunk
	Urgent bool             // chunks overtake those of other buffers
	Sent   []*atomic.Uint64 // by edge, the tuples that have left
}

// SendBuffer collects the tuples that one task sends to another. All edges between
// the two share it, which keeps their tuples in order.
type SendBuffer[T any] struct {
	// The writer's. It replaces the slices only under box.mu.
	values []T
	runs   []Run
	root   ledger.Root // box.root when the last run was opened
	edge   uint32
	mark   atomic.Uint64
	box    *Outbox

	// Under box.mu.
	Link
	to       *Inbox[T]
	chunk    *Chunk[T] // owns values and runs
	outgoing *Chunk[T] // cut but not yet sent
	copies   *Chunk[T] // for the watchdog's next cut
	taken    int       // values that the watchdog has copied out
	_        Pad
}

// NewSendBuffer adds a buffer to box. All buffers are added before the first write.
func NewSendBuffer[T any](box *Outbox, to *Inbox[T], link Link) *SendBuffer[T] {
	l := &SendBuffer[T]{box: box, to: to, Link: link}
	l.start(new(Chunk[T]), minChunk)
	box.buffers = append(box.buffers, l)
	box.addTarget(&to.Queue)
	return l
}

func (l *SendBuffer[T]) start(c *Chunk[T], size int) {
	c.reserve(size, size+1)
	l.chunk, l.values, l.runs = c, c.Values[:size], c.Runs[:cap(c.Runs)]
	l.root, l.taken = ledger.NoRoot, 0
	l.mark.Store(0)
}

// Put adds a tuple that belongs to the outbox's current roots.
func (l *SendBuffer[T]) Put(v T) {
	box := l.box
	mark := l.mark.Load()
	if l.root != box.root {
		if l.root = box.root; len(box.roots) == 0 {
			l.runs[mark>>32] = Run{box.root, uint32(mark), l.edge}
			mark += oneRun
		} else {
			mark = l.openSharedRun(mark)
		}
	}
	if l.write(mark, v) || box.eager.Load() {
		box.spill()
	}
}

// write adds a value to the open run, and reports whether that filled the buffer.
// The writer reads the eager flag after it, never before: see Outbox.watch.
func (l *SendBuffer[T]) write(mark uint64, v T) (full bool) {
	values, n := l.values, int(uint32(mark))
	values[n] = v
	l.mark.Store(mark + 1)
	return n+1 == len(values)
}

// putVia is Put for a buffer with several edges.
func (l *SendBuffer[T]) putVia(edge uint32, v T) {
	if l.edge != edge {
		l.edge, l.root = edge, ledger.NoRoot
	}
	l.Put(v)
}

// openSharedRun starts a run with several roots. It leaves room for one more
// run per free value and for the sentinel, so that Put need not check.
func (l *SendBuffer[T]) openSharedRun(mark uint64) uint64 {
	n, at := uint32(mark), int(mark>>32)
	if need := at + len(l.box.roots) + len(l.values) - int(n); need > len(l.runs) {
		grown := make([]Run, 2*need)
		copy(grown, l.runs[:at])
		l.box.mu.Lock()
		l.runs = grown
		l.box.mu.Unlock()
	}
	for i, root := range l.box.roots {
		l.runs[at+i] = Run{root, n, l.edge}
	}
	return mark + uint64(len(l.box.roots))*oneRun
}

// unsent is how many tuples the writer has put since its last flush.
func (l *SendBuffer[T]) unsent() int { return int(uint32(l.mark.Load())) }

// cut sets aside the tuples not yet sent and returns their runs, or nil. The
// writer gives up its chunk; anyone else must copy, as the writer may go on.
func (l *SendBuffer[T]) cut(writer bool) (runs []Run, bolt int32) {
	mark := l.mark.Load()
	n, opened := int(uint32(mark)), int(mark>>32)
	switch {
	case n == 0:
		return nil, 0
	case writer && l.taken == 0:
		l.runs[opened] = Run{Start: uint32(n)}
		l.chunk.Values, l.chunk.Runs = l.values[:n], l.runs[:opened+1]
		l.outgoing = l.chunk
		return l.outgoing.Runs, l.Bolt
	case n > l.taken:
		l.outgoing = l.copyOut(n, opened)
		runs = l.outgoing.Runs
	}
	if writer {
		clear(l.values[:n])
		l.chunk.Runs = l.runs
		l.start(l.chunk, len(l.values))
	}
	return runs, l.Bolt
}

func (l *SendBuffer[T]) copyOut(n, opened int) *Chunk[T] {
	c := l.copies
	if c == nil {
		c = new(Chunk[T])
	}
	c.Values, c.Runs = append(c.Values[:0], l.values[l.taken:n]...), c.Runs[:0]
	taken := uint32(l.taken)
	var current uint32 // start of the run that holds the first value to copy
	for _, run := range l.runs[:opened] {
		if run.Start <= taken {
			current = run.Start
		}
	}
	for _, run := range l.runs[:opened] {
		if run.Start >= current {
			c.Runs = append(c.Runs, Run{run.Root, max(run.Start, taken) - taken, run.Edge})
		}
	}
	c.Runs = append(c.Runs, Run{Start: uint32(n) - taken})
	clear(l.values[l.taken:n]) // the writer is past these for good
	l.taken = n
	return c
}

// send pushes what cut set aside.
func (l *SendBuffer[T]) send(how delivery) {
	c := l.outgoing
	if c == nil {
		return
	}
	l.outgoing, c.From = nil, l.From
	n := len(c.Values)
	l.count(c)
	if l.Urgent {
		how = urgent
	}
	empty := l.to.push(c, how)
	if c != l.chunk {
		l.copies = empty
		return
	}
	// Only buffers that fill up get large chunks.
	size := len(l.values)
	if n == size {
		size = min(4*size, l.limit())
	}
	l.start(empty, size)
}

// limit is the size of the largest chunk. A task with many buffers has smaller ones.
func (l *SendBuffer[T]) limit() int {
	return min(chunkLimit[T](), max(4*maxChunk/len(l.box.buffers), 4*minChunk))
}

func (l *SendBuffer[T]) count(c *Chunk[T]) {
	if len(l.Sent) == 1 {
		l.Sent[0].Add(uint64(len(c.Values)))
		return
	}
	for i, run := range c.Runs[:len(c.Runs)-1] {
		l.Sent[run.Edge].Add(uint64(c.Runs[i+1].Start - run.Start))
	}
}
