package tail

import (
	"bytes"
	"io/fs"
	"os"
	"slices"
)

// trustSize is the size above which a file that has not been modified is not read again to check it.
const trustSize = 64 << 20

// probe is a glance at a file.
type probe struct {
	Identity
	path   string
	info   fs.FileInfo
	head   []byte
	digest Digest // of head
	packed bool
	err    error
}

func (s *survey) probe(path string) *probe {
	if p := s.probes[path]; p != nil {
		return p
	}
	p := &probe{path: path}
	s.probes[path] = p
	s.progress()
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		p.err = fs.ErrNotExist // and opening a pipe would block
		return p
	}
	var c *content
	if c, p.Identity, p.err = openContent(path); p.err != nil {
		return p
	}
	defer c.close()
	p.info, p.head, p.err = glance(c.file.Stat, func() []byte { return c.at(0, headSize) })
	p.packed, p.digest = c.packed, digest(p.head)
	return p
}

// glance returns a size and a head that belong together. With the size from
// before a truncation and the head from after it, no copy would ever match.
func glance(stat func() (fs.FileInfo, error), readHead func() []byte) (fs.FileInfo, []byte, error) {
	before, err := stat()
	for err == nil {
		head := readHead()
		var after fs.FileInfo
		if after, err = stat(); err == nil && after.Size() >= before.Size() {
			// It may also have been truncated and have grown again.
			if len(head) > 0 || after.Size() == before.Size() && after.ModTime().Equal(before.ModTime()) {
				return before, head, nil
			}
		}
		before = after
	}
	return nil, nil, err
}

func (p *probe) beginsWith(head Digest) bool {
	return p.digest == head || p.digest.Length > head.Length && head.begins(p.head)
}

func modified(info fs.FileInfo) int64 {
	if info == nil {
		return 0
	}
	return info.ModTime().UnixNano()
}

func unchanged(before, now fs.FileInfo) bool {
	if before == nil || now == nil {
		return before == now
	}
	return os.SameFile(before, now) && before.Size() == now.Size() && modified(before) == modified(now)
}

// claim attaches an entry to a file that agrees with all that was seen of the entry.
func (s *survey) claim(e *entry, p *probe) bool {
	if p.err != nil || !p.beginsWith(e.Head) || p.Identity == e.Identity && s.Follow && p.info.Size() < e.Size {
		return false
	}
	return s.claimRead(e, p)
}

// claimRead attaches an entry to a file that has all that was read of the entry.
func (s *survey) claimRead(e *entry, p *probe) bool {
	c, err := reopen(p.path, p.Identity)
	if err != nil {
		return false
	}
	defer c.close()
	same := p.Identity == e.Identity
	untouched := same && p.info.Size() == e.Size && modified(p.info) == e.Modified
	switch {
	case same && e.seen != nil:
		if !c.packed && !e.intact(c) {
			return false
		}
	case untouched && (e.Packed || e.Size > trustSize):
	default:
		read, err := s.sum(c, e.Mark.Offset)
		if err != nil || read.Sum != e.Mark.Sum || !e.Mark.Unended.begins(c.at(e.Mark.Offset, int(e.Mark.Unended.Length))) {
			return false
		}
	}
	e.remember(c)
	s.attach(e, p)
	return true
}

// intact reports whether a plain file still has the entry's first and last bytes.
func (e *entry) intact(c *content) bool {
	return e.Head.begins(c.at(0, headSize)) && bytes.Equal(c.at(e.Mark.Offset-int64(len(e.recent)), len(e.recent)), e.recent)
}

func (e *entry) remember(c *content) {
	if back := int(min(e.Mark.Offset, recentSize)); !c.packed && len(e.recent) == 0 {
		last := c.at(e.Mark.Offset-int64(back), back)
		e.recent = slices.Concat(last, make([]byte, back-len(last))) // if it just shrank, the next read fails
	}
}

func (s *survey) attach(e *entry, p *probe) {
	// Even a file with nothing in it to know it by may have been copied and truncated.
	if e.Inode != 0 && (p.path != e.Path || e.Head.Length == 0) {
		s.noteRotation(e)
	}
	if p.path != e.Path {
		if !s.Follow && e.wanted {
			s.Logger.Info("a file was renamed or rotated, and is read on", "path", p.path, "was", e.Path)
		}
		e.Origin, e.Path, e.name = e.origin(), p.path, p.path
		if e.Origin == e.Path {
			e.Origin = ""
		}
		if file := s.byPath[p.path]; file != nil {
			e.name, e.wanted = file.name, true
		}
		e.Relative = relative(e.name)
	}
	mended := e.Mark.Damaged && modified(p.info) != e.Modified
	if p.Identity != e.Identity || p.packed != e.Packed || p.packed && (p.info.Size() != e.Size || mended) {
		s.shut(e)
		e.Mark.End, e.Mark.Damaged, e.counted, e.archive = false, e.Mark.Damaged && p.packed, 0, nil
	}
	e.Identity, e.Size, e.Modified, e.Packed = p.Identity, p.info.Size(), modified(p.info), p.packed
	e.Head, e.seen, e.changed, e.still, e.settled, e.doubts = p.digest, p.info, s.now, 0, false, 0
	if e.ready = e.wanted && e.unread(); !e.Packed {
		e.counted = e.Mark.reach()
	} else if e.Mark.End {
		e.counted = e.Size
	}
	s.taken[p.path] = true
}
