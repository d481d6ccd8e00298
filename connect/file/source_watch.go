package file

import (
	"context"
	"sync"
	"time"

	"github.com/gale/gale/txn"
)

const watchEvery = 500 * time.Millisecond

// watchedReader keeps an eye on followed files while nobody reads, as in a pause
// or behind a slow commit. So the lag is always that of the files as they are.
type watchedReader[T any] struct {
	*batchReader[T]
	mu       sync.Mutex // held during each use of the batchReader
	stop     context.CancelFunc
	watching sync.WaitGroup
}

func watch[T any](r *batchReader[T]) *watchedReader[T] {
	ctx, stop := context.WithCancel(r.task.Context())
	w := &watchedReader[T]{batchReader: r, stop: stop}
	if r.reader.Follow {
		w.watching.Go(func() {
			for ticks := time.Tick(watchEvery); ; {
				select {
				case <-ticks:
					w.look()
				case <-ctx.Done():
					return
				}
			}
		})
	}
	return w
}

func (w *watchedReader[T]) look() {
	if !w.mu.TryLock() { // the call in progress publishes
		return
	}
	defer w.mu.Unlock()
	if w.placed && w.err == nil {
		w.err = w.reader.Look()
		w.publish()
	}
}

func (w *watchedReader[T]) Read(ctx context.Context, name string, from batchPosition, limit int) (txn.Part[Record[T], batchPosition], error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.batchReader.Read(ctx, name, from, limit)
}

func (w *watchedReader[T]) Reread(ctx context.Context, name string, from, to batchPosition) (txn.Part[Record[T], batchPosition], error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.batchReader.Reread(ctx, name, from, to)
}

func (w *watchedReader[T]) Committed(ctx context.Context, name string, position batchPosition) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.batchReader.Committed(ctx, name, position)
}

func (w *watchedReader[T]) Close() error {
	w.stop()
	w.watching.Wait()
	return w.batchReader.Close()
}
