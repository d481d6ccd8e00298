package wire

import (
	"io"
	"sync"
)

// Writer sends frames from a goroutine of its own, so that sending never blocks.
// Each frame leaves at once; those that come during a write share the next.
// Its methods are safe for concurrent use.
type Writer struct {
	mu      sync.Mutex
	changed sync.Cond
	queued  []byte
	writing int // bytes
	closed  bool
	done    chan struct{}
}

// NewWriter starts a writer. It closes to once it is closed itself, or a write has failed.
func NewWriter(to io.WriteCloser) *Writer {
	w := &Writer{done: make(chan struct{})}
	w.changed.L = &w.mu
	go w.run(to)
	return w
}

// Send queues a frame with the given JSON, unless the writer is closed.
func (w *Writer) Send(json []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		w.queued = append(append(w.queued, json...), "\nend\n"...)
		w.changed.Broadcast()
	}
}

// Unsent is the number of bytes that the other side has not taken yet.
func (w *Writer) Unsent() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.queued) + w.writing
}

// WaitBelow blocks until fewer than n bytes are unsent, or the writer is closed.
func (w *Writer) WaitBelow(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for !w.closed && len(w.queued)+w.writing >= n {
		w.changed.Wait()
	}
}

// Close lets the queued frames leave, and takes no more. It does not wait.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.changed.Broadcast()
}

// Done is closed when the writer has ended.
func (w *Writer) Done() <-chan struct{} { return w.done }

func (w *Writer) run(to io.WriteCloser) {
	defer close(w.done)
	defer to.Close()
	defer w.Close()
	for batch := w.take(nil); len(batch) > 0; batch = w.take(batch) {
		if _, err := to.Write(batch); err != nil {
			return // the other side has gone, which its reader finds out
		}
	}
}

// take swaps a written buffer for the queued one, which is empty only at the end.
func (w *Writer) take(written []byte) (batch []byte) {
	if cap(written) > keptSize {
		written = nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writing = 0
	w.changed.Broadcast()
	for len(w.queued) == 0 && !w.closed {
		w.changed.Wait()
	}
	batch, w.queued, w.writing = w.queued, written[:0], len(w.queued)
	return batch
}
