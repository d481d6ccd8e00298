package tail

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Stdin is the path of standard input.
const Stdin = "-"

// listed is a file that a pattern matches.
type listed struct {
	name    string // as the user would write it
	path    string // absolute, and not a link
	link    string
	literal bool
	info    fs.FileInfo // nil for a pipe
}

// list expands the patterns. Unless it is the first time, one that matches nothing is no mistake.
func (r *Reader) list(first bool) (files []listed, err error) {
	for _, pattern := range r.Patterns {
		if pattern == Stdin {
			files = append(files, listed{name: "stdin", path: Stdin})
			continue
		}
		info, err := os.Stat(pattern)
		var names []string
		switch {
		case err == nil && info.IsDir():
			names, err = children(pattern)
			names = slices.DeleteFunc(names, hidden)
		case err == nil && !info.Mode().IsRegular():
			files = append(files, listed{name: pattern, path: pattern})
		case err == nil:
			files, err = r.appendListed(files, pattern, true)
		case strings.ContainsAny(pattern, "*?[{"):
			names, err = doublestar.FilepathGlob(pattern, doublestar.WithFailOnIOErrors(), doublestar.WithNoHidden())
			if slices.Sort(names); err == nil && len(names) == 0 {
				err = fs.ErrNotExist
			}
		}
		if errors.Is(err, fs.ErrNotExist) && (!first || r.mayAppear(pattern)) {
			err = nil
		}
		if err != nil {
			return nil, fileError(pattern, err)
		}
		for _, name := range names {
			// Later on, one match that cannot be looked at must not hold up the others.
			if files, err = r.appendListed(files, name, false); err != nil && first && !errors.Is(err, fs.ErrNotExist) {
				return nil, fileError(name, err)
			}
		}
	}
	return files, nil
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

func (r *Reader) appendListed(files []listed, name string, literal bool) ([]listed, error) {
	file := listed{name: name, path: r.absolute(name), literal: literal}
	info, err := os.Lstat(file.path)
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		if target, err := filepath.EvalSymlinks(file.path); err == nil {
			file.link, file.path = file.path, target
		}
		info, err = os.Stat(file.path)
	}
	if file.info = info; err != nil || !info.Mode().IsRegular() || slices.Contains(r.Exclude, file.path) {
		return files, err
	}
	return append(files, file), nil
}

func (r *Reader) absolute(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(r.directory, name)
}

// covers reports whether a file at path would be listed.
func (r *Reader) covers(path string) bool {
	return slices.ContainsFunc(r.Patterns, func(pattern string) bool {
		pattern = r.absolute(pattern)
		matched, _ := doublestar.PathMatch(pattern, path)
		return matched || pattern == path || pattern == filepath.Dir(path)
	})
}

func children(directory string) (paths []string, err error) {
	entries, err := os.ReadDir(directory)
	for _, entry := range entries {
		paths = append(paths, filepath.Join(directory, entry.Name()))
	}
	return paths, err
}

func hidden(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }

var (
	rotationSuffix = regexp.MustCompile(`^([._-][0-9][0-9._:TZ-]*|\.old|\.bak)?$`)
	rotationInfix  = regexp.MustCompile(`^(\.[0-9]|[_-][0-9]{4})[0-9._:TZ-]*$`)
	rotationNumber = regexp.MustCompile(`[._-][0-9][0-9._:TZ-]*$`)
)

// stem returns app.log for app.log.2.gz.
func stem(path string) string { return rotationNumber.ReplaceAllString(unpackedName(path), "") }

func unpackedName(path string) string {
	return strings.TrimSuffix(strings.TrimSuffix(path, ".gz"), ".zst")
}

// rotatedFrom reports whether rotation could have named path after original:
// app.log.1, app.log-20260131, app.1.log or app-2026-01-31.log, perhaps compressed.
func rotatedFrom(path, original string) bool {
	if path == original {
		return false
	}
	path = unpackedName(path)
	if suffix, ok := strings.CutPrefix(path, original); ok {
		return rotationSuffix.MatchString(suffix)
	}
	extension := filepath.Ext(original)
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(original, extension))
	return ok && strings.HasSuffix(rest, extension) && rotationInfix.MatchString(strings.TrimSuffix(rest, extension))
}

// fileError names the file once.
func fileError(name string, err error) error {
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	return fmt.Errorf("file: %s: %w", name, err)
}
