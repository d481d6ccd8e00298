package file

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/durable"
)

const (
	stdout        = "-"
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
	files := new(shared[*sinkFile[T]])
	return func(task gale.Task) (gale.Bolt[T, gale.None], error) {
		w, err := format.writer()
		if err != nil {
			return nil, err
		}
		file, release, err := files.acquire(task, func() (*sinkFile[T], error) { return openSinkFile(task, w, path) })
		if err != nil {
			return nil, err
		}
		task.SetDefault(gale.TickEvery(sinkFlushTime))
		return &sink[T]{task: task, writer: w, file: file, release: release}, nil
	}
}

// sinkFile is the file that a sink's tasks take turns at.
type sinkFile[T any] struct {
	path   string
	writer writer[T] // for its header
	unlock func() error

	mu      sync.Mutex
	printed int64 // to standard output
}

func openSinkFile[T any](task gale.Task, w writer[T], path string) (_ *sinkFile[T], err error) {
	f := &sinkFile[T]{path: path, writer: w, unlock: func() error { return nil }}
	if path == stdout {
		return f, nil
	}
	if f.unlock, err = durable.Lock(path); err != nil {
		return nil, fmt.Errorf("file: %w", err)
	}
	err = withOutput(path, func(o *output) error {
		if err := w.checkHeader(o); err != nil {
			return err
		}
		aside, err := o.mend(w.delimiter)
		if aside != "" {
			loggerOf(task).Warn("the file ended in an unfinished record, which was moved aside", "file", path, "to", aside)
		}
		if err != nil {
			return err
		}
		return o.append(w.headed(o.size, nil))
	})
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *sinkFile[T]) append(text []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.path == stdout {
		n, err := os.Stdout.Write(f.writer.headed(f.printed, text))
		f.printed += int64(n)
		return fileError("standard output", err)
	}
	return gale.Outage(withOutput(f.path, func(o *output) error { return o.append(f.writer.headed(o.size, text)) }))
}

func (f *sinkFile[T]) Close() error { return f.unlock() }

type sink[T any] struct {
	task    gale.Task
	writer  writer[T]
	file    *sinkFile[T]
	release func() error
	text    []byte
	held    []gale.Anchor
	down    bool
}

func (s *sink[T]) Execute(_ context.Context, in gale.Tuple[T], out *gale.Output[gale.None]) (err error) {
	if s.text, err = s.writer.append(s.text, in.Value); err != nil {
		return gale.Permanent(fileError(s.file.path, err))
	}
	if s.held = append(s.held, in.Anchor); len(s.text) >= sinkBytes {
		s.flush(out)
	}
	return nil
}

func (s *sink[T]) Tick(_ context.Context, out *gale.Output[gale.None]) error {
	s.flush(out)
	return nil
}

func (s *sink[T]) Drain(ctx context.Context, out *gale.Output[gale.None]) error {
	return s.Tick(ctx, out)
}

func (s *sink[T]) flush(out *gale.Output[gale.None]) {
	if len(s.held) == 0 {
		return
	}
	err := s.file.append(s.text)
	if errors.Is(err, gale.ErrOutage) || s.down {
		s.down = err != nil
		s.task.SetOutage(err)
	}
	for _, tuple := range s.held {
		if err == nil {
			out.Ack(tuple)
		} else {
			out.Fail(tuple, err)
		}
	}
	s.text, s.held = s.text[:0], s.held[:0]
}

func (s *sink[T]) Close() error { return s.release() }
