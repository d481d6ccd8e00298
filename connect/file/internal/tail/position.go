// Package tail reads records from a changing set of files, in blocks, and says
// after each block where every file stands. It starts no goroutine, except to
// wait on a pipe.
//
// A file is known by its content. A position holds a checksum of everything
// before it, so whatever file has those bytes can continue it: the same one
// under a new name, a copy, or a compressed copy. Inodes and names only say
// where to look first. Offsets count bytes after decompression and before any
// decoding of the text.
package tail

import (
	"cmp"
	"fmt"
	"hash/crc32"

	"github.com/gale/gale/connect/file/internal/frame"
)

// headSize is how much of a file's beginning tells it from others at a glance.
const headSize = 1024

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(sum uint32, data []byte) uint32 { return crc32.Update(sum, castagnoli, data) }

// Digest stands for some bytes.
type Digest struct {
	Length int64  `json:"length"`
	Sum    uint32 `json:"sum"`
}

func digest(data []byte) Digest { return Digest{int64(len(data)), checksum(0, data)} }

func (d Digest) begins(data []byte) bool {
	return int64(len(data)) >= d.Length && checksum(0, data[:d.Length]) == d.Sum
}

// Mark is a place in a file from which reading can go on.
type Mark struct {
	Offset int64       `json:"offset"`
	Lines  int64       `json:"lines"` // line breaks before Offset
	Sum    uint32      `json:"sum"`   // of the bytes before Offset
	State  frame.State `json:"state,omitempty"`
	// Unended is a record at Offset that was delivered although it had no line break.
	Unended Digest `json:"unended,omitzero"`
	// End says that a compressed file was read to its end.
	End bool `json:"end,omitempty"`
	// Damaged says that the rest of a compressed file was set aside.
	Damaged bool `json:"damaged,omitempty"`
}

func (m Mark) reach() int64 { return m.Offset + m.Unended.Length }

func (m Mark) after(data []byte, lines int, state frame.State) Mark {
	return Mark{Offset: m.Offset + int64(len(data)), Lines: m.Lines + int64(lines), Sum: checksum(m.Sum, data), State: state}
}

// Identity is what the file system knows a file by. It may be reused.
type Identity struct {
	Inode uint64 `json:"inode"`
	Born  int64  `json:"born,omitempty"` // Unix nanoseconds, where they are recorded
}

// File is all that is stored about one file.
type File struct {
	ID     int64  `json:"id"`
	Path   string `json:"path"`             // absolute and free of links, as last seen
	Origin string `json:"origin,omitempty"` // the path before rotation, or the link that has left it
	Link   string `json:"link,omitempty"`   // the path that led to it through a symbolic link, if one did
	// Relative is the path by which it was named, if that was a relative one.
	Relative string `json:"relative,omitempty"`
	// Gone says that it was not found, and is only remembered in case it comes back.
	Gone bool `json:"gone,omitempty"`
	// Copy says that it is no input, but a copy of some. Its mark is at its end.
	Copy bool `json:"copy,omitempty"`
	Identity
	Size     int64   `json:"size"` // on disk
	Modified int64   `json:"modified"`
	Packed   bool    `json:"packed,omitempty"`
	Head     Digest  `json:"head"`
	Layout   *Layout `json:"layout,omitempty"`
	Mark     Mark    `json:"mark"`
	// Last has the checksums of the last records, by which an edited version is known.
	Last [4]uint32 `json:"last,omitzero"`
}

func (f *File) origin() string { return cmp.Or(f.Origin, f.Path) }

// rotated reports whether its writer has, or is about to have, left it for another.
func (f *File) rotated() bool { return f.Origin != "" }

// Compare gives the order in which files are read: as they were found, but
// rotated ones before those that have taken their place.
func Compare(a, b File) int {
	return cmp.Or(firstIf(a.rotated(), b.rotated()), cmp.Compare(a.ID, b.ID))
}

func firstIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// unread reports whether the file had more than was read, when it was last seen.
func (f *File) unread() bool {
	if f.Packed {
		return !f.Mark.End
	}
	return f.Size > f.Mark.reach()
}

// Check refuses what this package cannot have stored.
func (f *File) Check() error {
	m := f.Mark
	if f.Path == "" || m.Offset < 0 || m.Lines < 0 || !m.State.Valid() || m.Unended.Length < 0 || m.Unended.Length > MaxSize ||
		f.Head.Length < 0 || f.Head.Length > headSize {
		return fmt.Errorf("the position of %q is not valid", f.Path)
	}
	if f.Layout != nil {
		return f.Layout.check()
	}
	return nil
}
