package tail

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"time"
)

// rotation is how a file was last seen before it was rotated. It is kept for a
// while, since one survey can miss a file among names that are still shifting.
type rotation struct {
	modified, born int64
	noted          time.Time
}

func (s *survey) noteRotation(e *entry) {
	if e.Origin != "" || !e.wanted {
		return
	}
	was, known := s.rotated[e.Path]
	if !known {
		was = rotation{modified: e.Modified, born: e.Born}
	}
	was.noted = s.now
	s.rotated[e.Path], s.turn = was, 0
}

// missedGenerations returns the files that were begun and rotated away between two surveys.
func (s *survey) missedGenerations() (missed []listed) {
	if !s.Follow && !s.Stored {
		return nil
	}
	for original, was := range s.rotated {
		for _, path := range s.beside(original) {
			if !rotatedFrom(path, original) || s.taken[path] || s.byPath[path] != nil {
				continue
			}
			p := s.probe(path)
			later := modified(p.info) > was.modified || modified(p.info) == was.modified && p.Born > was.born
			beingPacked := path != unpackedName(path) && s.probe(unpackedName(path)).err == nil
			if p.err == nil && later && !beingPacked {
				missed = append(missed, listed{name: path, path: path, info: p.info})
			}
		}
	}
	return missed
}

// originOf returns the path from which a new file was just rotated, if it was.
func (s *survey) originOf(path string) string {
	for original := range s.rotated {
		if rotatedFrom(path, original) {
			return original
		}
	}
	return ""
}

// beingRotated reports whether a new file is a copy, perhaps unfinished, of one
// that is about to be truncated or removed. It then waits to take that one's place.
func (s *survey) beingRotated(p *probe, fresh []listed) bool {
	young := s.now.Sub(p.info.ModTime()) <= copyTime
	family := stem(p.path)
	for _, e := range s.entries {
		if !e.orphan && e.seen != nil && strings.HasPrefix(e.Path, family) {
			if now, err := os.Stat(e.Path); err != nil || !os.SameFile(now, e.seen) {
				return true // the names have shifted since the survey began
			}
		}
		// A compressor may give its output the original's time before it removes the original.
		if !e.orphan && rotatedFrom(p.path, e.Path) && (young || p.packed) && s.copies(p, e.Path, e) {
			return true
		}
	}
	return slices.ContainsFunc(fresh, func(other listed) bool {
		return young && rotatedFrom(p.path, other.path) && s.copies(p, other.path, nil)
	})
}

// copies reports whether p may be a beginning of the file at path, whose entry is e if it has one.
func (s *survey) copies(p *probe, path string, e *entry) bool {
	surveyed := s.probe(path)
	original, id, err := openContent(path)
	if err != nil {
		return true // it is being moved: the next survey will tell
	}
	defer original.close()
	head, _ := original.window(0, 0, headSize, &s.scratch)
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
		ours, _ := duplicate.window(size-headSize, 0, headSize, new([]byte))
		theirs, _ := original.window(size-headSize, 0, headSize, &s.scratch)
		equal = bytes.Equal(ours, theirs)
	}
	return equal || e != nil && (id != e.Identity || !original.packed && !s.intact(e, original))
}
