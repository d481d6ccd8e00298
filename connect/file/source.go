package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/tail"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/txn"
)

// Source returns a source for [txn.AddSpout] that reads each record exactly
// once. Paths are as for [Spout], but cannot be pipes. A later run on the same
// store adds what was appended since. A record that cannot be read goes to
// [txn.DeadLetters].
//
// Without [Follow], a replay is identical unless its input was changed, and a
// file that was rewritten under its committed position is an error. With it the
// source is opaque, since rotation may have removed what a replay would need;
// such a loss is reported.
//
// Under [txn.Timed] each file keeps its own time, as a partition does.
func Source[T any](paths []string, format Format[T], options ...Option) txn.Source[Record[T]] {
	settings, paths := newSettings(options), slices.Clone(paths)
	prepare := func(task gale.Task) (*watchedReader[T], error) {
		config, err := readerConfig(settings, format, paths, task)
		if err != nil {
			return nil, err
		}
		r := &batchReader[T]{decoders: decoders[T]{format: format, maxSize: settings.maxSize}, task: task, stored: positionSet{}}
		reading := txn.ReadingOf(task.Context())
		if settings.positions != "" {
			config.Exclude = (&positionFile{path: absolute(settings.positions)}).paths()
			if !reading.FromStart {
				r.startFile = settings.positions
			}
		}
		config.Stored, config.Exact, config.Follow = true, true, config.Follow && !reading.ToEnd
		config.Unfinished = settings.follow
		if r.reader, err = tail.Open(task.Context(), config, nil); err != nil {
			return nil, err
		}
		return watch(r), nil
	}
	inputs := make([]string, len(paths))
	for i, path := range paths {
		inputs[i] = absolute(path)
	}
	if settings.follow {
		return txn.Opaque[Record[T], batchPosition](prepare).Named(inputs...)
	}
	return txn.Partitioned[Record[T], batchPosition](prepare).Named(inputs...)
}

const (
	maxPartBytes = 4 << 20
	maxKeptBytes = 8 << 20
	maxIdleWait  = 100 * time.Millisecond
)

type batchReader[T any] struct {
	decoders[T]
	task      gale.Task
	reader    *tail.Reader
	startFile string // of positions
	timed     bool

	begun    bool // it has been told of all that is stored, and has been asked to read
	placed   bool // the reader stands at step
	step     int64
	known    map[int64]bool // the files at step
	unstored []tail.File    // positions at step that have no entries yet
	err      error          // follows what has been returned

	stored    positionSet   // committed
	damage    error         // of what is stored
	committed int64         // step
	done      int64         // bytes on disk
	open      []openPart[T] // those that are not committed
	rereading map[string]batchPosition
}

type openPart[T any] struct {
	txn.Part[Record[T], batchPosition] // without its records, once it is in open
	changes                            []tail.File
	weight                             int64
	count                              int // of its records and letters
	// blocks spare a replay finding them in the files again, unless they have been dropped.
	blocks  []*tail.Block
	dropped bool
}

func (r *batchReader[T]) Partitions(context.Context) ([]string, error) { return []string{""}, nil }

func (r *batchReader[T]) Read(ctx context.Context, _ string, from batchPosition, limit int) (txn.Part[Record[T], batchPosition], error) {
	var part openPart[T]
	if r.timed = txn.ReadingOf(ctx).Timed; !r.placed || r.step != from.Step {
		next := slices.IndexFunc(r.open, func(p openPart[T]) bool { return p.End.Step == from.Step+1 })
		if next >= 0 && r.open[next].count <= limit && !r.open[next].dropped {
			again, read := r.open[next].Part, r.partOf(r.open[next].blocks)
			again.Records, again.Rejected = read.Records, read.Rejected
			return again, nil
		}
		files, err := r.rewind(from)
		if err != nil {
			return part.Part, err
		}
		r.reader.Restart(files)
		r.known = make(map[int64]bool, len(files))
		r.learn(files)
		if r.placed, r.step, r.unstored, r.err = true, from.Step, nil, nil; from.Version < batchVersion {
			r.unstored = files
		}
	}
	r.reader.Progress = func() { txn.Extend(ctx) }
	defer r.publish()

	// The first batch only stores which files are followed. If one with records
	// kept failing, they could be rotated away unknown.
	first := r.reader.Follow && r.committed == 0
	if first {
		if r.step > 0 {
			return txn.Part[Record[T], batchPosition]{Busy: true}, nil
		}
		limit, r.err = 0, r.reader.Look()
	}
	r.fill(ctx, &part, limit)
	r.noteUnread(&part)
	if part.changes = r.reader.Changes(); len(part.changes) > 0 || first && len(r.unstored) > 0 {
		return r.seal(part)
	}
	if r.done += part.weight; r.err == nil && !r.timed { // timers and the lane's other sources would wait too
		_ = backoff.Sleep(ctx, min(r.reader.Idle(), maxIdleWait))
	}
	return part.Part, r.err
}

