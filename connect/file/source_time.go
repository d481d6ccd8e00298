package file

import (
	"errors"
	"io"

	"github.com/gale/gale/connect/file/internal/tail"
	"github.com/gale/gale/event"
)

// Under txn.Timed each file is a division of the one partition, and keeps its own time
// under its id, which follows its content through renames, moves and compression.

func (r *batchReader[T]) divisionsOf(part *openPart[T]) *event.Divisions {
	if part.Divisions == nil {
		part.Divisions = &event.Divisions{Finite: !r.reader.Follow}
	}
	return part.Divisions
}

// noteRead says that the part's last records are from a block.
func (r *batchReader[T]) noteRead(part *openPart[T], b *tail.Block, records int) {
	if r.timed && records > 0 {
		d := r.divisionsOf(part)
		d.Read = append(d.Read, event.Division{ID: uint32(b.File.ID), Name: b.Name, Records: records})
	}
}

// noteUnread says which files have more after the part, and how those begin that are new.
// So time moves on from one day's log to the next, although files are read one after another.
func (r *batchReader[T]) noteUnread(part *openPart[T]) {
	if !r.timed {
		return
	}
	d := r.divisionsOf(part)
	part.Busy = !r.reader.Surveyed() || r.err != nil && !errors.Is(r.err, io.EOF)
	for file := range r.reader.Pending() {
		before := len(part.Ahead)
		if b := file.Beginning; b != nil {
			part.Ahead, _ = r.decodeBlock(b, part.Ahead)
		}
		d.Unread = append(d.Unread, event.Division{ID: uint32(file.ID), Name: file.Name, Records: len(part.Ahead) - before})
	}
}
