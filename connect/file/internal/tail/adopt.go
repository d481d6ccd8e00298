package tail

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// adoption is the part of a survey that makes entries for new files.
type adoption struct {
	*survey
	known      map[string]*entry // by path, gone ones too; nil for another new file
	byIdentity map[Identity][]*entry
	families   map[string][]*entry // by stem
	shifting   map[string]bool     // the same
	copied     map[string][]*File  // by name without the folder
	former     map[string]*entry   // the last file that each path had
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
	a := &adoption{s, map[string]*entry{}, map[Identity][]*entry{}, map[string][]*entry{}, map[string]bool{}, map[string][]*File{}, map[string]*entry{}}
	for _, file := range fresh {
		// An earlier probe may show content that has since moved on, and that an entry has followed.
		if delete(s.probes, file.path); file.info != nil {
			s.probe(file.path)
		}
		a.known[file.path] = nil
	}
	for _, e := range slices.Concat(s.gone, s.entries) {
		a.known[e.Path] = e
		if last := a.former[e.origin()]; last == nil || last.ID < e.ID {
			a.former[e.origin()] = e
		}
		if e.seen == nil || e.orphan {
			continue
		}
		if a.byIdentity[e.Identity] = append(a.byIdentity[e.Identity], e); s.Follow {
			a.families[stem(e.Path)] = append(a.families[stem(e.Path)], e)
		}
	}
	for _, c := range s.copies {
		a.copied[filepath.Base(c.Path)] = append(a.copied[filepath.Base(c.Path)], c)
	}
	return a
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
		a.reportSavedOver(file)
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
