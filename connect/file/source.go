package file

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/tail"
	"github.com/gale/gale/txn"
)

// Source returns a source for [txn.AddSpout] that reads each record exactly
// once. Paths are as for [Spout], but cannot be pipes. A later run on the same
// store adds what was appended since. A record that cannot be read goes to
// [txn.DeadLetters].
//
// Without [Follow], a replay is identical, and a file that was rewritten under
// its position is an error. With it the source is opaque, since rotation may
// have removed what a replay would need; such a loss is reported.
func Source[T any](paths []string, format Format[T], options ...Option) txn.Source[Record[T]] {
	settings, paths := newSettings(options), slices.Clone(paths)
	prepare := func(task gale.Task) (*batchReader[T], error) {
		config, err := readerConfig(settings, format, paths, task)
		if err != nil {
			return nil, err
		}
		if settings.positions != "" {
			return nil, errors.New("file: a Source keeps its positions in the transaction's store; leave out Positions")
		}
		config.Stored, config.Exact = true, true
		reader, err := tail.Open(task.Context(), config, nil)
		return &batchReader[T]{decoder: decoder[T]{format: format, maxSize: settings.maxSize}, task: task, reader: reader}, err
	}
	if settings.follow {
		return txn.Opaque[Record[T], batchPosition](prepare)
	}
	return txn.Partitioned[Record[T], batchPosition](prepare)
}

const (
	batchVersion = 1
	maxPartBytes = 4 << 20
	maxIdleWait  = 100 * time.Millisecond
)

// batchPosition covers all the files, as one partition: rotation moves content between names.
type batchPosition struct {
	Version int   `json:"version"`
	Step    int64 `json:"step"` // counts the parts
	// Files is only decoded when the reader is not there already.
	Files json.RawMessage `json:"files,omitempty"`
}

func (p batchPosition) files() (files []tail.File, err error) {
	switch {
	case p.Version == 0 && p.Step == 0 && p.Files == nil:
		return nil, nil
	case p.Version > batchVersion:
		return nil, fmt.Errorf("file: the stored position has version %d, and this release reads up to %d; upgrade gale", p.Version, batchVersion)
	}
	if err = json.Unmarshal(p.Files, &files); err == nil {
		err = checkFiles(files)
	}
	if err != nil {
		return nil, fmt.Errorf("file: the stored position is damaged: %w; restore the store from a backup", err)
	}
	return files, nil
}

type batchReader[T any] struct {
	decoder[T]
	task   gale.Task
	reader *tail.Reader

	placed bool // the reader stands at step
	step   int64
	files  []tail.File // at step
	err    error       // follows what has been returned
	// open has the parts that are not committed, so that a replay need not find them in the files again.
	open      []openPart[T]
	committed int64 // step
	done      int64 // bytes on disk
}

type openPart[T any] struct {
	txn.Part[Record[T], batchPosition]
	weight int64
}

func (p *openPart[T]) count() int { return len(p.Records) + len(p.Rejected) }

func (r *batchReader[T]) Partitions(context.Context) ([]string, error) { return []string{""}, nil }

func (r *batchReader[T]) Read(ctx context.Context, _ string, from batchPosition, limit int) (txn.Part[Record[T], batchPosition], error) {
	var part openPart[T]
	if !r.placed || r.step != from.Step {
		next := slices.IndexFunc(r.open, func(p openPart[T]) bool { return p.End.Step == from.Step+1 })
		if next >= 0 && r.open[next].count() <= limit {
			return r.open[next].Part, nil
		}
		files, err := from.files()
		if err != nil {
			return part.Part, err
		}
		r.reader.Restart(files)
		r.placed, r.step, r.files, r.err = true, from.Step, files, nil
		r.open = slices.DeleteFunc(r.open, func(p openPart[T]) bool { return p.End.Step > from.Step })
	}

	revision, moved := r.reader.Revision(), false
	// The first batch only stores which files are followed. If one with records
	// kept failing, they could be rotated away unknown.
	if r.reader.Follow && r.committed == 0 {
		if r.step > 0 {
			return part.Part, nil
		}
		limit, r.err = 0, r.reader.Look()
	}
	for r.err == nil && part.count() < limit && part.Bytes < maxPartBytes {
		var block *tail.Block
		if block, r.err = r.reader.Next(limit - part.count()); block == nil {
			break
		}
		r.add(&part, block)
		moved = true
	}
	defer r.publish()
	// After an error the reader may be halfway through a survey.
	if moved || revision != r.reader.Revision() && (r.err == nil || errors.Is(r.err, io.EOF)) {
		if files := r.reader.Files(); !reflect.DeepEqual(files, r.files) && len(files)+len(r.files) > 0 {
			return r.seal(part, files)
		}
	}
	if r.err == nil { // each call costs the decoding of a position
		select {
		case <-time.After(min(r.reader.Idle(), maxIdleWait)):
		case <-ctx.Done():
		}
	}
	return part.Part, r.err
}

func (r *batchReader[T]) seal(part openPart[T], files []tail.File) (txn.Part[Record[T], batchPosition], error) {
	encoded, err := json.Marshal(files)
	r.step, r.files = r.step+1, files
	part.End = batchPosition{batchVersion, r.step, encoded}
	r.open = append(r.open, part)
	return part.Part, err
}

func (r *batchReader[T]) Reread(_ context.Context, _ string, from, to batchPosition) (txn.Part[Record[T], batchPosition], error) {
	var part openPart[T]
	start, startErr := from.files()
	end, endErr := to.files()
	if err := cmp.Or(startErr, endErr); err != nil {
		return part.Part, err
	}
	r.placed = false
	blocks, err := r.reader.Reread(start, end)
	for _, block := range blocks {
		r.add(&part, block)
	}
	part.End = to
	return part.Part, err
}

func (r *batchReader[T]) add(part *openPart[T], b *tail.Block) {
	r.start(b)
	part.Records = slices.Grow(part.Records, len(b.Records))
	for i := range b.Records {
		switch value, err := r.decode(b, i); {
		case err == nil:
			part.Records = append(part.Records, newRecord(value, b, i))
		case !errors.Is(err, errNoRecord):
			text, cause := rejection(b, i, err)
			part.Rejected = append(part.Rejected, gale.DeadLetter{Origin: origin(b, i), Value: text, Cause: cause})
		}
	}
	part.Bytes += len(b.Text) + len(b.Records)*int(reflect.TypeFor[Record[T]]().Size())
	part.weight += b.Weight
}

func (r *batchReader[T]) Committed(_ context.Context, _ string, position batchPosition) error {
	r.committed = position.Step
	r.open = slices.DeleteFunc(r.open, func(p openPart[T]) bool {
		if p.End.Step > position.Step {
			return false
		}
		r.done += p.weight
		return true
	})
	r.publish()
	return nil
}

func (r *batchReader[T]) publish() {
	left := r.reader.Unread()
	for _, p := range r.open {
		left += p.weight
	}
	setGauges(r.task, r.reader.Finite(), r.done, left)
}

func (r *batchReader[T]) Close() error {
	r.reader.Close()
	return nil
}
