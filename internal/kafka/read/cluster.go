package read

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Worker is a process's part in a clustered run. Package cluster puts it in the
// run's context, and it learns of each consumer that is opened with that.
type Worker struct {
	App string
	// Group names the consumer group of a batch spout.
	Group          func(spout string) string
	SessionTimeout time.Duration

	mu        sync.Mutex
	consumers []*Consumer
}

type workerKey struct{}

// Into returns a context that has the worker.
func (w *Worker) Into(ctx context.Context) context.Context {
	return context.WithValue(ctx, workerKey{}, w)
}

// WorkerOf returns the context's worker, or nil.
func WorkerOf(ctx context.Context) *Worker {
	w, _ := ctx.Value(workerKey{}).(*Worker)
	return w
}

func (w *Worker) add(c *Consumer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.consumers = append(w.consumers, c)
}

func (w *Worker) all() []*Consumer {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.consumers)
}

// Decoding returns a value for each batch source that is in its decoder, by its
// topics. The value stays the same only while the source stays there.
func (w *Worker) Decoding() map[string]int64 {
	calls := map[string]int64{}
	for _, c := range w.all() {
		if since := c.decoding.Load(); since != 0 {
			calls[c.config.Topics[0]] = since
		}
	}
	return calls
}

// Leave closes the consumers that a hung task could not.
func (w *Worker) Leave() {
	var closing sync.WaitGroup
	for _, c := range w.all() {
		closing.Go(func() { _ = c.Close() }) // at worst the group waits for the session timeout
	}
	closing.Wait()
}
