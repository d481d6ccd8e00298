package tail

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// copyTime is how long after its last write a copy is expected to replace its original.
	copyTime = time.Minute
	// clockSlack allows for tools that keep modification times in whole seconds.
	clockSlack = 2 * time.Second
	// trustSize is the size above which a file that has not been modified is not read again to check it.
	trustSize = 64 << 20
)

// probe is a glance at a file.
type probe struct {
	Identity
	path   string
	info   fs.FileInfo
	head   []byte
	packed bool
	err    error
}

func (s *survey) probe(path string) *probe {
	if p := s.probes[path]; p != nil {
		return p
	}
	p := &probe{path: path}
	s.probes[path] = p
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		p.err = fs.ErrNotExist // and opening a pipe would block
		return p
	}
	var c *content
	if c, p.Identity, p.err = openContent(path); p.err != nil {
		return p
	}
	defer c.close()
	p.packed = c.packed
	p.info, p.head, p.err = glance(c.file.Stat, func() []byte {
		head, _ := c.window(0, 0, headSize, &s.scratch) // an error will be met again by the reading
		return slices.Clone(head)
	})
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

// claim attaches an entry to a file, if that has all that was read of the entry.
func (s *survey) claim(e *entry, p *probe) bool {
	if p.err != nil || !e.Head.begins(p.head) {
		return false
	}
	same := p.Identity == e.Identity
	if same && s.Follow && p.info.Size() < e.Size {
		return false
	}
	c, err := reopen(p.path, p.Identity)
	if err != nil {
		return false
	}
	defer c.close()
	untouched := same && p.info.Size() == e.Size && modified(p.info) == e.Modified
	switch {
	case same && e.seen != nil:
		if !c.packed && !s.intact(e, c) {
			return false
		}
	case untouched && (e.Packed || e.Size > trustSize):
	default:
		read, err := c.sum(s.ctx, e.Mark.Offset, &s.scratch)
		if err != nil || read.Sum != e.Mark.Sum {
			return false
		}
		if last, _ := c.window(e.Mark.Offset, 0, int(e.Mark.Unended.Length), &s.scratch); !e.Mark.Unended.begins(last) {
			return false
		}
	}
	s.remember(e, c)
	s.attach(e, p)
	return true
}

// intact reports whether a plain file still has the entry's first and last bytes.
func (s *survey) intact(e *entry, c *content) bool {
	head, _ := c.window(0, 0, headSize, &s.scratch)
	if !e.Head.begins(head) {
		return false
	}
	last, _ := c.window(e.Mark.Offset-int64(len(e.recent)), 0, len(e.recent), &s.scratch)
	return bytes.Equal(last, e.recent)
}

