package redis

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/gale/gale"
)

const lagEvery = time.Second

// lagWatch publishes a source's lag. It asks the server itself, since streams grow while nobody reads.
type lagWatch struct {
	task     gale.Task
	stop     context.CancelFunc
	watching sync.WaitGroup

	mu      sync.Mutex
	streams map[string]*streamCounts
}

// streamCounts are of all the entries that a stream has ever had.
type streamCounts struct {
	added, removed int64
	committed      int64 // -1 until known
}

func watchLag(c *client, task gale.Task, streams []string) *lagWatch {
	ctx, stop := context.WithCancel(task.Context())
	w := &lagWatch{task: task, stop: stop, streams: map[string]*streamCounts{}}
	for _, name := range streams {
		w.streams[name] = &streamCounts{committed: -1}
	}
	w.watching.Go(func() {
		for ticks := time.Tick(lagEvery); ; {
			select {
			case <-ticks:
				w.look(ctx, c, streams)
			case <-ctx.Done():
				return
			}
		}
	})
	return w
}

func (w *lagWatch) look(ctx context.Context, c *client, streams []string) {
	var missing gale.MissingInput
	for _, name := range streams {
		var added, length int64
		reply, err := c.do(ctx, "XINFO", "STREAM", name)
		if list, ok := reply.([]any); ok {
			info := fieldsOf(list)
			added, _ = info["entries-added"].(int64)
			length, _ = info["length"].(int64)
		} else if err == nil || !strings.Contains(err.Error(), "no such key") {
			return // the next read reports it
		}
		if added == 0 {
			missing = append(missing, inputName(name))
		}
		w.update(name, func(s *streamCounts) { s.added, s.removed = added, added-length })
	}
	w.task.Report("missing", missing)
}

func (w *lagWatch) read(stream string, read stretch) {
	w.update(stream, func(s *streamCounts) {
		if s.added = read.added; s.committed < 0 {
			s.committed = read.seen - int64(len(read.entries))
		}
	})
}

func (w *lagWatch) committed(stream string, seen int64) {
	w.update(stream, func(s *streamCounts) { s.committed = seen })
}

func (w *lagWatch) update(stream string, change func(*streamCounts)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.streams[stream] == nil { // an earlier run read it
		return
	}
	change(w.streams[stream])
	var lag int64
	for _, s := range w.streams {
		lag += max(s.added-max(s.committed, s.removed), 0)
	}
	w.task.SetGauge(gale.GaugeLag, float64(lag))
}
