package txn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/txnrun"
)

// Source is the input of a batch spout, made by [Exact], [Partitioned] or [Opaque].
//
// All three describe their progress with a value of their own type, a position
// or a batch's metadata. It is stored as JSON, so it must survive encoding/json,
// and is refused if it has unknown fields. Its zero value is the beginning.
//
// Their methods are called one at a time. They return promptly: an empty result
// means that there is nothing yet, and [io.EOF] that there never will be. A call's
// context ends when it has made no progress for the message timeout (see [Extend]),
// and the call is made again, with twice the time. So is one whose error is marked
// with [gale.Outage]; any other error ends the run once the earlier batches are
// committed. An instance that is an [io.Closer] is closed.
type Source[T any] struct {
	run    txnrun.Source[T]
	inputs []string
}

// Named returns the source with names for what it reads: absolute paths or globs for
// files, and any other text for the rest. A new spout may add to a result that
// another has fed only if their names show that the input differs. The ready sources have names.
func (s Source[T]) Named(inputs ...string) Source[T] {
	s.inputs = slices.Clone(inputs)
	return s
}

// Planner is the coordinating half of an [Exact] source.
type Planner[M any] interface {
	// Plan describes the batch that follows previous, and says how many records
	// it has, at most limit. A plan may be discarded, so Plan must consume nothing.
	// With no records, and metadata that is zero or equal to previous, there is no batch.
	Plan(ctx context.Context, previous M, limit int) (metadata M, records int, err error)
}

// BatchEmitter is the parallel half of an [Exact] source.
type BatchEmitter[T, M any] interface {
	// EmitBatch emits this task's share of a batch. For the same metadata, the
	// tasks together must emit the same records, however many tasks there are.
	// An error fails the attempt.
	EmitBatch(ctx context.Context, metadata M, out *gale.Emitter[T]) error
}

// Exact returns a source whose batches are planned in one place, stored, and
// then emitted by all the spout's tasks. A replay is identical.
func Exact[T, M any, P Planner[M], E BatchEmitter[T, M]](newPlanner func(gale.Task) (P, error), newEmitter func(gale.Task) (E, error)) Source[T] {
	if newPlanner == nil || newEmitter == nil {
		return Source[T]{}
	}
	return Source[T]{run: txnrun.Source[T]{
		NewReader: func(task gale.Task) (txnrun.Reader, error) {
			planner, err := newPlanner(task)
			return txnrun.Planning[M](planner), err
		},
		NewEmitter: func(task gale.Task) (txnrun.Emitter[T], error) {
			e, err := newEmitter(task)
			return txnrun.Emitting[T, M](e), err
		},
	}}
}

// Part is a stretch of one partition.
type Part[T, P any] struct {
	// Records are kept until their batch commits, and must not be changed.
	Records []T
	// Rejected is input that could not become a record. It goes to [DeadLetters].
	Rejected []gale.DeadLetter
	// End is the position after the stretch. It may move although there are no
	// records. An empty Part may leave it zero.
	End P
	// Entries are stored by name beside End, and commit with it. They are for a
	// position too large to write whole each time, such as that of many files. An
	// entry keeps its value until a later Part has it again. A [CommitListener]
	// is told of entries as of partitions, whose names they must not have.
	Entries map[string]P
	// Bytes is roughly the memory that the records take. A batch closes at 16 MiB, or with a [BatchSize] at 32.
	Bytes int

	// The rest matters only to a [Timed] source, and may be left out unless [Reading].Timed is set.

	// Busy says that the partition has more input, or may have, even if the Part is empty. It is then not quiet.
	Busy bool
	// Divisions is for a partition made of several inputs that each keep their own
	// time, such as files. Every Part of such a partition has it, an empty one too.
	Divisions *event.Divisions
	// Ahead may have the first records of the divisions in Divisions.Unread, as many of each as that says.
	// A division that has not been read then holds the watermark only at its first record.
	Ahead []T
}

// Reader is an [Opaque] source. P is a position within a partition.
type Reader[T, P any] interface {
	// Partitions lists the partitions, by names that last. It is called before
	// each batch, so more may appear, until all that are listed have returned
	// io.EOF. A source that has only one returns [""].
	Partitions(ctx context.Context) ([]string, error)
	// Read returns up to limit records that follow a position: usually the End of
	// the last Part, but after a failure an earlier one.
	Read(ctx context.Context, partition string, from P, limit int) (Part[T, P], error)
}

// Rereader is a [Partitioned] source.
type Rereader[T, P any] interface {
	Reader[T, P]
	// Reread returns just what Read gave, in one or more calls of an earlier
	// run, between two positions. It may block. If that is gone, it returns an
	// error, which ends the run unless it is [ErrChanged].
	Reread(ctx context.Context, partition string, from, to P) (Part[T, P], error)
}

// ErrChanged, from Reread, gives up a batch whose input was corrected or taken
// away, and the open ones after it. The source is read anew in their place. If
// the batch may have been written in part, its attempts are [Attempt.Opaque].
var ErrChanged = txnrun.ErrChanged

// EntryListener is a [Rereader] that needs the [Part.Entries] of a stretch to read it again.
type EntryListener[P any] interface {
	// Rereading is called before Reread.
	Rereading(entries map[string]P)
}

