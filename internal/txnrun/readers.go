package txnrun

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
)

// Planner is txn.Planner.
type Planner[M any] interface {
	Plan(ctx context.Context, previous M, limit int) (metadata M, records int, err error)
}

// BatchEmitter is txn.BatchEmitter.
type BatchEmitter[T, M any] interface {
	EmitBatch(ctx context.Context, metadata M, out *gale.Emitter[T]) error
}

// Part is txn.Part.
type Part[T, P any] struct {
	Records   []T
	Rejected  []gale.DeadLetter
	End       P
	Entries   map[string]P
	Bytes     int
	Busy      bool
	Divisions *event.Divisions
	Ahead     []T
}

// Partitions is a txn.Reader or a txn.Rereader, as its methods.
type Partitions[T, P any] struct {
	List   func(ctx context.Context) ([]string, error)
	Read   func(ctx context.Context, partition string, from P, limit int) (Part[T, P], error)
	Reread func(ctx context.Context, partition string, from, to P) (Part[T, P], error)
}

// Planning returns the Reader of an exact source.
func Planning[M any](planner Planner[M]) Reader {
	return plannedReader[M]{planner, positioned[M]{planner}}
}

// Emitting returns the Emitter of an exact source.
func Emitting[T, M any](source BatchEmitter[T, M]) Emitter[T] { return plannedEmitter[T, M]{source} }

// Buffering returns the Reader of a source that is read in one place, and keeps its records in their batch.
func Buffering[T, P any](instance any, source Partitions[T, P]) Reader {
	return bufferingReader[T, P]{source, positioned[P]{instance}}
}

// Buffered returns the Emitter of such a source.
func Buffered[T any](task gale.Task) (Emitter[T], error) { return bufferedEmitter[T]{task}, nil }

// Reader is the coordinator's side of any source, with its types erased.
type Reader interface {
	instance() any
	partitions(ctx context.Context) ([]string, error)
	// reads names the source's method that extend calls.
	reads() string
	// extend adds up to room records to p, and reports whether p has moved.
	extend(ctx context.Context, p *part, room int) (moved bool, err error)
	// reload gets back the records of a part that an earlier run stored.
	reload(ctx context.Context, p *part) error
	committed(ctx context.Context, partition string, position []byte) error
	// check returns an error if a stored position is not one of this source.
	check(position []byte) error
}

// Emitter runs on each task of a batch spout.
type Emitter[T any] interface {
	instance() any
	emit(ctx context.Context, c *content, out *gale.Emitter[T]) error
}

// isEOF is false for a wrapped EOF, which is a broken connection.
func isEOF(err error) bool { return err == io.EOF } //nolint:errorlint // see above

type plannedReader[M any] struct {
	planner Planner[M]
	positioned[M]
}

func (plannedReader[M]) partitions(context.Context) ([]string, error) { return []string{""}, nil }

func (plannedReader[M]) reads() string { return "Plan" }

func (plannedReader[M]) reload(_ context.Context, p *part) error {
	p.count = p.Records
	return nil
}

// extend plans the whole batch anew, since metadata cannot be joined.
func (r plannedReader[M]) extend(ctx context.Context, p *part, room int) (bool, error) {
	previous, err := DecodePosition[M](p.From)
	if err != nil {
		return false, err
	}
	limit := p.count + room
	metadata, records, planErr := r.planner.Plan(ctx, previous, limit)
	if planErr != nil && !isEOF(planErr) {
		return false, planErr
	}
	to, err := r.advance(p.From, metadata, records)
	if err != nil {
		return false, err
	}
	if to == nil {
		return false, planErr
	}
	p.To, p.count, p.last.busy = to, records, true
	if planErr == nil && records < limit {
		// If nothing follows a short batch, there is no use in waiting for it to fill.
		next, more, err := r.planner.Plan(ctx, metadata, 1)
		if after, _ := r.advance(to, next, more); after != nil {
			p.closed = true
		} else if isEOF(err) {
			planErr = io.EOF
		}
	}
	return false, planErr // never "moved": asking again at once would give the same plan
}

type plannedEmitter[T, M any] struct{ source BatchEmitter[T, M] }

//nolint:unused // called through Emitter[T]
func (e plannedEmitter[T, M]) instance() any { return e.source }

