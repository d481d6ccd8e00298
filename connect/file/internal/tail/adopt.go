package tail

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// adoption is the part of a survey that makes entries for new files.
type adoption struct {
	*survey
	known      map[string]*entry // by path, gone ones too; nil for another new file
	byIdentity map[Identity][]*entry
	families   map[string][]*entry // by stem
	shifting   map[string]bool     // the same
	copied     map[copyKey][]*File
}

// copyKey has a copy's size, and either its name or its identity.
type copyKey struct {
	size int64
	name string
	Identity
}

// adopt makes entries for the new files: those listed, and the unlisted generations of a rotation.
func (s *survey) adopt(generations []listed) error {
	repeat := !s.Stored && !s.Follow
	if repeat && s.begun {
		return nil
	}
	passed := map[string]fs.FileInfo{}
	var fresh []listed
	for _, file := range append(generations, s.listed...) {
		switch {
		case file.info != nil && !s.taken[file.path] && unchanged(s.passed[file.path], file.info):
			passed[file.path] = file.info
		case s.waiting[file.path]:
		case !s.taken[file.path] || repeat && file.literal:
			s.taken[file.path], fresh = true, append(fresh, file)
		case file.literal && s.byPath[file.path].info != file.info && !s.begun:
			s.Logger.Warn("a file that is named twice is read once", "path", file.name)
		}
	}
	if s.passed = passed; len(fresh) == 0 {
		return nil
	}
	age := func(file listed) int64 {
		if s.Follow || s.byPath[file.path] == nil || s.originOf(file.path) != "" {
			return modified(file.info)
		}
		return 0
	}
	slices.SortStableFunc(fresh, func(a, b listed) int { return cmp.Compare(age(a), age(b)) })
	a := s.newAdoption(fresh)
	for _, file := range fresh {
		if err := a.take(file, repeat); err != nil {
			return err
		}
	}
	return s.ctx.Err()
}

func (s *survey) newAdoption(fresh []listed) *adoption {
	a := &adoption{s, map[string]*entry{}, map[Identity][]*entry{}, map[string][]*entry{}, map[string]bool{}, map[copyKey][]*File{}}
	for _, file := range fresh {
		// An earlier probe may show content that has since moved on, and that an entry has followed.
		if delete(s.probes, file.path); file.info != nil {
			s.probe(file.path)
		}
		a.known[file.path] = nil
	}
	for _, e := range slices.Concat(s.gone, s.entries) {
		a.known[e.Path] = e
		if e.seen == nil || e.orphan {
			continue
		}
		if a.byIdentity[e.Identity] = append(a.byIdentity[e.Identity], e); s.Follow {
			a.families[stem(e.Path)] = append(a.families[stem(e.Path)], e)
		}
	}
	for _, c := range s.copies {
		for _, key := range copyKeys(c.Size, c.Path, c.Identity) {
			a.copied[key] = append(a.copied[key], c)
		}
	}
	return a
}

func copyKeys(size int64, path string, id Identity) []copyKey {
	return []copyKey{{size: size, name: filepath.Base(path)}, {size: size, Identity: id}}
}

func (a *adoption) take(file listed, repeat bool) error {
	e := &entry{File: File{Path: file.path, Link: file.link, Relative: relative(file.name)}, name: file.name, wanted: true}
	if file.info == nil {
		e.pipe, e.ready = true, true
	} else {
		p := a.probe(file.path)
		if p.err != nil && a.Follow && (errors.Is(p.err, fs.ErrNotExist) || a.endure(fileError(file.name, p.err))) {
			a.waiting[file.path] = true
			return nil
		}
		if p.err != nil {
			return fileError(file.name, p.err)
		}
		alias := slices.IndexFunc(a.byIdentity[p.Identity], func(e *entry) bool { return os.SameFile(e.seen, p.info) })
		switch {
		case alias >= 0 && !repeat:
			a.byIdentity[p.Identity][alias].want(file.name)
			return nil
		case !file.literal && a.passOver(file, p):
			a.passed[file.path] = p.info
			return nil
		case a.Follow && a.beingRotated(p):
			a.waiting[file.path] = true
			return nil
		}
		a.attach(e, p)
		if e.Origin = a.originOf(file.path); a.byPath[file.path] == nil {
			e.Origin = cmp.Or(e.Origin, e.Link)
		}
		a.byIdentity[p.Identity] = append(a.byIdentity[p.Identity], e)
	}
	a.lastID++
	e.ID, a.entries = a.lastID, append(a.entries, e)
	return nil
}

// passOver reports whether a file is a backup or a copy of some input, and remembers it if so.
func (a *adoption) passOver(file listed, p *probe) bool {
	for _, key := range copyKeys(p.info.Size(), p.path, p.Identity) {
		if slices.ContainsFunc(a.copied[key], func(c *File) bool { return c.Head == p.digest && c.Mark == a.whole(p) }) {
			return true
		}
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
