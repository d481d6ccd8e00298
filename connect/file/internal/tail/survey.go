package tail

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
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
	now      time.Time
	listed   []listed
	byPath   map[string]*listed
	taken    map[string]bool // paths that belong to an entry
	probes   map[string]*probe
	siblings map[string][]string // by directory
}

func (r *Reader) newSurvey() *survey {
	return &survey{
		Reader: r, now: time.Now(), byPath: map[string]*listed{},
		taken: map[string]bool{}, probes: map[string]*probe{}, siblings: map[string][]string{},
	}
}

func (s *survey) run() (err error) {
	r := s.Reader
	if s.listed, err = r.list(false); err != nil {
		return err
	}
	for i, file := range slices.Backward(s.listed) {
		s.byPath[file.path] = &s.listed[i]
	}
	missing := s.locate()
	if err := r.ctx.Err(); err != nil {
		return err
	}
	for _, e := range missing {
		e.doubts++
		if directory, err := os.Stat(filepath.Dir(e.Path)); err != nil || s.now.Sub(directory.ModTime()) > doubtDelay {
			e.doubts += maxDoubts / 3
		}
	}
	if slices.ContainsFunc(missing, func(e *entry) bool { return e.doubts < maxDoubts }) {
		r.surveyed, r.nextSurvey = false, time.Now().Add(doubtDelay)
		return nil
	}
	for _, e := range missing {
		if err := s.giveUp(e); err != nil {
			return err
		}
	}
	if err := s.adopt(); err != nil {
		return err
	}
	s.settle()
	// Many files are looked at less often, so that an idle reader stays cheap.
	r.begun, r.surveyed = true, true
	r.nextSurvey = time.Now().Add(min(minPoll+time.Duration(len(r.entries))*time.Millisecond, maxPoll))
	return nil
}

// locate finds each entry's file, and returns the entries that have none.
func (s *survey) locate() (missing []*entry) {
	for _, e := range s.entries {
		if file := s.byPath[e.Path]; file != nil {
			e.want(file.name)
		}
		if e.seen == nil && !e.wanted {
			e.wanted = s.covers(e.origin()) || e.Link != "" && s.covers(e.Link)
		}
	}
	s.findOtherNames()
	for _, e := range s.entries {
		if e.pipe || e.orphan {
			continue
		}
		if s.unchanged(e) {
			s.taken[e.Path], e.doubts = true, 0
		} else if p := s.probe(e.Path); p.Identity != e.Identity || !s.claim(e, p) {
			missing = append(missing, e)
		}
	}
	missing = slices.DeleteFunc(missing, s.findRenamed)
	return slices.DeleteFunc(missing, s.findCopy)
}

func (s *survey) unchanged(e *entry) bool {
	if e.seen == nil {
		return false
	}
	var info fs.FileInfo
	if file := s.byPath[e.Path]; file != nil {
		info = file.info
	} else if info, _ = os.Stat(e.Path); info == nil {
		return false
	}
	return os.SameFile(info, e.seen) && info.Size() == e.seen.Size() && info.ModTime().Equal(e.seen.ModTime())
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
		s.taken[e.Path], e.ready = true, false
		return nil
	case !e.wanted && !errors.Is(p.err, fs.ErrNotExist):
		s.taken[e.Path] = true
		return nil // it matters only to a run that names it again
	case !e.wanted:
	case s.Follow && e.content != nil && !e.Packed && p.Identity != e.Identity && s.intact(e, e.content):
		e.orphan, e.ready, e.changed = true, true, s.now
		s.noteRotation(e)
		return nil
	case replaced && e.Mark.reach() > 0 && s.Exact && !s.Follow:
		return fileError(e.name, fmt.Errorf("the file was rewritten: it no longer begins with the %d bytes that were already read; restore it, or start over with new state", e.Mark.reach()))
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

// adopt makes entries for the files that are new.
func (s *survey) adopt() error {
	repeat := !s.Stored && !s.Follow
	if repeat && s.lastID > 0 {
		return nil
	}
	var fresh []listed
	for _, file := range append(s.missedGenerations(), s.listed...) {
		if !s.taken[file.path] || repeat && file.literal {
			s.taken[file.path], fresh = true, append(fresh, file)
		} else if file.literal && s.byPath[file.path].info != file.info && s.nextSurvey.IsZero() {
			s.Logger.Warn("a file that is named twice is read once", "path", file.name)
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	if s.Follow || len(s.rotated) > 0 {
		slices.SortStableFunc(fresh, func(a, b listed) int { return cmp.Compare(modified(a.info), modified(b.info)) })
	}
	known, lastID := map[Identity][]*entry{}, s.lastID
	for _, e := range s.entries {
		known[e.Identity] = append(known[e.Identity], e)
	}
	for _, file := range fresh {
		e := &entry{File: File{ID: s.lastID + 1, Path: file.path, Link: file.link, Relative: relative(file.name)}, name: file.name, wanted: true}
		if file.info == nil {
			e.pipe, e.ready = true, true
		} else {
			// An earlier probe may show content that has since moved on, and that an entry has followed.
			delete(s.probes, file.path)
			p := s.probe(file.path)
			if p.err != nil && s.Follow && (errors.Is(p.err, fs.ErrNotExist) || s.endure(fileError(file.name, p.err))) {
				continue
			}
			if p.err != nil {
				return fileError(file.name, p.err)
			}
			alias := slices.IndexFunc(known[p.Identity], func(e *entry) bool { return e.seen != nil && os.SameFile(e.seen, p.info) })
			if alias >= 0 && !repeat {
				known[p.Identity][alias].want(file.name)
				continue
			}
			if back := s.returned(file, p); back != nil {
				e = back
			} else if s.Follow && s.beingRotated(p, fresh) {
				continue
			} else {
				s.attach(e, p)
			}
			e.Origin = s.originOf(file.path)
			known[p.Identity] = append(known[p.Identity], e)
		}
		s.entries, s.lastID = append(s.entries, e), max(s.lastID, e.ID)
	}
	// Only new files push old ones out, so any number can be away at once.
	if s.lastID > lastID {
		s.gone = slices.Delete(s.gone, 0, max(len(s.gone)-maxGone, 0))
	}
	return nil
}

func modified(info fs.FileInfo) int64 {
	if info == nil {
		return 0
	}
	return info.ModTime().UnixNano()
}

// generation puts rotated files before those that have taken their place.
func (e *entry) generation() int {
	if e.Origin != "" || e.orphan {
		return 0
	}
	return 1
}

// settle finishes the files that their writers have left, and adds up what is unread.
func (s *survey) settle() {
	s.unread = 0
	for _, e := range slices.Clone(s.entries) {
		if e.orphan && e.content != nil {
			if info, err := e.content.file.Stat(); err == nil && info.Size() != e.Size {
				e.Size, e.ready, e.settled, e.changed = info.Size(), true, false, s.now
			}
		}
		switch left := e.generation() == 0 || e.Packed; {
		case !e.wanted:
			continue
		case e.orphan && e.content == nil, e.orphan && e.settled && !e.ready:
			s.forget(e)
			continue
		case left && !e.settled && s.now.Sub(e.changed) >= settleTime:
			e.settled, e.ready = true, e.unread()
		}
		s.unread += max(e.Size-e.counted, 0)
	}
	slices.SortStableFunc(s.entries, func(a, b *entry) int { return a.generation() - b.generation() })
	maps.DeleteFunc(s.rotated, func(_ string, was rotation) bool { return s.now.Sub(was.noted) > copyTime })
}
