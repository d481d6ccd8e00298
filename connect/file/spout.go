package file

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/tail"
)

// Spout returns a spout that reads records at least once. A path names a file,
// a directory, a glob, or with "-" standard input. Files compressed with gzip or
// zstd are unpacked.
//
// Failed records are replayed by [gale.Retry], which is switched on. A record
// that cannot be read goes to the [gale.DeadLetters] handler with a
// [*RecordError]; with no handler it ends the run.
//
// Several tasks share the records among them. One task emits a file's records in order.
func Spout[T any](paths []string, format Format[T], options ...Option) func(gale.Task) (gale.Spout[Record[T], ID], error) {
	settings, paths, feeds := newSettings(options), slices.Clone(paths), new(shared[*feed])
	return func(task gale.Task) (gale.Spout[Record[T], ID], error) {
		config, err := readerConfig(settings, format, paths, task)
		if err != nil {
			return nil, err
		}
		var ahead func(*tail.Block) (func(), any)
		if format.concurrent && runtime.GOMAXPROCS(0) > task.Count {
			ahead = (&decoders[T]{format: format, maxSize: settings.maxSize}).decodeAhead
		}
		feed, release, err := feeds.acquire(task, func() (*feed, error) { return openFeed(task, config, settings.positions, ahead) })
		if err != nil {
			return nil, err
		}
		task.SetDefault(gale.Retry(gale.RetryPolicy{}))
		return &spout[T]{feed: feed, release: release, wake: feed.subscribe(), decoder: decoder[T]{format: format, maxSize: settings.maxSize}}, nil
	}
}

// ID is how a [Spout] knows a record. It prints as the file and line.
type ID struct {
	block *openBlock
	index int
}

func (id ID) String() string {
	if id.block == nil {
		return "no record"
	}
	return origin(id.block.Block, id.index)
}

type spout[T any] struct {
	decoder[T]
	feed    *feed
	release func() error
	wake    <-chan struct{}
	current *openBlock
	next    int          // in current
	decoded *decoding[T] // what is left of current, if it was decoded ahead
}

func (s *spout[T]) Next(_ context.Context, out *gale.SpoutOutput[Record[T], ID]) error {
	if s.current == nil {
		p, err := s.feed.take()
		if p == nil {
			out.WakeOn(s.wake)
			return err
		}
		s.current, s.next = p, 0
		p.begin()
		if s.decoded, _ = p.decoded.(*decoding[T]); s.decoded != nil {
			p.decoded = nil
			s.decoded.wait()
		} else {
			s.start(p.Block)
		}
	}
	p, from := s.current, s.next
	s.next = min(from+out.Room(), len(p.Records))
	if d := s.decoded; d == nil {
		for i := from; i < s.next; i++ {
			if value, err := s.decode(p.Block, i); err == nil {
				out.Emit(newRecord(value, p.Block, i), ID{p, i})
			} else {
				s.refuse(ID{p, i}, err, out)
			}
		}
	} else {
		for i := from; i < s.next; i++ {
			if len(d.failures) == 0 || d.failures[0].index != i {
				out.Emit(d.records[0], ID{p, i})
				d.records = d.records[1:]
			} else {
				s.refuse(ID{p, i}, d.failures[0].err, out)
				d.failures = d.failures[1:]
			}
		}
	}
	if s.next == len(p.Records) {
		s.current, s.decoded = nil, nil
	}
	return nil
}

func (s *spout[T]) refuse(id ID, err error, out *gale.SpoutOutput[Record[T], ID]) {
	if errors.Is(err, errNoRecord) {
		s.Ack(id)
		out.WakeAfter(0)
		return
	}
	text, cause := rejection(id.block.Block, id.index, err)
	out.Reject(text, id, cause)
}

func (s *spout[T]) Ack(id ID) {
	switch p := id.block; {
	case p.ack(id.index):
		s.feed.finish(p)
	case p.open == p.showAt:
		s.feed.finishPart(p.advance())
	}
}

// Fail is only called when the run stops. The position stays before the record.
func (s *spout[T]) Fail(ID, error) {}

func (s *spout[T]) Close() error { return s.release() }