//nolint:unused // called through Emitter[T]
func (e plannedEmitter[T, M]) emit(ctx context.Context, c *content, out *gale.Emitter[T]) error {
	if len(c.Parts) == 0 {
		return nil
	}
	metadata, err := DecodePosition[M](c.Parts[0].To)
	if err != nil {
		return err
	}
	return e.source.EmitBatch(ctx, metadata, out)
}

type bufferingReader[T, P any] struct {
	source Partitions[T, P]
	positioned[P]
}

func (r bufferingReader[T, P]) partitions(ctx context.Context) ([]string, error) {
	return r.source.List(ctx)
}

func (bufferingReader[T, P]) reads() string { return "Read" }

func (r bufferingReader[T, P]) extend(ctx context.Context, p *part, room int) (bool, error) {
	from, err := DecodePosition[P](p.end())
	if err != nil {
		return false, err
	}
	read, readErr := r.source.Read(ctx, p.Partition, from, room)
	if readErr != nil && !isEOF(readErr) {
		return false, readErr
	}
	to, err := r.advance(p.end(), read.End, len(read.Records)+len(read.Rejected))
	if err != nil {
		return false, err
	}
	if to == nil {
		p.last = lastRead{false, read.Busy, read.Divisions, read.Ahead}
		return false, readErr
	}
	for name, position := range read.Entries {
		encoded, err := json.Marshal(position)
		if err != nil {
			return false, fmt.Errorf("the entry %q cannot be stored: %w", name, err)
		}
		p.entries = append(p.entries, Move{Partition: name, To: encoded})
	}
	p.To = to
	r.keep(p, read)
	return true, readErr
}

func (r bufferingReader[T, P]) reload(ctx context.Context, p *part) error {
	from, err := DecodePosition[P](p.From)
	if err != nil {
		return err
	}
	to, err := DecodePosition[P](p.To)
	if err != nil {
		return err
	}
	if listener, ok := r.instance().(interface{ Rereading(map[string]P) }); ok {
		entries := map[string]P{}
		for name, e := range p.Entries {
			if entries[name], err = DecodePosition[P](e.To); err != nil {
				return err
			}
		}
		listener.Rereading(entries)
	}
	read, err := r.source.Reread(ctx, p.Partition, from, to)
	if err != nil && !isEOF(err) {
		return err
	}
	if n := len(read.Records) + len(read.Rejected); n != p.Records {
		return fmt.Errorf("partition %q had %d records from %.200s to %.200s and now has %d; restore that input, or reset the state", p.Partition, p.Records, p.From, p.To, n)
	}
	r.keep(p, read)
	return nil
}

func (bufferingReader[T, P]) keep(p *part, read Part[T, P]) {
	p.buffers, p.last = append(p.buffers, read.Records), lastRead{true, read.Busy, read.Divisions, read.Ahead}
	p.rejected = append(p.rejected, read.Rejected...)
	p.count += len(read.Records) + len(read.Rejected)
	p.bytes += read.Bytes
}

type bufferedEmitter[T any] struct{ task gale.Task }

//nolint:unused // called through Emitter[T]
func (bufferedEmitter[T]) instance() any { return nil }

//nolint:unused // called through Emitter[T]
func (e bufferedEmitter[T]) emit(ctx context.Context, c *content, out *gale.Emitter[T]) error {
	return emitBuffers(ctx, e.task, c, out, func(buffer any) error { return EmitAll(ctx, buffer.([]T), out) })
}

// emitBuffers emits the task's parts: their letters itself, and their records with emit.
//
//nolint:unused // its callers are called through Emitter[T]
func emitBuffers(ctx context.Context, task gale.Task, c *content, out gale.AnyEmitter, emit func(buffer any) error) error {
	for _, p := range c.Parts {
		if p.number%task.Count != task.Index {
			continue
		}
		for _, letter := range p.rejected {
			if err := Reject(ctx, out, letter); err != nil {
				return err
			}
		}
		for _, buffer := range p.buffers {
			if err := emit(buffer); err != nil {
				return err
			}
		}
	}
	return nil
}

const emitsPerCheck = 1024

// EmitAll stops early for an abandoned attempt. While the bolts keep taking
// records the batch is not stuck, so its timeout starts again.
func EmitAll[T any](ctx context.Context, records []T, out *gale.Emitter[T]) error {
	for some := range slices.Chunk(records, emitsPerCheck) {
		if err := ctx.Err(); err != nil {
			return err
		}
		out.Extend()
		for _, record := range some {
			out.Emit(record)
		}
	}
	return nil
}
