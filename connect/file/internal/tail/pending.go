package tail

import (
	"iter"
	"log/slog"
	"math"
)

const (
	peekRecords = 8
	peekBlocks  = 4 // a header, or blank lines, may come first
)

// Pending is a file that has input left.
type Pending struct {
	ID   int64
	Name string
	// Beginning has its first few records, the first time that it is listed, if none has been read.
	Beginning *Block
}

// Surveyed reports whether Pending knows all the files.
func (r *Reader) Surveyed() bool { return r.surveyed }

// Pending lists the files that Next has yet to finish. A Beginning lasts until the next is listed.
func (r *Reader) Pending() iter.Seq[Pending] {
	return func(yield func(Pending) bool) {
		// The scout reads as r would, and changes nothing of it. It leaves a last line without a break alone.
		scout := &Reader{Config: r.Config, ctx: r.ctx, directory: r.directory, entries: r.entries, gone: r.gone}
		scout.Stored, scout.Follow, scout.Unfinished = false, false, true
		scout.Logger, scout.Report = slog.New(slog.DiscardHandler), func(error) {}
		for _, e := range r.entries {
			if !e.wanted || !e.ready && (e.seen != nil || !e.unread()) {
				continue
			}
			p := Pending{ID: e.ID, Name: e.name}
			if e.ready && !e.peeked && !e.pipe && !e.orphan && e.Mark == (Mark{}) && r.ctx.Err() == nil {
				e.peeked, p.Beginning = true, scout.peek(e)
				r.progress()
			}
			if !yield(p) {
				return
			}
		}
	}
}

// peek returns nil on an error, which the reading itself will come upon.
func (r *Reader) peek(original *entry) *Block {
	// An archive's checksums are checked when it is read.
	e := &entry{File: original.File, name: original.name, ready: true, archive: &archive{sound: math.MaxInt64}}
	defer r.shut(e)
	for range peekBlocks {
		if block, err := r.read(e, peekRecords); err != nil || block == nil {
			return nil
		} else if len(block.Records) > 0 {
			return block
		}
	}
	return nil
}
