package redis

import (
	"context"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/bulk"
)

const (
	writeEvery  = 20 * time.Millisecond
	writeTuples = 4096
)

// Sink is [Committer] for a plain topology, and so at least once: a tuple that
// is replayed adds again. Add it with [gale.AddBolt]. It writes every 4,096
// tuples, or at each tick, 20 ms apart by default, and acks after the write.
//
// An error from update fails the tuple. So does a change that Redis cannot make,
// such as one to a key of another type: for good, and without the tuples around it.
// Any other error is an outage.
func Sink[T any](url string, update func(T, *Changes) error, options ...Option) func(gale.Task) (gale.Bolt[T, gale.None], error) {
	s := newSettings(options)
	return func(task gale.Task) (gale.Bolt[T, gale.None], error) {
		if update == nil {
			return nil, errNoUpdate
		}
		client, err := connect(task, url, s)
		if err != nil {
			return nil, err
		}
		return bulk.NewSink(task, &writer[T]{client: client, update: update, ends: []int{0}, recent: map[cell]place{}}, writeEvery), nil
	}
}

// rememberedPlaces is far more than the tuples that can be on their way at once.
const rememberedPlaces = 1 << 18

type writer[T any] struct {
	*client
	update  func(T, *Changes) error
	changes Changes
	ends    []int // item i has the changes from ends[i] to ends[i+1]
	// The places of the values that were set last, so that a straggler does not overwrite them.
	recent, older map[cell]place
}

func (w *writer[T]) Add(tuple T) (full bool, err error) {
	if err = collect(&w.changes, w.update, tuple); err == nil {
		w.ends = append(w.ends, len(w.changes.list))
	}
	return len(w.ends) > writeTuples, err
}

func (w *writer[T]) Write(ctx context.Context, items []int) error {
	total := newTally()
	for _, item := range items {
		for _, c := range w.changes.list[w.ends[item]:w.ends[item+1]] {
			if c.set && (isBehind(c, w.recent) || isBehind(c, w.older)) {
				continue
			}
			if err := total.add(c); err != nil {
				return err
			}
		}
	}
	changes := total.changes()
	if len(changes) == 0 {
		return nil
	}
	// A write that is cut off may still take effect, and the next try would add again.
	if _, err := w.apply(context.WithoutCancel(ctx), changes, marker{}, modeWrite); err != nil {
		return err
	}
	if len(w.recent) >= rememberedPlaces {
		w.recent, w.older = map[cell]place{}, w.recent
	}
	for _, c := range changes {
		if c.set && c.place != (place{}) {
			w.recent[c.cell] = c.place
		}
	}
	return nil
}

func isBehind(c change, places map[cell]place) bool {
	latest, known := places[c.cell]
	return known && c.place.Compare(latest) < 0
}

func (w *writer[T]) Clear() {
	clear(w.changes.list)
	w.changes.list, w.ends = w.changes.list[:0], w.ends[:1]
}
