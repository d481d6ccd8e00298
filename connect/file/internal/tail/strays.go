package tail

import (
	"cmp"
	"path/filepath"
	"slices"
)

// strays are the files that have no entry, indexed by all that could tie them to one.
type strays struct {
	byIdentity map[Identity][]*probe
	byOriginal map[string][]*probe // the path before a rotation
	// These have only the listed ones.
	byName map[string][]*probe // without the folder, and as originalOf gives it
	byHead map[Digest][]*probe // a full one

	folders map[string]bool // whose files are in the index, listed or not
}

// listedStrays indexes the listed files, when first asked.
func (s *survey) listedStrays() *strays {
	if s.strays != nil {
		return s.strays
	}
	index := &strays{map[Identity][]*probe{}, map[string][]*probe{}, map[string][]*probe{}, map[Digest][]*probe{}, map[string]bool{}}
	for i, file := range s.listed {
		if file.info == nil || s.taken[file.path] || s.byPath[file.path] != &s.listed[i] {
			continue
		}
		if p := s.probe(file.path); index.add(p) {
			name := filepath.Base(originalOf(p.path))
			index.byName[name] = append(index.byName[name], p)
			if len(p.head) == headSize {
				index.byHead[p.digest] = append(index.byHead[p.digest], p)
			}
		}
	}
	s.strays = index
	return index
}

// straysBeside adds the files in the folder of path.
func (s *survey) straysBeside(path string) *strays {
	index, folder := s.listedStrays(), filepath.Dir(path)
	if !index.folders[folder] {
		index.folders[folder] = true
		for _, path := range children(folder) {
			if !s.taken[path] && s.byPath[path] == nil {
				index.add(s.probe(path))
			}
		}
	}
	return index
}

func (index *strays) add(p *probe) bool {
	if p.err != nil {
		return false
	}
	index.byIdentity[p.Identity] = append(index.byIdentity[p.Identity], p)
	for _, original := range beforeRotation(p.path) {
		index.byOriginal[original] = append(index.byOriginal[original], p)
	}
	return true
}

// candidates returns those of the files that pass a test and still have no entry. The oldest is first.
func (s *survey) candidates(test func(*probe) bool, lists ...[]*probe) (found []*probe) {
	for _, list := range lists {
		for _, p := range list {
			if test(p) && !s.taken[p.path] {
				found = append(found, p)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b *probe) int { return cmp.Compare(modified(a.info), modified(b.info)) })
	return found
}