// Partitioned returns a source whose batches take a stretch of each partition.
// The stretches are stored before any emit, and a replay is identical. One
// instance reads; each partition is emitted by one of the spout's tasks.
func Partitioned[T, P any, R Rereader[T, P]](prepare func(gale.Task) (R, error)) Source[T] {
	source := Opaque(prepare)
	source.run.Opaque = false
	return source
}

// Opaque is like [Partitioned] for a source that cannot repeat itself. A replay
// reads on from where the batch before it ended, and may get other records.
func Opaque[T, P any, R Reader[T, P]](prepare func(gale.Task) (R, error)) Source[T] {
	if prepare == nil {
		return Source[T]{}
	}
	newReader := func(task gale.Task) (txnrun.Reader, error) {
		source, err := prepare(task)
		if err != nil {
			return nil, err
		}
		return txnrun.Buffering(source, txnrun.Partitions[T, P]{
			List: func(ctx context.Context) ([]string, error) { return source.Partitions(ctx) },
			Read: func(ctx context.Context, partition string, from P, limit int) (txnrun.Part[T, P], error) {
				part, err := source.Read(ctx, partition, from, limit)
				return txnrun.Part[T, P](part), err
			},
			Reread: func(ctx context.Context, partition string, from, to P) (txnrun.Part[T, P], error) {
				part, err := any(source).(Rereader[T, P]).Reread(ctx, partition, from, to)
				return txnrun.Part[T, P](part), err
			},
		}), nil
	}
	return Source[T]{run: txnrun.Source[T]{Opaque: true, NewReader: newReader, InOrder: newReader, NewEmitter: txnrun.Buffered[T]}}
}

// Extend, given the context of a call to a source, says that the call is making
// progress, and so restarts its timeout.
func Extend(ctx context.Context) { txnrun.Extend(ctx) }

// CommitListener is a [Planner] or [Reader] that wants to know what is
// committed, to let go of input or to report its lag. It is told after each
// commit, and of the stored positions at the start. An error is only reported.
type CommitListener[P any] interface {
	Committed(ctx context.Context, partition string, position P) error
}

// Assigned is a [Reader] whose partitions are shared out among several
// processes. Partitions lists those that this process has now, and each is a
// lane of its own. A lane that is fenced while still listed is claimed again.
type Assigned interface {
	// Released says that a partition's lane has ended: it was no longer listed,
	// or the run is stopping, and its open batches are committed or given up.
	Released(partition string)
}

// FromSlice returns an exact source over records. A later run on the same store
// continues where this one ended, so it must be given the same records, or more.
func FromSlice[T any](records []T) Source[T] {
	prepare := func(task gale.Task) (sliceSource[T], error) { return sliceSource[T]{records, task}, nil }
	source := Exact(prepare, prepare)
	source.run.InOrder = Partitioned(prepare).run.NewReader
	return source
}

type sliceSource[T any] struct {
	records []T
	task    gale.Task
}

const sliceRangeVersion = 1

type sliceRange struct {
	Version int `json:"version"`
	From    int `json:"from"`
	To      int `json:"to"`
}

func (s sliceSource[T]) check(r sliceRange) error {
	if r.Version > sliceRangeVersion {
		return fmt.Errorf("the stored range has format version %d, and this gale reads up to %d; upgrade gale", r.Version, sliceRangeVersion)
	}
	if r.From < 0 || r.From > r.To || r.Version < 1 && r != (sliceRange{}) {
		return errors.New("the stored range is damaged; restore the store or reset the state")
	}
	if r.To > len(s.records) {
		return fmt.Errorf("the store has got to record %d and the slice has only %d; pass the same records, or use a fresh store", r.To, len(s.records))
	}
	return nil
}

func (s sliceSource[T]) Plan(_ context.Context, previous sliceRange, limit int) (sliceRange, int, error) {
	if err := s.check(previous); err != nil {
		return sliceRange{}, 0, err
	}
	n := min(len(s.records)-previous.To, limit)
	if n == 0 {
		return sliceRange{}, 0, io.EOF
	}
	return sliceRange{sliceRangeVersion, previous.To, previous.To + n}, n, nil
}

func (s sliceSource[T]) EmitBatch(ctx context.Context, r sliceRange, out *gale.Emitter[T]) error {
	if err := s.check(r); err != nil {
		return gale.Permanent(err)
	}
	all := s.records[r.From:r.To]
	return txnrun.EmitAll(ctx, all[len(all)*s.task.Index/s.task.Count:len(all)*(s.task.Index+1)/s.task.Count], out)
}

// Partitions, Read and Reread give the records in order, as [Timed] needs them.
func (sliceSource[T]) Partitions(context.Context) ([]string, error) { return []string{""}, nil }

func (s sliceSource[T]) Read(ctx context.Context, _ string, from sliceRange, limit int) (Part[T, sliceRange], error) {
	to, n, err := s.Plan(ctx, from, limit)
	if err != nil {
		return Part[T, sliceRange]{}, err
	}
	if to.To == len(s.records) {
		err = io.EOF
	}
	return Part[T, sliceRange]{Records: s.records[to.From:][:n], End: to}, err
}

func (s sliceSource[T]) Reread(_ context.Context, _ string, from, to sliceRange) (Part[T, sliceRange], error) {
	if err := errors.Join(s.check(to), s.check(sliceRange{to.Version, from.To, to.To})); err != nil {
		return Part[T, sliceRange]{}, err
	}
	return Part[T, sliceRange]{Records: s.records[from.To:to.To], End: to}, nil
}