func (s *survey) remember(e *entry, c *content) {
	if back := min(e.Mark.Offset, recentSize); !c.packed && len(e.recent) == 0 {
		last, _ := c.window(e.Mark.Offset-back, 0, int(back), &s.scratch)
		e.recent = append(last[:0:0], last...)
		e.recent = append(e.recent, make([]byte, int(back)-len(last))...) // if it just shrank, the next read fails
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
	if p.Identity != e.Identity || p.packed && p.info.Size() != e.Size {
		s.shut(e)
		e.Mark.End, e.counted = false, 0
	}
	e.Identity, e.Size, e.Modified, e.Packed = p.Identity, p.info.Size(), modified(p.info), p.packed
	e.Head, e.seen, e.changed, e.settled, e.doubts = digest(p.head), p.info, s.now, false, 0
	if e.ready = e.wanted && e.unread(); !e.Packed {
		e.counted = e.Mark.reach()
	} else if e.Mark.End {
		e.counted = e.Size
	}
	s.taken[p.path] = true
	s.revision++
}

func (s *survey) beside(path string) []string {
	directory := filepath.Dir(path)
	if _, ok := s.siblings[directory]; !ok {
		s.siblings[directory], _ = children(directory) // without them the entry is reported as lost
	}
	return s.siblings[directory]
}

// candidates returns the files without an entry that are listed or lie beside e, and that pass a test. The oldest is first.
func (s *survey) candidates(e *entry, test func(path string) bool) (found []*probe) {
	consider := func(path string) {
		if !s.taken[path] && test(path) && s.probe(path).err == nil {
			found = append(found, s.probe(path))
		}
	}
	for _, file := range s.listed {
		if file.info != nil {
			consider(file.path)
		}
	}
	for _, path := range s.beside(e.Path) {
		if s.byPath[path] == nil {
			consider(path)
		}
	}
	slices.SortStableFunc(found, func(a, b *probe) int { return cmp.Compare(modified(a.info), modified(b.info)) })
	return found
}

func (s *survey) findRenamed(e *entry) bool {
	same := func(path string) bool {
		return path != e.Path && !s.isBackup(e, path) && s.probe(path).Identity == e.Identity
	}
	return slices.ContainsFunc(s.candidates(e, same), func(p *probe) bool { return s.claim(e, p) })
}

// isBackup reports whether path is more likely what an editor kept of an input
// than a rotated log. To go on with it would hide that the input was rewritten.
func (s *survey) isBackup(e *entry, path string) bool {
	plain := unpackedName(path)
	numbered := (rotatedFrom(path, e.origin()) || rotatedFrom(path, stem(e.origin()))) &&
		plain != e.Path && !strings.HasSuffix(plain, ".bak") && !strings.HasSuffix(plain, ".old")
	return !s.Follow && s.probe(e.Path).err == nil && path != e.Path && !numbered && s.byPath[path] == nil
}

// findCopy looks for another file with the entry's content. Files often begin
// alike, so the name must speak for it too.
func (s *survey) findCopy(e *entry) bool {
	if e.Head.Length == 0 {
		return false
	}
	named := func(path string) bool { return rotatedFrom(path, e.origin()) || rotatedFrom(path, e.Path) }
	candidates := s.candidates(e, func(path string) bool {
		return named(path) && !s.isBackup(e, path) || s.byPath[path] != nil || path == e.Path
	})
	likely := func(p *probe) bool { return named(p.path) && modified(p.info) >= e.Modified-int64(clockSlack) }
	return slices.ContainsFunc(candidates, func(p *probe) bool {
		replaces := p.path == e.Path
		moved := e.Mark.Offset >= headSize && (filepath.Base(p.path) == filepath.Base(e.Path) || p.packed && !e.Packed)
		evident := likely(p) || moved || p.packed && rotatedFrom(p.path, stem(e.origin())) || replaces && !s.Follow
		return evident && (!replaces || p.Identity != e.Identity) && s.claim(e, p)
	}) || slices.ContainsFunc(candidates, func(p *probe) bool { return likely(p) && s.claimShorter(e, p) })
}

// claimShorter accepts a copy that lacks the last lines read: those written
// between the copying and the truncation. Its checksum cannot be checked, so it
// must be about as old as those lines, and older if even its head is incomplete.
func (s *survey) claimShorter(e *entry, p *probe) bool {
	latest := e.Modified
	if int64(len(p.head)) >= e.Head.Length {
		if latest += int64(clockSlack); !e.Head.begins(p.head) {
			return false
		}
	}
	if !s.Follow || s.probe(e.Path).Identity != e.Identity || modified(p.info) > latest || len(p.head) == 0 {
		return false
	}
	c, err := reopen(p.path, p.Identity)
	if err != nil {
		return false
	}
	defer c.close()
	end, err := c.sum(s.ctx, e.Mark.Offset, &s.scratch)
	if !errors.Is(err, io.EOF) {
		return false
	}
	if end.Lines = e.Mark.Lines; e.unread() {
		s.Report(fileError(e.name, fmt.Errorf("data is lost: what followed line %d was written between the copying of the file and its truncation", end.Lines)))
	}
	e.Mark, e.recent = end, nil
	s.remember(e, c)
	s.attach(e, p)
	return true
}
