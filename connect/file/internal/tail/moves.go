package tail

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Equal bytes do not make two files one: two days may well have the same sales.
// So a file continues an entry only if its place, its inode or its time speaks for that too.

// findOtherNames looks for the stored files that this run names by another path.
func (s *survey) findOtherNames() {
	unnamed := slices.DeleteFunc(slices.Clone(s.entries), func(e *entry) bool { return e.seen != nil || e.wanted })
	if len(unnamed) == 0 {
		return
	}
	stored := map[string]bool{}
	for _, e := range s.entries {
		stored[e.Path] = true
	}
	byIdentity := map[Identity]listed{}
	for _, file := range s.listed {
		if file.info != nil && !stored[file.path] {
			byIdentity[s.probe(file.path).Identity] = file
		}
	}
	for _, e := range unnamed {
		here := s.probe(e.Path)
		// A hard link, or a second mount.
		if file, ok := byIdentity[here.Identity]; ok && here.err == nil && os.SameFile(here.info, file.info) {
			s.move(e, &file, s.claim)
			e.want(file.name) // even if its content has changed, which must be noticed
			continue
		}
		// The job's directory was copied, or is mounted elsewhere.
		if file := s.byPath[s.resolve(s.absolute(e.Relative))]; file != nil && !stored[file.path] {
			s.move(e, file, s.claim)
		}
	}
}

// move attaches an entry to a listed file if claim agrees, without taking that for a rotation.
func (s *survey) move(e *entry, file *listed, claim func(*entry, *probe) bool) bool {
	was := *e
	e.Path, e.Link, e.Origin, e.Relative, e.Gone = file.path, file.link, "", relative(file.name), false
	e.name, e.wanted, e.orphan, e.seen = file.name, true, false, nil
	if origin := filepath.Join(filepath.Dir(file.path), filepath.Base(was.Origin)); was.rotated() && rotatedFrom(file.path, origin) {
		e.Origin = origin
	}
	if s.taken[file.path] || !claim(e, s.probe(file.path)) {
		*e = was
		return false
	}
	s.Logger.Debug("a known file is read on", "path", file.path, "was", was.Path)
	return true
}

// findSaved goes on with the file at a missing entry's path, if that has all
// that was read. An editor has saved it, or a row that was yet to count has been corrected.
func (s *survey) findSaved(e *entry) bool {
	p, was := s.probe(e.Path), *e
	if p.err != nil || s.taken[e.Path] || e.Mark.reach() == 0 && !e.Mark.Damaged && (s.Follow || !s.Stored) || s.hasMoreThan(e, p) {
		return false
	}
	if e.seen = nil; e.Mark.reach() == 0 {
		e.Layout = nil
	}
	if !s.claimRead(e, p) {
		*e = was
		return false
	}
	if e.wanted && was.unread() && (!p.beginsWith(was.Head) || p.info.Size() < was.Size) {
		s.Report(fileError(e.name, fmt.Errorf("what followed line %d was changed before it was read; it is read as it is now", e.Mark.Lines)))
	}
	return true
}

// hasMoreThan reports whether the entry's open file, which has lost its name, goes on otherwise than p.
func (s *survey) hasMoreThan(e *entry, p *probe) bool {
	if e.content == nil || e.Packed || p.Identity == e.Identity {
		return false
	}
	c, err := reopen(p.path, p.Identity)
	if err != nil {
		return true
	}
	defer c.close()
	return !bytes.HasPrefix(c.at(e.Mark.Offset, headSize), e.content.at(e.Mark.Offset, headSize))
}

