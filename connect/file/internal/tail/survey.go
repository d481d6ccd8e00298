package tail

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"
)

const (
	// Listing a directory is not atomic, so a file is only given up after
	// three looks at a quiet directory, or many at a busy one.
	maxDoubts  = 30
	doubtDelay = 10 * time.Millisecond
)

// survey is one look at the file system, which matches the entries to the files that are there.
type survey struct {
	*Reader
	now        time.Time
	listed     []listed
	byPath     map[string]*listed
	taken      map[string]bool // paths that belong to an entry
	waiting    map[string]bool // paths of which it is too early to say
	probes     map[string]*probe
	strays     *strays
	resolved   map[string]string      // folders, free of links
	watched    map[string]fs.FileInfo // folders
	unfinished bool                   // the next survey may have more to do, even if nothing changes
}

func (r *Reader) newSurvey() *survey {
	return &survey{
		Reader: r, now: time.Now(), byPath: map[string]*listed{}, taken: map[string]bool{}, waiting: map[string]bool{},
		probes: map[string]*probe{}, resolved: map[string]string{}, watched: map[string]fs.FileInfo{},
	}
}

func (s *survey) run() error {
	if err := s.list(false); err != nil {
		return err
	}
	missing := s.locate()
	if err := s.ctx.Err(); err != nil {
		return err
	}
	if s.doubt(missing) {
		s.surveyed, s.nextSurvey = false, time.Now().Add(doubtDelay)
		return nil
	}
	missing, err := s.findMoved(slices.DeleteFunc(missing, s.findSaved))
	if err = cmp.Or(s.ctx.Err(), err); err != nil {
		return err
	}
	skipped := s.followLinks()
	for _, e := range missing {
		if err := s.giveUp(e); err != nil {
			return err
		}
	}
	if err := s.adopt(append(skipped, s.missedGenerations()...)); err != nil {
		return err
	}
	s.settle()
	s.begun, s.surveyed = true, true
	s.scheduleNext()
	return nil
}

// locate finds each entry's file under its own name or a rotated one, and returns the entries that have none.
func (s *survey) locate() (missing []*entry) {
	if !s.begun {
		for _, e := range slices.Concat(s.entries, s.gone) {
			s.resolveLinks(e)
		}
	}
	for _, e := range s.entries {
		if file := s.byPath[e.Path]; file != nil {
			e.want(file.name)
		}
		e.wanted = e.wanted || e.seen == nil && s.covers(&e.File)
	}
	s.findOtherNames()
	for _, e := range s.entries {
		if e.pipe || e.orphan {
			continue
		}
		if e.seen != nil && unchanged(e.seen, s.stat(e.Path)) {
			s.taken[e.Path], e.doubts = true, 0
		} else if p := s.probe(e.Path); p.Identity != e.Identity || !s.claim(e, p) {
			missing = append(missing, e)
		}
	}
	missing = slices.DeleteFunc(missing, s.findRenamed)
	return slices.DeleteFunc(missing, s.findRotated)
}

// want makes an entry part of this run's input.
func (e *entry) want(name string) {
	if !e.wanted {
		e.wanted, e.name, e.ready = true, name, e.seen != nil && e.unread()
	}
}

func (s *survey) stat(path string) fs.FileInfo {
	if file := s.byPath[path]; file != nil {
		return file.info
	}
	return stat(path)
}

// doubt reports whether to look again before giving up on the missing entries.
func (s *survey) doubt(missing []*entry) (again bool) {
	for _, e := range missing {
		e.doubts++
		if folder := stat(filepath.Dir(e.Path)); folder == nil || s.now.Sub(folder.ModTime()) > doubtDelay {
			e.doubts += maxDoubts / 3
		}
		again = again || e.doubts < maxDoubts
	}
	return again
}

// giveUp deals with an entry whose content is nowhere to be found.
func (s *survey) giveUp(e *entry) error {
	p := s.probe(e.Path)
	replaced := p.err == nil && !s.taken[e.Path]
	switch {
	case p.err != nil && !errors.Is(p.err, fs.ErrNotExist) && e.wanted:
		if err := fileError(e.name, p.err); !s.endure(err) {
			return err
		}
		s.taken[e.Path], e.ready, s.unfinished = true, false, true
		return nil
	case !e.wanted && !errors.Is(p.err, fs.ErrNotExist):
		s.taken[e.Path] = true
		return nil // it matters only to a run that names it again
	case !e.wanted, replaced && backupOf(e.Path) != "" && !s.literal(e.Path) && s.byPath[backupOf(e.Path)] != nil:
	case s.Follow && e.content != nil && !e.Packed && p.Identity != e.Identity && e.intact(e.content):
		e.orphan, e.ready, e.changed = true, true, s.now
		s.noteRotation(e)
		return nil
	case replaced && e.Mark.reach() > 0 && s.Exact && !s.Follow:
		return rewritten(e.name, e)
	case e.unread():
		err := fileError(e.name, fmt.Errorf("data is lost: the file was removed or overwritten before it was read beyond line %d, and no rotated copy was found", e.Mark.Lines))
		if !s.Follow && !s.Stored {
			return err
		}
		s.Report(err)
	case replaced && e.Head.Length > 0:
		s.Report(fileError(e.name, fmt.Errorf("the file was truncated or replaced, and no rotated copy was found: anything that it had after line %d is lost; the new content is read from its start", e.Mark.Lines)))
	}
	s.noteRotation(e)
	s.forget(e)
	return nil
}

func (s *survey) literal(path string) bool { return s.byPath[path] != nil && s.byPath[path].literal }

// forget takes an entry out of the reading. Its position stays: the file may
// only have been moved aside, or be on a mount that is away.
func (s *survey) forget(e *entry) {
	s.shut(e)
	*e = entry{File: e.File, noted: e.noted, name: e.name, changed: s.now}
	e.Gone = true
}

// left reports whether the entry's writer has gone on to another file.
func (e *entry) left() bool { return e.rotated() || e.orphan }

// settle finishes the files that their writers have left, and sums the survey up.
func (s *survey) settle() {
	s.unread = 0
	for _, e := range s.entries {
		if e.orphan && e.content != nil {
			if info, err := e.content.file.Stat(); err == nil && info.Size() != e.Size {
				e.Size, e.ready, e.settled, e.changed = info.Size(), true, false, s.now
			}
		}
		switch {
		case !e.wanted:
		case e.orphan && e.content == nil, e.orphan && e.settled && !e.ready:
			s.forget(e)
		case (e.left() || e.Packed) && !e.settled && s.now.Sub(e.changed) >= settleTime:
			e.settled, e.ready = true, e.unread()
		}
		if e.wanted {
			s.noteStillness(e)
			s.unread += max(e.Size-e.counted, 0)
			s.unfinished = s.unfinished || e.orphan || (e.left() || e.Packed) && !e.settled
		}
		if s.note(e); e.Gone && e.Mark != (Mark{}) {
			s.gone = append(s.gone, e)
		}
	}
	var reading *entry
	if s.turn > 0 && s.turn < len(s.entries) {
		reading = s.entries[s.turn]
	}
	s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool { return e.Gone })
	slices.SortFunc(s.entries, func(a, b *entry) int { return cmp.Or(firstIf(a.left(), b.left()), cmp.Compare(a.ID, b.ID)) })
	if reading != nil {
		s.turn = max(slices.Index(s.entries, reading), 0)
	}
	maps.DeleteFunc(s.rotated, func(_ string, was rotation) bool { return s.now.Sub(was.noted) > copyTime })
	s.unfinished = s.unfinished || len(s.waiting) > 0
}
