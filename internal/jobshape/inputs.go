package jobshape

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// overlap reports whether two sources are seen to share some input.
func overlap(a, b []string) bool {
	if slices.ContainsFunc(a, func(name string) bool { return slices.Contains(b, name) }) {
		return true
	}
	ours, theirs := expand(a), expand(b)
	return slices.ContainsFunc(ours, func(path string) bool { return within(path, theirs) }) ||
		slices.ContainsFunc(theirs, func(path string) bool { return within(path, ours) })
}

// distinct reports whether sources that do not overlap are known to read different
// input. If the other's files are no longer there, they may have been moved here.
func distinct(ours, theirs []string) bool {
	return len(ours) > 0 && len(theirs) > 0 && !slices.ContainsFunc(theirs, func(name string) bool {
		return filepath.IsAbs(name) && !slices.ContainsFunc(expand([]string{name}), holdsFiles)
	})
}

func holdsFiles(path string) bool {
	entries, err := os.ReadDir(path)
	return err != nil || len(entries) > 0
}

// expand returns the files and folders that the names stand for now, sorted and without links.
func expand(names []string) (paths []string) {
	for _, name := range names {
		if !filepath.IsAbs(name) {
			continue
		}
		matches, _ := filepath.Glob(name) // a name that is no pattern is tried as it is
		for _, match := range append(matches, name) {
			if path, err := filepath.EvalSymlinks(match); err == nil {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return paths
}

// within reports whether path, or a folder above it, is among some sorted paths.
func within(path string, paths []string) bool {
	for ; !strings.HasSuffix(path, string(filepath.Separator)); path = filepath.Dir(path) {
		if _, found := slices.BinarySearch(paths, path); found {
			return true
		}
	}
	return false
}

// Likeliest returns the spouts that read some of the inputs, or failing that those that may have.
func Likeliest(spouts []Spout, inputs []string) []Spout {
	if same := slices.DeleteFunc(slices.Clone(spouts), func(s Spout) bool { return !overlap(inputs, s.Inputs) }); len(same) > 0 {
		return same
	}
	return slices.DeleteFunc(spouts, func(s Spout) bool { return distinct(inputs, s.Inputs) })
}
