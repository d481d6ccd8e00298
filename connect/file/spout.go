package file

import (
	"context"
	"errors"
	"slices"

	"github.com/gale/gale"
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
		feed, release, err := feeds.acquire(task, func() (*feed, error) { return openFeed(task, config, settings.positions) })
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
	next    int // in current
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
		s.start(p.Block)
	}
	p, from := s.current, s.next
	s.next = min(from+out.Room(), len(p.Records))
	for i := from; i < s.next; i++ {
		value, err := s.decode(p.Block, i)
		switch {
		case err == nil:
			out.Emit(newRecord(value, p.Block, i), ID{p, i})
		case errors.Is(err, errNoRecord):
			s.Ack(ID{p, i})
			out.WakeAfter(0)
		default:
			text, cause := rejection(p.Block, i, err)
			out.Reject(text, ID{p, i}, cause)
		}
	}
	if s.next == len(p.Records) {
		s.current = nil
	}
	return nil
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