// rewind forgets the parts after a position, and returns where each file stands at it.
func (r *batchReader[T]) rewind(to batchPosition) ([]tail.File, error) {
	r.begun, r.placed, r.reader.Order = true, false, to.Order
	r.open = slices.DeleteFunc(r.open, func(p openPart[T]) bool { return p.End.Step > to.Step })
	files, err := to.files()
	switch err = cmp.Or(err, r.damage); {
	case err != nil:
		return nil, err
	case to.Version == batchVersion:
		all := maps.Clone(r.stored)
		for _, p := range r.open {
			all.add(p.changes...)
		}
		if len(all) != to.Known {
			return nil, fmt.Errorf("file: the stored position is damaged: it has %d of its %d files; restore the store from a backup", len(all), to.Known)
		}
		return all.list(), nil
	case to.Step == 0 && r.startFile != "":
		start, err := loadPositions(r.startFile)
		if err != nil {
			return nil, err
		}
		return start.current.list(), nil
	}
	return files, nil
}

func (r *batchReader[T]) learn(files []tail.File) {
	for _, file := range files {
		r.known[file.ID] = true
	}
}

func (r *batchReader[T]) seal(part openPart[T]) (_ txn.Part[Record[T], batchPosition], err error) {
	part.changes, r.unstored = append(r.unstored, part.changes...), nil
	r.step++
	r.learn(part.changes)
	part.End = batchPosition{Version: batchVersion, Step: r.step, Order: r.reader.Order, Known: len(r.known)}
	part.Entries, err = entriesOf(part.changes)
	r.keep(part)
	return part.Part, err
}

// keep adds an open part. A transaction may span many, so of files that are
// read once, which are not about to be rotated away, only the last keep their blocks.
func (r *batchReader[T]) keep(part openPart[T]) {
	part.count, part.Records, part.Rejected = len(part.Records)+len(part.Rejected), nil, nil
	r.open = append(r.open, part)
	for i, bytes := len(r.open)-1, 0; i >= 0 && !r.reader.Follow && !r.open[i].dropped; i-- {
		if bytes += r.open[i].Bytes; bytes > maxKeptBytes {
			r.open[i].blocks, r.open[i].dropped = nil, true
		}
	}
}

func (r *batchReader[T]) Rereading(entries map[string]batchPosition) { r.rereading = entries }

func (r *batchReader[T]) Reread(ctx context.Context, _ string, from, to batchPosition) (txn.Part[Record[T], batchPosition], error) {
	var part openPart[T]
	r.timed = txn.ReadingOf(ctx).Timed
	start, startErr := r.rewind(from)
	end, err := to.files()
	for _, entry := range r.rereading {
		files, entryErr := entry.files()
		part.changes, err = append(part.changes, files...), cmp.Or(err, entryErr)
	}
	if err = cmp.Or(startErr, err); err != nil {
		return part.Part, err
	}
	if to.Version == batchVersion {
		all := positionSet{}
		all.add(slices.Concat(start, part.changes)...)
		end = all.list()
	}
	r.reader.Progress = func() { txn.Extend(ctx) }
	blocks, err := r.reader.Reread(start, end)
	if err == nil && to.Version == batchVersion && r.reader.Order != to.Order {
		err = errors.New("file: the format or its options are not those that began the batch")
	} else if err != nil && !errors.Is(err, tail.ErrChanged) {
		return part.Part, err
	}
	if err != nil {
		return part.Part, fmt.Errorf("%w: %w", txn.ErrChanged, err)
	}
	read := r.partOf(blocks)
	read.changes, read.End = part.changes, to
	r.keep(read)
	return read.Part, nil
}

func (r *batchReader[T]) Committed(_ context.Context, name string, position batchPosition) error {
	if name != "" {
		if !r.begun { // later on, the open parts have them
			files, err := position.files()
			r.stored.add(files...)
			r.damage = cmp.Or(r.damage, err)
		}
		return nil
	}
	r.committed = position.Step
	r.open = slices.DeleteFunc(r.open, func(p openPart[T]) bool {
		if p.End.Step > position.Step {
			return false
		}
		r.stored.add(p.changes...)
		r.done += p.weight
		return true
	})
	r.publish()
	return nil
}

func (r *batchReader[T]) publish() {
	if !r.reader.Surveyed() { // it does not know what is left
		return
	}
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
