package txnrun

import (
	"context"
	"errors"
	"slices"

	"github.com/gale/gale"
)

// Detour is txn.Detour.
func Detour[T any](source Source[T], partition string, detour Source[T], taken bool) Source[T] {
	if source.NewReader == nil || detour.NewReader == nil {
		return Source[T]{Mistake: errors.Join(source.Mistake, detour.Mistake)}
	}
	if detour.timing != nil {
		return Source[T]{Mistake: errors.New("a detour has no time of its own; have it emit events that are stamped already")}
	}
	joined := source
	joined.InOrder, joined.detour, joined.detoured = nil, partition, taken
	joined.NewReader = func(task gale.Task) (Reader, error) {
		side, err := detour.NewReader(task)
		if err != nil {
			return nil, err
		}
		if taken {
			return &detourReader{Reader: side, partition: partition, open: func() (Reader, error) { return source.NewReader(task) }}, nil
		}
		main, err := source.NewReader(task)
		return mainReader{main, side, partition}, errors.Join(err, closeInstance(side.instance()))
	}
	joined.NewEmitter = func(task gale.Task) (Emitter[T], error) {
		main, err := source.NewEmitter(task)
		if err != nil {
			return nil, err
		}
		side, err := detour.NewEmitter(task)
		return detourEmitter[T]{main, side, partition}, err
	}
	return joined
}

// Reads reports whether the batch has a stretch of a partition.
func (b OpenBatch) Reads(partition string) bool {
	c, err := decodeContent(b)
	return err == nil && slices.ContainsFunc(c.Parts, func(p *part) bool {
		_, local := splitName(p.Partition)
		return local == partition
	})
}

// mainReader reads a source whose lane also has a position in a detour.
type mainReader struct {
	Reader
	side      Reader // closed: it only knows its positions
	partition string
}

func (r mainReader) check(position []byte) error {
	if r.side.check(position) == nil {
		return nil
	}
	return r.Reader.check(position)
}

func (r mainReader) committed(ctx context.Context, partition string, position []byte) error {
	if partition == r.partition {
		return nil
	}
	return r.Reader.committed(ctx, partition, position)
}

func (r mainReader) reload(ctx context.Context, p *part) error {
	if p.Partition == r.partition {
		return gale.Permanent(errors.New("an earlier run left a batch of the detour open; finish it with a run that takes the detour"))
	}
	return r.Reader.reload(ctx, p)
}

// detourReader reads the detour.
type detourReader struct {
	Reader
	partition string
	open      func() (Reader, error)
	main      Reader // nil until an open batch needs it
	// stored is what main has yet to be told is committed.
	stored map[string][]byte
}

func (r *detourReader) instance() any { return r }

func (r *detourReader) partitions(context.Context) ([]string, error) {
	return []string{r.partition}, nil
}

// check cannot know the source's positions. They stay as they are.
func (r *detourReader) check([]byte) error { return nil }

func (r *detourReader) committed(ctx context.Context, partition string, position []byte) error {
	switch {
	case partition == r.partition:
		return r.Reader.committed(ctx, partition, position)
	case r.main != nil:
		return r.main.committed(ctx, partition, position)
	case r.stored == nil:
		r.stored = map[string][]byte{}
	}
	r.stored[partition] = position
	return nil
}

func (r *detourReader) reload(ctx context.Context, p *part) error {
	if p.Partition == r.partition {
		return r.Reader.reload(ctx, p)
	}
	if r.main == nil {
		main, err := r.open()
		if err != nil {
			return err
		}
		r.main = main
	}
	for partition, position := range r.stored {
		if err := r.main.committed(ctx, partition, position); err != nil {
			return err
		}
		delete(r.stored, partition)
	}
	return r.main.reload(ctx, p)
}

func (r *detourReader) Close() error {
	err := closeInstance(r.Reader.instance())
	if r.main != nil {
		err = errors.Join(err, closeInstance(r.main.instance()))
	}
	return err
}

type detourEmitter[T any] struct {
	main, side Emitter[T]
	partition  string
}

//nolint:unused // called through Emitter[T]
func (e detourEmitter[T]) instance() any { return e }

func (e detourEmitter[T]) Close() error {
	return errors.Join(closeInstance(e.main.instance()), closeInstance(e.side.instance()))
}

// emit relies on a batch having only the detour's part, or only the source's.
//
//nolint:unused // called through Emitter[T]
func (e detourEmitter[T]) emit(ctx context.Context, c *content, out *gale.Emitter[T]) error {
	if len(c.Parts) > 0 && c.Parts[0].Partition == e.partition {
		return e.side.emit(ctx, c, out)
	}
	return e.main.emit(ctx, c, out)
}
