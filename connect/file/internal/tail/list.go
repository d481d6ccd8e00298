package tail

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
)

// Stdin is the path of standard input.
const Stdin = "-"

// listed is a file that a pattern matches.
type listed struct {
	name    string // as the user would write it
	path    string // absolute, and free of links
	link    string // absolute, if that is not path
	within  string // the part of name below the folder that the pattern names
	literal bool
	info    fs.FileInfo // nil for a pipe
}

// list expands the patterns. Unless it is the first time, one that matches nothing is no mistake.
func (s *survey) list(first bool) error {
	var unmatched []string
	for _, pattern := range s.Patterns {
		before := len(s.listed)
		if pattern == Stdin {
			s.listed = append(s.listed, listed{name: "stdin", path: Stdin})
			continue
		}
		info, err := os.Stat(pattern)
		folder, rest := filepath.Split(pattern)
		var names []string
		switch {
		case err == nil && info.IsDir():
			folder = pattern
			names, err = s.glob(folder, "*")
		case err == nil && !info.Mode().IsRegular():
			s.listed = append(s.listed, listed{name: pattern, path: pattern})
		case err == nil:
			s.watch(folder)
			err = s.add(listed{name: pattern, within: rest, literal: true})
		case strings.ContainsAny(pattern, "*?[{"):
			folder, rest = doublestar.SplitPattern(filepath.ToSlash(filepath.Clean(pattern)))
			if names, err = s.glob(folder, rest); err == nil && len(names) == 0 {
				err = fs.ErrNotExist
			}
		default:
			s.watch(folder)
		}
		if errors.Is(err, fs.ErrNotExist) && (!first || s.mayAppear(pattern)) {
			err = nil
		}
		if err != nil {
			return fileError(pattern, err)
		}
		for _, within := range names {
			file := listed{name: filepath.Join(folder, within), within: filepath.FromSlash(within)}
			// Later on, one match that cannot be looked at must not hold up the others.
			if err := s.add(file); err != nil && first && !leadsNowhere(err) {
				return fileError(file.name, err)
			}
		}
		if len(s.listed) == before {
			unmatched = append(unmatched, pattern)
		}
	}
	s.noteUnmatched(unmatched)
	for i, file := range slices.Backward(s.listed) {
		s.listed[i].literal = file.literal || s.literal(file.path)
		s.byPath[file.path] = &s.listed[i]
	}
	return nil
}

func (r *Reader) noteUnmatched(patterns []string) {
	if r.Follow && r.Unmatched != nil && !slices.Equal(patterns, r.unmatched) {
		r.unmatched = patterns
		r.Unmatched(patterns)
	}
}

func (s *survey) glob(folder, pattern string) ([]string, error) {
	names, err := doublestar.Glob(tree{s, folder, strings.Contains(pattern, "**")}, pattern, doublestar.WithFailOnIOErrors(), doublestar.WithNoHidden())
	slices.Sort(names)
	return names, err
}

// tree is a folder as a glob sees it: without the links that lead in a circle.
type tree struct {
	survey *survey
	root   string
	deep   bool // the glob goes down without limit
}

func (t tree) Open(name string) (fs.File, error) { return os.Open(filepath.Join(t.root, name)) }

func (t tree) Stat(name string) (fs.FileInfo, error) {
	info, err := os.Stat(filepath.Join(t.root, name))
	if leadsNowhere(err) {
		err = fs.ErrNotExist
	}
	return info, err
}

func (t tree) ReadDir(name string) ([]fs.DirEntry, error) {
	info := t.survey.watch(filepath.Join(t.root, name))
	for above := name; t.deep && info != nil && above != "."; {
		above = filepath.Dir(above)
		if os.SameFile(info, t.survey.watch(filepath.Join(t.root, above))) {
			return nil, nil
		}
	}
	return os.ReadDir(filepath.Join(t.root, name))
}

func leadsNowhere(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ELOOP)
}

// mayAppear reports whether it makes sense to wait for a pattern to match.
func (r *Reader) mayAppear(pattern string) bool {
	directory, _ := doublestar.SplitPattern(filepath.ToSlash(filepath.Clean(pattern)))
	if _, err := os.Stat(directory); err != nil || !r.Follow {
		return false
	}
	r.Logger.Warn("waiting for a file to appear", "path", pattern)
	return true
}

// add lists a file, if it is a regular one.
func (s *survey) add(file listed) (err error) {
	named := s.absolute(file.name)
	file.path = s.resolve(named)
	if file.info, err = os.Lstat(file.path); err == nil && file.info.Mode()&fs.ModeSymlink != 0 {
		if target, err := filepath.EvalSymlinks(file.path); err == nil {
			file.path = target
		}
		file.info, err = os.Stat(file.path)
	}
	if file.path != named {
		file.link = named
	}
	excluded := func(path string) bool { return s.resolve(path) == file.path }
	if err == nil && file.info.Mode().IsRegular() && !slices.ContainsFunc(s.Exclude, excluded) {
		s.listed = append(s.listed, file)
	}
	return err
}

// resolve takes the links out of the folders of an absolute path.
func (s *survey) resolve(path string) string {
	folder, name := filepath.Split(path)
	resolved, known := s.resolved[folder]
	if !known {
		resolved, _ = filepath.EvalSymlinks(folder) // one that is missing stays as it is
		s.resolved[folder] = resolved
	}
	if resolved == "" || resolved == strings.TrimSuffix(folder, string(filepath.Separator)) {
		return path
	}
	return filepath.Join(resolved, name)
}

func (r *Reader) absolute(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(r.directory, name)
}

// covers reports whether the patterns name the place where a file was found.
func (r *Reader) covers(f *File) bool {
	return slices.ContainsFunc(r.Patterns, func(pattern string) bool {
		pattern = r.absolute(pattern)
		return slices.ContainsFunc([]string{f.origin(), f.Link}, func(path string) bool {
			matched, _ := doublestar.PathMatch(pattern, path)
			return matched || pattern == path || pattern == filepath.Dir(path)
		})
	})
}

// relative returns name if it depends on the working directory.
func relative(name string) string {
	if filepath.IsAbs(name) {
		return ""
	}
	return filepath.Clean(name)
}

// children returns the paths in a folder, or none if it cannot be read.
func children(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(folder, entry.Name()))
	}
	return paths
}

func isSystemError(err error) bool {
	_, system := errors.AsType[syscall.Errno](err)
	return system
}

// fileError names the file once.
func fileError(name string, err error) error {
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	return fmt.Errorf("file: %s: %w", name, err)
}
