package txn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gale/gale"
)

// reader is a Planner or a Reader with its types erased.
type reader interface {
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

// emitter runs on each task of a batch spout.
type emitter[T any] interface {
	instance() any
	emit(ctx context.Context, c *content, out *gale.Emitter[T]) error
}

func decodePosition[P any](stored []byte) (position P, err error) {
	if len(stored) == 0 {
		return position, nil
	}
	err = decodeStrictly(stored, &position)
	if string(bytes.TrimSpace(stored)) == "null" { // decodes into anything, as the beginning
		if zero, _ := json.Marshal(position); string(zero) != "null" {
			err = errors.New("it is null")
		}
	}
	if err == nil {
		return position, nil
	}
	// A later format may have other fields, so its source never gets to see the version.
	var header struct{ Version int }
	if json.Unmarshal(stored, &header) == nil && header.Version > 1 {
		return position, gale.Permanent(fmt.Errorf("the stored position %.200s has format version %d, which this source cannot read: %w; use the release that stored it", stored, header.Version, err))
	}
	return position, gale.Permanent(fmt.Errorf("the stored position %.200s is not one of this source: %w; use the source that stored it, or a new name for the spout", stored, err))
}

// positioned is what both readers do with positions of type P.
type positioned[P any] struct{ source any }

func (s positioned[P]) instance() any { return s.source }

func (s positioned[P]) committed(ctx context.Context, partition string, stored []byte) error {
	listener, ok := s.source.(CommitListener[P])
	if !ok {
		return nil
	}
	position, err := decodePosition[P](stored)
	if err != nil {
		return err
	}
	return listener.Committed(ctx, partition, position)
}

func (positioned[P]) check(stored []byte) error {
	_, err := decodePosition[P](stored)
	return err
}

// advance encodes the position that a source reached from a stored one. It
// returns nil if the source had nothing new.
func (positioned[P]) advance(stored []byte, to P, records int) ([]byte, error) {
	from, err := decodePosition[P](stored) // anew, since the source may have changed its copy into to
	if err != nil {
		return nil, err
	}
	var encoded [3][]byte
	for i, position := range []P{to, from, *new(P)} {
		if encoded[i], err = json.Marshal(position); err != nil {
			return nil, fmt.Errorf("a position of type %T cannot be stored: %w", to, err)
		}
	}
	stayed := bytes.Equal(encoded[0], encoded[1])
	switch {
	case records == 0 && (stayed || bytes.Equal(encoded[0], encoded[2])):
		return nil, nil
	case stayed:
		return nil, fmt.Errorf("the source gave %d records and stayed at position %.200s; return the position after them, in exported fields", records, encoded[0])
	case !survivesJSON[P](encoded[0]):
		return nil, fmt.Errorf("the position %.200s changes when it is read back from JSON; use concrete types, and []byte for text that is not UTF-8", encoded[0])
	}
	return encoded[0], nil
}

func survivesJSON[P any](encoded []byte) bool {
	position, err := decodePosition[P](encoded)
	if err != nil {
		return false
	}
	again, err := json.Marshal(position)
	return err == nil && bytes.Equal(again, encoded)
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
	previous, err := decodePosition[M](p.From)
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
	p.To, p.count = to, records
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

//nolint:unused // called through emitter[T]
func (e plannedEmitter[T, M]) instance() any { return e.source }

//nolint:unused // called through emitter[T]
func (e plannedEmitter[T, M]) emit(ctx context.Context, c *content, out *gale.Emitter[T]) error {
	metadata, err := decodePosition[M](c.Parts[0].To)
	if err != nil {
		return err
	}
	return e.source.EmitBatch(ctx, metadata, out)
}

type bufferingReader[T, P any] struct {
	source Reader[T, P]
	positioned[P]
}

func (r bufferingReader[T, P]) partitions(ctx context.Context) ([]string, error) {
	return r.source.Partitions(ctx)
}

func (bufferingReader[T, P]) reads() string { return "Read" }

func (r bufferingReader[T, P]) extend(ctx context.Context, p *part, room int) (bool, error) {
	from, err := decodePosition[P](p.end())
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
	from, err := decodePosition[P](p.From)
	if err != nil {
		return err
	}
	to, err := decodePosition[P](p.To)
	if err != nil {
		return err
	}
	if listener, ok := r.source.(EntryListener[P]); ok {
		entries := map[string]P{}
		for name, e := range p.Entries {
			if entries[name], err = decodePosition[P](e.To); err != nil {
				return err
			}
		}
		listener.Rereading(entries)
	}
	read, err := r.source.(Rereader[T, P]).Reread(ctx, p.Partition, from, to)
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
	p.buffers = append(p.buffers, read.Records)
	p.rejected = append(p.rejected, read.Rejected...)
	p.count += len(read.Records) + len(read.Rejected)
	p.bytes += read.Bytes
}

type bufferedEmitter[T any] struct{ task gale.Task }

//nolint:unused // called through emitter[T]
func (bufferedEmitter[T]) instance() any { return nil }

//nolint:unused // called through emitter[T]
func (e bufferedEmitter[T]) emit(ctx context.Context, c *content, out *gale.Emitter[T]) error {
	for _, p := range c.Parts {
		if p.number%e.task.Count != e.task.Index {
			continue
		}
		for _, letter := range p.rejected {
			if err := Reject(ctx, out, letter); err != nil {
				return err
			}
		}
		for _, buffer := range p.buffers {
			if err := emitAll(ctx, buffer.([]T), out); err != nil {
				return err
			}
		}
	}
	return nil
}

// emitAll stops early for an abandoned attempt. While the bolts keep taking
// records the batch is not stuck, so its timeout starts again.
func emitAll[T any](ctx context.Context, records []T, out *gale.Emitter[T]) error {
	for some := range slices.Chunk(records, 1024) {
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
