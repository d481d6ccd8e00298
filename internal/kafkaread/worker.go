package kafkaread

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Worker is a process's part in a clustered run. Package cluster puts it in the
// run's context, and it learns of each consumer that is opened with that.
type Worker struct {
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

// trim deletes what the group is known to have committed.
func (c *Consumer) trim(ctx context.Context) {
	var offsets kadm.Offsets
	var claims []*Claim
	c.mu.Lock()
	for _, p := range c.listed {
		if p.committed > p.trimmed && !p.leaving {
			offsets.AddOffset(p.Topic, p.Number, p.committed, -1)
			claims = append(claims, p)
		}
	}
	c.mu.Unlock()
	if len(claims) == 0 {
		return
	}
	deleted, err := kadm.NewClient(c.admin).DeleteRecords(ctx, offsets)
	if err == nil {
		err = deleted.Error()
	}
	if err != nil {
		if c.ctx.Err() == nil && c.Err() == nil { // an outage is reported already
			c.config.Logger.Warn("kafka: cannot trim the topic; it grows until that works", "topic", c.config.Topics[0], "error", err)
		}
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range claims {
		p.trimmed = offsets[p.Topic][p.Number].At
	}
}
