package tail

import (
	"cmp"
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

// findMoved matches the listed files that have no entry to the entries that
// have no listed file. It returns those of the missing that are left.
func (s *survey) findMoved(missing []*entry) ([]*entry, error) {
	fresh := func(file listed) bool {
		return file.info != nil && !s.taken[file.path] && !unchanged(s.passed[file.path], file.info)
	}
	if len(missing) == 0 && !slices.ContainsFunc(s.listed, fresh) || !s.Stored && !s.Follow {
		return missing, nil
	}
	m := &matching{survey: s, missing: map[*entry]bool{}, found: map[*entry]bool{}, latest: map[string]int64{}}
	for _, e := range missing {
		m.missing[e] = true
	}
	var loose []*entry
	for _, e := range slices.Concat(s.entries, s.gone) {
		if s.byPath[e.origin()] != nil {
			m.latest[e.origin()] = max(m.latest[e.origin()], e.ID)
		}
		if e.Mark != (Mark{}) && (m.away(e) || s.byPath[e.Path] == nil || e.keptAside()) {
			loose = append(loose, e)
		}
	}
	slices.SortFunc(loose, func(a, b *entry) int { return cmp.Compare(b.ID, a.ID) })
	// The strongest evidence has the first choice.
	for _, candidates := range []func(*entry) []*probe{m.byInode, m.byPlace, m.byNameOrTime} {
		for _, e := range loose {
			if !m.found[e] {
				m.found[e] = slices.ContainsFunc(candidates(e), func(p *probe) bool { return m.try(e, p) })
			}
		}
	}
	found := func(e *entry) bool { return m.found[e] }
	s.gone = slices.DeleteFunc(s.gone, found)
	return slices.DeleteFunc(missing, found), m.err
}

// matching is the work of findMoved.
type matching struct {
	*survey
	missing, found map[*entry]bool
	latest         map[string]int64 // the id of the last file that each listed path had
	err            error
}

// away reports whether the entry's file has gone from its path.
func (m *matching) away(e *entry) bool { return m.missing[e] || e.Gone || e.orphan }

func (m *matching) byInode(e *entry) []*probe {
	// Without a time of birth, a reused inode and a few equal lines prove too little.
	return m.candidates(func(p *probe) bool {
		return (e.Gone || e.orphan) && (e.Born != 0 || e.Mark.reach() >= headSize || e.Modified == modified(p.info))
	}, m.listedStrays().byIdentity[e.Identity])
}

func (m *matching) byPlace(e *entry) []*probe {
	if home := e.home(); m.byPath[home] != nil && !m.taken[home] && m.latest[home] <= e.ID {
		return []*probe{m.probe(home)}
	}
	return nil
}

func (m *matching) byNameOrTime(e *entry) []*probe {
	away, index := m.away(e), m.listedStrays()
	if !away && m.byPath[e.Path] != nil {
		return nil
	}
	return m.candidates(func(p *probe) bool { return m.movedTo(e, away, p) }, index.byName[filepath.Base(originalOf(e.Path))], index.byHead[e.Head])
}

func (m *matching) try(e *entry, p *probe) bool {
	file, gone := m.byPath[p.path], e.Gone
	if file == nil || p.err != nil || m.taken[p.path] || m.missing[e] && m.hidesRewrite(e, p.path) {
		return false
	}
	atHome := p.path == e.home() && m.latest[p.path] == e.ID
	returned := atHome && gone && p.Identity == e.Identity && p.Born != 0
	if (p.path != e.Path || !m.hasMoreThan(e, p)) && m.move(e, file, m.claim) || returned && m.move(e, file, m.claimRead) {
		if gone {
			m.entries = append(m.entries, e)
		}
		return true
	}
	switch {
	case m.arriving(e, p):
		m.waiting[p.path] = true
	case !m.Exact:
	case !m.Follow && returned, m.Follow && atHome && (!e.rotated() && (!gone || returned) || backupOf(e.Path) != "") && m.isEdit(e, p):
		m.err = rewritten(file.name, e)
	}
	return false
}

// home is where an editor would put the next version of the entry's file.
func (e *entry) home() string {
	if e.keptAside() {
		return e.Origin
	}
	return e.Path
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
	switch large := e.Head.Length == headSize; {
	case !away:
		return sameTime && (sameName || sameLink) || large && sameName && !s.covers(&e.File) && !datedApart(was, now)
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
