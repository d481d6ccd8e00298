package job

import (
	"cmp"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const standardStream = "-"

var wildcard = regexp.MustCompile(`[*?\[{}]`)

// fileInput is a file, a folder or a glob that a spout reads.
type fileInput struct {
	line    int
	pattern string
}

// readFiles notes that the job reads a path, and returns the pattern for it. In a
// glob, the name of the job's own folder stands for itself.
func (b *builder) readFiles(line int, path string) string {
	folder := b.dir + string(filepath.Separator)
	if rest, inside := strings.CutPrefix(path, folder); inside && strings.ContainsAny(rest, "*?") {
		path = literally(folder) + rest
	}
	b.reads = append(b.reads, fileInput{line, path})
	return path
}

func literally(path string) string {
	if filepath.Separator == '\\' {
		return wildcard.ReplaceAllString(path, "[$0]")
	}
	return wildcard.ReplaceAllString(path, `\$0`)
}

func (in fileInput) covers(path string) bool {
	pattern := in.pattern
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(literally(absolute(".")), pattern)
	}
	matched, _ := doublestar.PathMatch(pattern, path)
	named, hidden := absolute(in.pattern), strings.HasPrefix(filepath.Base(path), ".")
	return named == path || !hidden && (matched || named == filepath.Dir(path))
}

// claimFile refuses to write a file that the job reads, or writes already.
func (b *builder) claimFile(line int, path, writer string) {
	full := absolute(path)
	for _, in := range b.reads {
		if in.covers(full) {
			b.ComplainAt(cmp.Or(line, in.line), "%s writes %s, which the job also reads as %s; write it elsewhere", writer, path, in.pattern)
		}
	}
	if other, taken := b.writes[full]; taken {
		b.ComplainAt(line, "%s writes %s, and so does %s; give each its own file", writer, path, other)
	}
	b.writes[full] = writer
}

func absolute(path string) string {
	full, _ := filepath.Abs(path)
	return cmp.Or(full, path)
}
