package file

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/tail"
)

// Option is a setting for reading files.
type Option func(*settings)

type settings struct {
	follow    bool
	positions string
	encoding  string
	maxSize   int
	keepBlank bool
	start     *regexp.Regexp
}

// Follow keeps reading as files grow, appear and rotate. A last line without a
// line break waits for it.
func Follow() Option { return func(s *settings) { s.follow = true } }

// Positions makes a [Spout] keep its place in the file at path, so that a later
// run goes on after the records that were finished. Only one spout can use it at a time.
//
// A [Source] starts where that file says, if its store has no position yet, and never writes it.
func Positions(path string) Option { return func(s *settings) { s.positions = path } }

// Encoding names the encoding of files that have no byte order mark, such as
// "windows-1252", "gb18030" or "shift_jis". The default is "utf-8". With "binary"
// the bytes are taken as they are, valid or not.
func Encoding(name string) Option { return func(s *settings) { s.encoding = name } }

// MaxRecordSize sets the size in bytes above which a record becomes a dead
// letter. The default is 16 MiB, and the highest 1 GiB.
func MaxRecordSize(bytes int) Option { return func(s *settings) { s.maxSize = bytes } }

// KeepBlankLines makes records of lines that are empty or all spaces, which are otherwise passed over.
func KeepBlankLines() Option { return func(s *settings) { s.keepBlank = true } }

// RecordStart makes records of several lines, such as a message with its stack trace. A
// line that the pattern matches begins one, and the others go on with it. It is for [Lines] and [ContainerLog].
func RecordStart(pattern *regexp.Regexp) Option { return func(s *settings) { s.start = pattern } }

func newSettings(options []Option) settings {
	s := settings{encoding: charset.UTF8.Name, maxSize: 16 << 20}
	for _, option := range options {
		option(&s)
	}
	return s
}

// readerConfig checks the settings, and reports all mistakes together.
func readerConfig[T any](s settings, format Format[T], paths []string, task gale.Task) (tail.Config, error) {
	cs, err := charset.Named(s.encoding)
	mistakes := []error{err, format.check()}
	if len(paths) == 0 {
		mistakes = append(mistakes, errors.New(`no paths; name a file, a directory, a glob, or "-" for standard input`))
	}
	if s.maxSize < 1 || s.maxSize > tail.MaxSize {
		mistakes = append(mistakes, fmt.Errorf("the limit on a record's size is %d, want 1 to %d", s.maxSize, tail.MaxSize))
	}
	if s.start != nil && (format.table != nil || format.json) {
		mistakes = append(mistakes, errors.New("a table or JSON shows by itself where a record starts; use RecordStart with Lines or ContainerLog"))
	}
	if err := errors.Join(mistakes...); err != nil {
		return tail.Config{}, fmt.Errorf("file: %w", err)
	}
	return tail.Config{
		Patterns: paths, Follow: s.follow, Charset: cs, MaxSize: s.maxSize, KeepBlank: s.keepBlank,
		Table: format.table, JSON: format.json, Start: s.start, Container: format.container,
		Logger: loggerOf(task), Report: task.ReportError,
		Unmatched: func(patterns []string) { task.Report("missing", gale.MissingInput(patterns)) },
	}, nil
}
