package tail

import (
	"errors"
	"fmt"
	"io"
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
)

func (s *survey) findRenamed(e *entry) bool {
	renamed := func(p *probe) bool { return p.path != e.Path && !s.hidesRewrite(e, p.path) }
	return slices.ContainsFunc(s.candidates(renamed, s.straysBeside(e.Path).byIdentity[e.Identity]), func(p *probe) bool { return s.claim(e, p) })
}

// hidesRewrite reports whether path is more likely what an editor kept of an input than a rotated log.
func (s *survey) hidesRewrite(e *entry, path string) bool {
	if s.Follow || path == e.Path || s.probe(e.Path).err != nil {
		return false
	}
	plain := unpackedName(path)
	numbered := (rotatedFrom(path, e.origin()) || rotatedFrom(path, stem(e.origin()))) && originalOf(path) == plain && plain != e.Path
	return !numbered && (s.byPath[path] == nil || backupOf(plain) != "")
}

// findRotated looks for the entry's content in a copy that rotation has made.
// Files often begin alike, so the name must speak for it too.
func (s *survey) findRotated(e *entry) bool {
	if e.Head.Length == 0 {
		return false
	}
	index := s.straysBeside(e.Path)
	likely := s.candidates(func(p *probe) bool {
		recent := modified(p.info) >= e.Modified-int64(clockSlack)
		return (recent || p.packed) && !s.hidesRewrite(e, p.path) && !s.savedOver(e, p)
	}, index.byOriginal[e.origin()], index.byOriginal[e.Path])
	if slices.ContainsFunc(likely, func(p *probe) bool { return s.claimCopy(e, p) }) {
		return true
	}
	// A file that was first seen as app.log.1 is compressed as app.log.2.gz.
	if !e.Packed && slices.ContainsFunc(s.candidates(func(p *probe) bool {
		return p.packed && p.beginsWith(e.Head) && !s.hidesRewrite(e, p.path) && !datedApart(e.Path, p.path)
	}, index.byOriginal[stem(e.origin())]), func(p *probe) bool { return s.claim(e, p) }) {
		return true
	}
	return slices.ContainsFunc(likely, func(p *probe) bool {
		return modified(p.info) >= e.Modified-int64(clockSlack) && s.claimShorter(e, p)
	})
}

// savedOver reports whether the entry's path has a new file that begins with all of p, which then is only a backup.
func (s *survey) savedOver(e *entry, p *probe) bool {
	now := s.probe(e.Path)
	return now.err == nil && now.Identity != e.Identity && !s.taken[e.Path] && s.isBeginning(p, now.path)
}

// claimCopy is claim, with a report if the original was truncated and had more than its copy.
func (s *survey) claimCopy(e *entry, p *probe) bool {
	name, seen, truncated := e.name, e.Size, !e.Packed && s.probe(e.Path).Identity == e.Identity
	if !s.claim(e, p) {
		return false
	}
	c, err := reopen(p.path, p.Identity)
	if err != nil {
		return true
	}
	defer c.close()
	if !truncated || !e.wanted {
		return true
	}
	size := p.info.Size()
	if p.packed {
		end, err := s.sum(c, seen)
		if size = end.Offset; !errors.Is(err, io.EOF) {
			return true
		}
	}
	if size < seen {
		s.Report(lostInRotation(name, p.path, fmt.Sprintf("at least %d bytes", seen-size)))
	} else if size > e.Mark.reach() && !p.packed && !endsLine(c.at(max(size-4, 0), 4)) {
		s.Report(lostInRotation(name, p.path, "the rest of a line"))
	}
	return true
}

func lostInRotation(name, copyPath, what string) error {
	return fileError(name, fmt.Errorf("data is lost: %s, written between the file's copying to %s and its truncation; rotate by renaming", what, filepath.Base(copyPath)))
}

// checkHole is told of the zeros with which a file begins. A writer that does
// not append leaves as many as the file had bytes when it was truncated.
func (r *Reader) checkHole(e *entry, hole int64) {
	var last *entry
	for _, other := range r.entries {
		if other.Origin == e.Path && (last == nil || other.ID > last.ID) {
			last = other
		}
	}
	if last != nil && !last.Packed && last.Size < hole {
		r.Report(lostInRotation(e.name, last.Path, fmt.Sprintf("up to %d bytes", hole-last.Size)))
	}
}

// claimShorter accepts a copy that lacks the last lines read: those written
// between the copying and the truncation. Its checksum cannot be checked, so it
// must be about as old as those lines, and older if even its head is incomplete.
func (s *survey) claimShorter(e *entry, p *probe) bool {
	latest := e.Modified
	if int64(len(p.head)) >= e.Head.Length {
		if latest += int64(clockSlack); !p.beginsWith(e.Head) {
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
	end, err := s.sum(c, e.Size)
	if !errors.Is(err, io.EOF) {
		return false
	}
	if end.Offset >= e.Mark.Offset { // only the head that was seen is longer than the copy
		e.Head = p.digest
		return s.claimCopy(e, p)
	}
	if end.Lines = e.Mark.Lines; e.unread() {
		s.Report(lostInRotation(e.name, p.path, fmt.Sprint("what followed line ", end.Lines)))
	}
	e.Mark, e.recent = end, nil
	e.remember(c)
	s.attach(e, p)
	return true
}

// rotation is how a file was last seen before it was rotated. It is kept for a
// while, since one survey can miss a file among names that are still shifting.
type rotation struct {
	modified, born int64
	link           string
	noted          time.Time
}

func (s *survey) noteRotation(e *entry) {
	if e.rotated() || !e.wanted {
		return
	}
	was, known := s.rotated[e.Path]
	if !known {
		was = rotation{modified: e.Modified, born: e.Born, link: e.Link}
		s.turn, s.turnEnd, s.unfinished = 0, 0, true
	}
	was.noted = s.now
	s.rotated[e.Path] = was
}

// originOf returns the path from which a new file was just rotated, if it was.
func (s *survey) originOf(path string) string {
	if len(s.rotated) > 0 {
		for _, original := range beforeRotation(path) {
			if _, ok := s.rotated[original]; ok {
				return original
			}
		}
	}
	return ""
}

// missedGenerations returns the files that were begun and rotated away between two surveys.
func (s *survey) missedGenerations() (missed []listed) {
	folders := map[string]bool{}
	for original := range s.rotated {
		folders[filepath.Dir(original)] = true
	}
	for folder := range folders {
		for _, path := range children(folder) {
			if s.taken[path] || s.byPath[path] != nil {
				continue
			}
			was, ok := s.rotated[s.originOf(path)]
			if !ok {
				continue
			}
			p := s.probe(path)
			later := modified(p.info) > was.modified || modified(p.info) == was.modified && p.Born > was.born
			beingPacked := path != unpackedName(path) && s.probe(unpackedName(path)).err == nil
			if p.err == nil && later && !beingPacked {
				missed = append(missed, listed{name: path, path: path, link: was.link, info: p.info})
			}
		}
	}
	slices.SortFunc(missed, func(a, b listed) int { return strings.Compare(a.path, b.path) })
	return missed
}
