package tail

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// resolveLinks allows for a folder of a stored path that is a link by now.
func (s *survey) resolveLinks(e *entry) {
	if path := s.resolve(e.Path); path != e.Path && !e.pipe {
		if e.Link, e.Path = cmp.Or(e.Link, e.origin()), path; e.rotated() {
			e.Origin = s.resolve(e.Origin)
		}
	}
}

// followLinks takes a link that leads elsewhere now for a rotation of the file
// that it has left. It returns the files that the link has passed unseen.
func (s *survey) followLinks() (passed []listed) {
	targets := map[string]string{}
	for _, file := range s.listed {
		if file.link != "" {
			targets[file.link] = file.path
		}
	}
	for _, e := range s.entries {
		target, file := targets[e.Link], s.byPath[e.Path]
		switch {
		case file != nil:
			if e.Origin == e.Link {
				e.Origin = ""
			}
			if !e.rotated() {
				e.Link = cmp.Or(file.link, e.Link)
			}
		case target != "" && target != e.origin() && e.Origin != e.Link:
			for _, path := range between(e.origin(), target) {
				if info := stat(path); info != nil && info.Mode().IsRegular() && s.byPath[path] == nil {
					passed = append(passed, listed{name: path, path: path, link: e.Link, info: info})
				}
			}
			e.Origin, s.turn, s.turnEnd = e.Link, 0, 0
		}
	}
	return passed
}

// between returns the paths that differ from two others only in their numbers, and lie between them.
func between(from, to string) []string {
	if shape(from) != shape(to) {
		return nil
	}
	paths := slices.DeleteFunc(alike(from, to), func(path string) bool {
		return byNumber(path) <= byNumber(from) || byNumber(path) >= byNumber(to)
	})
	slices.SortFunc(paths, func(a, b string) int { return strings.Compare(byNumber(a), byNumber(b)) })
	return paths
}

func alike(from, to string) (paths []string) {
	if from == to || from == filepath.Dir(from) {
		return []string{from}
	}
	name := unpackedName(filepath.Base(from))
	for _, folder := range alike(filepath.Dir(from), filepath.Dir(to)) {
		for _, path := range children(folder) {
			if found := filepath.Base(path); unpackedName(found) == name || name != filepath.Base(to) && shape(found) == shape(name) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
