package file

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/bulk"
)

const (
	sinkBytes     = 1 << 20
	sinkFlushTime = 100 * time.Millisecond
)

// Sink returns a bolt that appends its input to the file at path, at least once.
// It writes at each tick, 100 ms by default, or after a megabyte, and acks when
// the file is synced. All its tasks share the file. The path "-" is standard
// output, which is not synced.
//
// In a transactional topology use [Committer].
func Sink[T any](path string, format Format[T]) func(gale.Task) (gale.Bolt[T, gale.None], error) {
	return newSink(path, format, false)
}

// ReplacingSink is [Sink] for a topology that makes all its output anew in each
// run, such as totals. It writes to a hidden file, which takes the place of the one
// at path when the run ends, all at once. If the run is stopped or fails, the
// old file stays, and the log names the hidden one.
func ReplacingSink[T any](path string, format Format[T]) func(gale.Task) (gale.Bolt[T, gale.None], error) {
	return newSink(path, format, path != stdout)
}

func newSink[T any](path string, format Format[T], replace bool) func(gale.Task) (gale.Bolt[T, gale.None], error) {
	files := new(shared[*sinkFile[T]])
	return func(task gale.Task) (gale.Bolt[T, gale.None], error) {
		w, err := format.writer()
		if err != nil {
			return nil, err
		}
		file, release, err := files.acquire(task, func() (*sinkFile[T], error) { return openSinkFile(task, w, path, replace) })
		if err != nil {
			return nil, err
		}
		records := &sinkRecords[T]{writer: w, file: file}
		return &sink[T]{bulkSink: bulk.NewSink(task, records, sinkFlushTime).(bulkSink[T]), task: task, records: records, release: release}, nil
	}
}

type bulkSink[T any] interface {
	gale.Bolt[T, gale.None]
	gale.Ticker[*gale.Output[gale.None]]
	gale.Drainer[*gale.Output[gale.None]]
	io.Closer
}

// sink tells the file whether its task has written all that the run had for it.
type sink[T any] struct {
	bulkSink[T]
	task    gale.Task
	records *sinkRecords[T]
	release func() error
	drained bool
}

func (s *sink[T]) Drain(ctx context.Context, out *gale.Output[gale.None]) error {
	s.drained = true
	return s.bulkSink.Drain(ctx, out)
}

func (s *sink[T]) Close() error {
	if !s.drained || s.records.lost || len(s.records.ends) > 0 || s.task.Interrupted() != nil {
		s.records.file.incomplete.Store(true)
	}
	return errors.Join(s.bulkSink.Close(), s.release())
}

// sinkRecords is the text that one task has yet to write.
type sinkRecords[T any] struct {
	writer  writer[T]
	file    *sinkFile[T]
	text    []byte
	ends    []int // of the records in text
	printed int   // bytes that a failed write has left on standard output
	failing bool
	lost    bool // a write was given up
}

func (r *sinkRecords[T]) Add(value T) (full bool, err error) {
	if r.text, err = r.writer.append(r.text, value); err != nil {
		return false, gale.Permanent(fileError(r.file.path, err))
	}
	r.ends = append(r.ends, len(r.text))
	return len(r.text) >= sinkBytes, nil
}

func (r *sinkRecords[T]) Write(_ context.Context, items []int) (err error) {
	text := r.text
	if len(items) < len(r.ends) {
		text = nil
		starts := append([]int{0}, r.ends...)
		for _, i := range items {
			text = append(text, r.text[starts[i]:r.ends[i]]...)
		}
	}
	if r.file.path == stdout {
		var n int
		n, err = r.file.print(text[r.printed:])
		r.printed += n
	} else {
		err = r.file.append(text)
	}
	r.failing = err != nil
	return err
}

func (r *sinkRecords[T]) Clear() {
	r.text, r.ends, r.printed, r.lost = r.text[:0], r.ends[:0], 0, r.lost || r.failing
}