// findMoved matches the listed files that have no entry to the entries that
// have no listed file. It returns those of the missing that are left.
func (s *survey) findMoved(missing []*entry) ([]*entry, error) {
	fresh := func(file listed) bool {
		return file.info != nil && !s.taken[file.path] && !unchanged(s.passed[file.path], file.info)
	}
	if len(missing) == 0 && !slices.ContainsFunc(s.listed, fresh) || !s.Stored && !s.Follow {
		return missing, nil
	}
	absent, latest := map[*entry]bool{}, map[string]int64{} // the last file that each path had
	for _, e := range missing {
		absent[e] = true
	}
	var loose []*entry
	for _, e := range slices.Concat(s.entries, s.gone) {
		if s.byPath[e.origin()] != nil {
			latest[e.origin()] = max(latest[e.origin()], e.ID)
		}
		if e.Mark != (Mark{}) && (absent[e] || e.Gone || e.orphan || s.byPath[e.Path] == nil || e.keptAside()) {
			loose = append(loose, e)
		}
	}
	if len(loose) == 0 {
		return missing, nil
	}
	slices.SortFunc(loose, func(a, b *entry) int { return cmp.Compare(b.ID, a.ID) })
	index, found := s.listedStrays(), map[*entry]bool{}
	var err error
	try := func(e *entry, p *probe) bool {
		file, gone := s.byPath[p.path], e.Gone
		if file == nil || s.taken[p.path] || absent[e] && s.hidesRewrite(e, p.path) || p.path == e.Path && s.hasMoreThan(e, p) {
			return false
		}
		// It was edited while it was away.
		edited := gone && p.path == e.Path && p.Identity == e.Identity && p.Born != 0 && latest[p.path] == e.ID
		if found[e] = s.move(e, file, s.claim) || edited && s.move(e, file, s.claimRead); found[e] && gone {
			s.entries = append(s.entries, e)
		} else if !found[e] && edited && s.Exact && !s.Follow {
			err = rewritten(file.name, e)
		} else if !found[e] && s.arriving(e, p) {
			s.waiting[p.path] = true
		}
		return found[e]
	}
	// The strongest evidence has the first choice.
	for _, matches := range []func(*entry) []*probe{
		func(e *entry) []*probe {
			// Without a time of birth, a reused inode and a few equal lines prove too little.
			return s.candidates(func(p *probe) bool {
				return (e.Gone || e.orphan) && (e.Born != 0 || e.Mark.reach() >= headSize || e.Modified == modified(p.info))
			}, index.byIdentity[e.Identity])
		},
		func(e *entry) []*probe {
			home := e.Path
			if e.keptAside() {
				home = e.Origin
			}
			if s.byPath[home] == nil || s.taken[home] || latest[home] > e.ID {
				return nil
			}
			return []*probe{s.probe(home)}
		},
		func(e *entry) []*probe {
			away := absent[e] || e.Gone || e.orphan
			if !away && s.byPath[e.Path] != nil {
				return nil
			}
			name := filepath.Base(originalOf(e.Path))
			return s.candidates(func(p *probe) bool { return s.movedTo(e, away, p) }, index.byName[name], index.byHead[e.Head])
		},
	} {
		for _, e := range loose {
			if !found[e] {
				slices.ContainsFunc(matches(e), func(p *probe) bool { return try(e, p) })
			}
		}
	}
	s.gone = slices.DeleteFunc(s.gone, func(e *entry) bool { return found[e] })
	return slices.DeleteFunc(missing, func(e *entry) bool { return found[e] }), err
}

// keptAside reports whether the entry has followed its file to a name such as an editor gives to the old version.
func (e *entry) keptAside() bool { return e.rotated() && originalOf(e.Path) == e.Origin }

// movedTo reports whether more than its content says that p is the entry's file,
// in another place. Away says that the entry's file has gone from its own.
func (s *survey) movedTo(e *entry, away bool, p *probe) bool {
	// A file that was born after it was last written is a copy that kept its original's time.
	sameTime := modified(p.info) == e.Modified && (p.Born == 0 || p.Born > e.Modified)
	file, was, now := s.byPath[p.path], unpackedName(e.Path), unpackedName(p.path)
	sameName := strings.HasSuffix(was, string(filepath.Separator)+unpackedName(file.within))
	sameLink := e.Link != "" && e.Link == file.link
	if !away {
		return sameTime && (sameName || sameLink)
	}
	switch large := e.Head.Length == headSize; {
	case sameTime && (large || filepath.Base(was) == filepath.Base(now)):
		return true
	case p.path == e.Path:
		return false // another file has had the path since
	case was == now:
		return true
	case sameLink, sameName && !s.covers(&e.File), p.packed && !e.Packed && large:
		return !datedApart(was, now)
	}
	return p.info.Size() == e.Size && originalOf(now) == originalOf(was)
}

// arriving reports whether p may be a copy of the entry's file that is still being written.
func (s *survey) arriving(e *entry, p *probe) bool {
	if !s.Follow || p.err != nil || p.info.Size() >= e.Size || s.now.Sub(p.info.ModTime()).Abs() > clockSlack {
		return false
	}
	justBegun := s.now.Sub(e.changed) < copyTime || s.now.Sub(time.Unix(0, p.Born)) < copyTime
	return len(p.head) == 0 || p.beginsWith(e.Head) && justBegun
}
