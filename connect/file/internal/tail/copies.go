package tail

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// passOver reports whether a file is a backup or a copy of some input, and remembers it if so.
func (a *adoption) passOver(file listed, p *probe) bool {
	if slices.ContainsFunc(a.copied[filepath.Base(p.path)], func(c *File) bool {
		return c.Size == p.info.Size() && c.Head == p.digest && c.Mark == a.whole(p)
	}) {
		return true
	}
	original := a.originalFor(p)
	if original == "" {
		return false
	}
	if len(p.head) == 0 {
		return true // until there is something to know it by
	}
	a.Logger.Warn("a backup or copy is passed over; to read it too, name it as a path of its own", "path", file.name, "of", original)
	if a.copies[p.path] == nil {
		a.lastID++
		a.copies[p.path] = &File{ID: a.lastID}
	}
	c := a.copies[p.path]
	*c = File{ID: c.ID, Path: p.path, Copy: true, Identity: p.Identity, Size: p.info.Size(), Modified: modified(p.info), Head: p.digest, Mark: a.whole(p)}
	a.note(&entry{File: *c})
	return true
}

// originalFor returns the input of which p is a backup or a copy, if there is one.
func (a *adoption) originalFor(p *probe) string {
	isInput := func(path string) bool {
		_, known := a.known[path]
		return known && path != p.path
	}
	// An editor's backup is the same data even where it differs. A log may be rotated to such a name.
	if original := backupOf(unpackedName(p.path)); isInput(original) && (a.byPath[p.path] != nil || a.isBeginning(p, original)) {
		return original
	}
	originals := []string{unpackedName(p.path), originalOf(p.path), copyOf(p.path)}
	// Two short generations of a log may be equal, and a young copy may be about to take the log's place.
	if len(p.head) == headSize && (!a.Follow || !a.young(p)) {
		originals = append(originals, beforeRotation(p.path)...)
	}
	for _, original := range originals {
		if isInput(original) && a.isBeginning(p, original) {
			return original
		}
	}
	return ""
}

// whole returns the mark at the end of a file.
func (s *survey) whole(p *probe) (end Mark) {
	if c, err := reopen(p.path, p.Identity); err == nil {
		end, _ = s.sum(c, toTheEnd) // as far as it goes
		c.close()
	}
	return end
}

// isBeginning reports whether the file at path begins with all that can be read of p.
func (s *survey) isBeginning(p *probe, path string) bool {
	other := s.probe(path)
	if other.err != nil || !bytes.HasPrefix(other.head, p.head) || p.packed && len(p.head) == 0 && !s.young(p) {
		return false
	}
	c, err := reopen(path, other.Identity)
	if err != nil {
		return false
	}
	defer c.close()
	want := s.whole(p)
	got, err := s.sum(c, want.Offset)
	return err == nil && got == want
}

func (s *survey) young(p *probe) bool {
	// A compressor may give its output the original's time before it removes the original.
	return s.now.Sub(p.info.ModTime()) <= copyTime || p.packed && s.now.Sub(time.Unix(0, p.Born)) <= copyTime
}

// beingRotated reports whether a new file is a copy, perhaps unfinished, of one
// that is about to be truncated or removed. It then waits to take that one's place.
func (a *adoption) beingRotated(p *probe) bool {
	family := stem(p.path)
	shifting, known := a.shifting[family]
	if !known {
		shifting = slices.ContainsFunc(a.families[family], func(e *entry) bool { return !os.SameFile(stat(e.Path), e.seen) })
		a.shifting[family] = shifting
	}
	return shifting || a.young(p) && slices.ContainsFunc(beforeRotation(p.path), func(original string) bool {
		e, known := a.known[original]
		if e != nil && (e.Gone || e.orphan) {
			e, known = nil, a.byPath[original] != nil
		}
		return known && a.mayBeCopy(p, original, e)
	})
}

// mayBeCopy reports whether p may be a beginning of the file at path, whose entry is e if it has one.
func (s *survey) mayBeCopy(p *probe, path string, e *entry) bool {
	surveyed := s.probe(path)
	original, id, err := openContent(path)
	if err != nil {
		return true // it is being moved: the next survey will tell
	}
	defer original.close()
	head := original.at(0, headSize)
	if id != surveyed.Identity || !bytes.HasPrefix(head, surveyed.head) {
		return true // this survey knows it by content that has just left it, perhaps for p
	}
	equal := bytes.HasPrefix(head, p.head)
	if size := p.info.Size(); equal && !p.packed && !original.packed && size > headSize {
		duplicate, err := reopen(p.path, p.Identity)
		if err != nil {
			return true
		}
		defer duplicate.close()
		equal = bytes.Equal(duplicate.at(size-headSize, headSize), original.at(size-headSize, headSize))
	}
	return equal || e != nil && (id != e.Identity || !original.packed && !e.intact(original))
}
