package job

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/gale/gale/job/internal/settings"
)

const maxFileSize = 1 << 20

// Option is a setting for [Load].
type Option func(*loadSettings)

type loadSettings struct {
	variables map[string]string
	logger    *slog.Logger
	registry  *Registry
	replay    *replay
	final     bool
}

// Set gives a variable its value, over the environment's and the file's. As a
// relative path, the value starts from the working directory.
func Set(name, value string) Option { return func(s *loadSettings) { s.variables[name] = value } }

// Logger sets where the job logs. The default is [slog.Default].
func Logger(logger *slog.Logger) Option { return func(s *loadSettings) { s.logger = logger } }

// Using lets the file use a registry's components beside the built-in ones.
func Using(registry *Registry) Option { return func(s *loadSettings) { s.registry = registry } }

// Final makes the end of the input close every window for good, so that files and topics
// get the last results too. All input of later runs is late.
func Final() Option { return func(s *loadSettings) { s.final = true } }

// Mistake is something wrong with a job file.
type Mistake struct {
	File    string
	Line    int // from 1, or 0 if it concerns no line
	Message string
}

func (m Mistake) Error() string {
	if m.Line == 0 {
		return m.File + ": " + m.Message
	}
	return fmt.Sprintf("%s:%d: %s", m.File, m.Line, m.Message)
}

// Mistakes is all that is wrong with a job file, in the order of its lines.
type Mistakes []Mistake

func (m Mistakes) Error() string {
	lines := make([]string, len(m))
	for i, mistake := range m {
		lines[i] = mistake.Error()
	}
	return strings.Join(lines, "\n")
}

// Load reads a job file and checks it. It touches no other file and no server.
// If the file can be read, an error is of type [Mistakes].
func Load(path string, options ...Option) (*Job, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("job: %w", err)
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("job: %w", err)
	}
	if len(content) > maxFileSize {
		return nil, Mistakes{{File: path, Message: "the file is larger than 1 MiB, too large for a job; is it the job's input?"}}
	}
	return load(path, content, options)
}

func load(path string, content []byte, options []Option) (*Job, error) {
	s := loadSettings{variables: map[string]string{}}
	for _, option := range options {
		option(&s)
	}
	d := settings.NewDecoder(filepath.Dir(path))
	d.Set, d.Environment = s.variables, environment()
	var job *Job
	if root := d.Parse(content); root != nil {
		spouts, bolts := s.registry.kinds()
		whole := reflect.New(fileType(spouts, bolts)).Elem()
		d.Declare(root)
		d.Decode(root, whole.Addr().Interface())
		b := newBuilder(d, whole.Field(0).Addr().Interface().(*jobSettings), filepath.Dir(path), s.logger)
		build := func(b *builder) *Job {
			b.replay, b.final = s.replay, s.final
			return b.build(b.components(whole.Field(1), spouts), b.components(whole.Field(2), bolts))
		}
		b = b.forState(slices.Concat(b.components(whole.Field(1), spouts), b.components(whole.Field(2), bolts)))
		if job = build(b); b.adder != nil && len(d.Mistakes) == 0 {
			job = build(b.raised())
		}
		d.CheckSet(content)
	}
	if len(d.Mistakes) == 0 {
		// Short, so that it says next to nothing of a password among the variables.
		job.edition = fmt.Sprintf("%.4x", sha256.Sum256(fmt.Appendf(nil, "%q %q", content, d.Variables())))
		job.build = func(pass *replay) (*Job, error) {
			return load(path, content, append(slices.Clip(options), func(s *loadSettings) { s.replay = pass }))
		}
		return job, nil
	}
	var mistakes Mistakes
	seen := map[settings.Mistake]bool{}
	for _, m := range d.Mistakes {
		if !seen[m] {
			mistakes, seen[m] = append(mistakes, Mistake{path, m.Line, m.Message}), true
		}
	}
	slices.SortStableFunc(mistakes, func(a, b Mistake) int { return a.Line - b.Line })
	return nil, mistakes
}

// environment matches names by their exact case, also on Windows, where "path" would otherwise find PATH.
func environment() map[string]string {
	variables := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables
}
