package tail

import (
	"os"
	"path/filepath"
	"slices"
)

// maxGone is how many vanished files are remembered, in case they come back.
const maxGone = 100

// want makes an entry part of this run's input.
func (e *entry) want(name string) {
	if !e.wanted {
		e.wanted, e.name, e.ready = true, name, e.seen != nil && e.unread()
	}
}

// relative returns name if it depends on the working directory.
func relative(name string) string {
	if filepath.IsAbs(name) {
		return ""
	}
	return filepath.Clean(name)
}

// findOtherNames looks for the stored files that this run names by another path.
func (s *survey) findOtherNames() {
	var unnamed []*entry
	stored := map[string]bool{}
	for _, e := range s.entries {
		if stored[e.Path] = true; e.seen == nil && !e.wanted {
			unnamed = append(unnamed, e)
		}
	}
	if len(unnamed) == 0 {
		return
	}
	byIdentity := map[Identity]listed{}
	for _, file := range s.listed {
		if file.info != nil && !stored[file.path] {
			byIdentity[s.probe(file.path).Identity] = file
		}
	}
	for _, e := range unnamed {
		here := s.probe(e.Path)
		// A hard link, or a link to a directory.
		if file, ok := byIdentity[here.Identity]; ok && here.err == nil && os.SameFile(here.info, file.info) {
			s.rebind(e, &file)
			e.want(file.name) // even if its content has changed, which must be noticed
			continue
		}
		// The job's directory was copied, or is mounted elsewhere.
		if file := s.byPath[s.absolute(e.Relative)]; file != nil && !stored[file.path] && s.rebind(e, file) {
			e.want(file.name)
		}
	}
}

// rebind attaches an entry to another path that has its content, without taking that for a rotation.
func (s *survey) rebind(e *entry, file *listed) bool {
	moved := *e
	if moved.Path, moved.Link = file.path, file.link; e.Origin != "" {
		moved.Origin = filepath.Join(filepath.Dir(file.path), filepath.Base(e.Origin))
	}
	if s.taken[file.path] || !s.claim(&moved, s.probe(file.path)) {
		return false
	}
	s.Logger.Info("a known file is read on under another path", "path", file.path, "was", e.Path)
	*e = moved
	return true
}

// forget drops an entry. Its position is kept for a while: the file may only
// have been moved aside, or be on a mount that is away.
func (s *survey) forget(e *entry) {
	s.shut(e)
	s.entries = slices.DeleteFunc(s.entries, func(other *entry) bool { return other == e })
	overwritten := !e.orphan && s.probe(e.Path).Identity == e.Identity
	if e.Mark.reach() > 0 && !overwritten {
		e.Gone = true
		s.gone = append(s.gone, e.File)
	}
	s.revision++
}

// returned gives the entry of a forgotten file, if p is that file.
func (s *survey) returned(file listed, p *probe) *entry {
	for i, was := range s.gone {
		// Without a time of birth, a reused inode and a few equal lines prove too little.
		if was.Identity != p.Identity || was.Born == 0 && was.Mark.reach() < headSize && was.Modified != modified(p.info) {
			continue
		}
		e := &entry{File: was, name: file.name, wanted: true}
		if e.Gone, e.Path, e.Link = false, file.path, file.link; s.claim(e, p) {
			s.gone = slices.Delete(s.gone, i, i+1)
			return e
		}
	}
	return nil
}
