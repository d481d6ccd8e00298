package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/internal/test/testservice"
)

//go:embed runners/java
var javaSources embed.FS

const (
	runnerPatience = 10 * time.Minute
	// raceCopies of the default text keep gale busy for over a second, and Flink for several checkpoints.
	raceCopies = 3
)

// entrant is a system with its settings, which runs in a process of its own.
type entrant struct {
	name string
	// program is a folder of runners, or of runners/java if there are JVM options.
	program  string
	jvm      []string
	settings map[string]any
}

var (
	galePlain = entrant{name: "gale", program: "gale"}
	galeExact = entrant{name: "gale", program: "galetxn"}
)

// with returns e with some settings changed, given as keys and values in turn.
func (e entrant) with(pairs ...any) entrant {
	e.settings = maps.Clone(e.settings)
	for i := 0; i < len(pairs); i += 2 {
		e.settings[pairs[i].(string)] = pairs[i+1]
	}
	return e
}

// runners builds each program once for a whole run of the benchmark.
type runners struct {
	dir      string
	commands map[string]func(options ...string) []string
	warm     map[string]*testservice.Responder
	// quick gives up the JVMs' speed for an early start, and keeps processes from one suite to the next.
	quick bool
}

func newRunners(dir string) *runners {
	return &runners{dir: dir, commands: map[string]func(...string) []string{}, warm: map[string]*testservice.Responder{}}
}

func (r *runners) closeWarm() (err error) {
	for _, process := range r.warm {
		err = errors.Join(err, process.Close())
	}
	clear(r.warm)
	return err
}

func (r *runners) command(ctx context.Context, e entrant) (_ []string, err error) {
	command, built := r.commands[e.program]
	if !built {
		if e.jvm == nil {
			command, err = r.buildGo(ctx, e.program)
		} else {
			command, err = r.buildJava(e.program)
		}
		if err != nil {
			return nil, err
		}
		r.commands[e.program] = command
	}
	if r.quick {
		return command("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g"), nil
	}
	return command(e.jvm...), nil
}

func (r *runners) buildGo(ctx context.Context, program string) (func(...string) []string, error) {
	root, err := checkout()
	if err != nil {
		return nil, err
	}
	binary := filepath.Join(r.dir, program+".exe") // Windows needs the ending, and others do not mind
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "./bench/runners/"+program)
	build.Dir = root
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building the runner %s: %w\n%s", program, err, out)
	}
	return func(...string) []string { return []string{binary} }, nil
}

func (r *runners) buildJava(system string) (func(...string) []string, error) {
	common, commonErr := fs.Sub(javaSources, "runners/java/common")
	own, ownErr := fs.Sub(javaSources, "runners/java/"+system)
	if err := errors.Join(commonErr, ownErr); err != nil {
		return nil, err
	}
	program := testservice.JavaProgram{System: system, Sources: []fs.FS{common, own}, Main: "Main", Client: system == "streams"}
	return program.Compile(filepath.Join(r.dir, system))
}

// session is a running entrant.
type session struct {
	*testservice.Responder
	settings map[string]any
	started  time.Time
}

func (s session) call(ctx context.Context, request race.Request) (reply race.Reply, err error) {
	request.Settings = s.settings
	defer context.AfterFunc(ctx, s.Interrupt)()
	err = s.Call(request, &reply, runnerPatience)
	return reply, err
}

// turn is what a contender does with its process.
type turn func(context.Context, session, *sample) error

// cold returns a contender that gets a new process for each turn.
func (env *environment) cold(ctx context.Context, e entrant, do turn) (contender, error) {
	command, err := env.runners.command(ctx, e)
	return contender{e.name, func(ctx context.Context, s *sample) error {
		started := time.Now()
		process, err := testservice.StartResponder(command)
		if err != nil {
			return err
		}
		return errors.Join(do(ctx, session{process, e.settings, started}, s), process.Close())
	}}, err
}

// warm returns a contender whose process lasts as long as the suite, so that the warm-up
// rounds compile its code and touch its heap. JVMs with the same options share one.
func (env *environment) warm(ctx context.Context, e entrant, do turn) (contender, error) {
	command, err := env.runners.command(ctx, e)
	if err != nil {
		return contender{}, err
	}
	key := strings.Join(command, "\x00")
	if e.jvm == nil {
		key = e.program + e.name // these cost nothing to start
	}
	process := env.runners.warm[key]
	if process == nil {
		if process, err = testservice.StartResponder(command); err != nil {
			return contender{}, err
		}
		if env.runners.warm[key] = process; !env.runners.quick {
			env.onClose(env.runners.closeWarm)
		}
	}
	return contender{e.name, func(ctx context.Context, s *sample) error {
		return do(ctx, session{Responder: process, settings: e.settings}, s)
	}}, nil
}

// field makes a contender of each entrant, with start as env.cold or env.warm.
func field(ctx context.Context, start func(context.Context, entrant, turn) (contender, error), do turn, entrants ...entrant) (contenders []contender, err error) {
	for _, e := range entrants {
		c, err := start(ctx, e, do)
		if err != nil {
			return nil, err
		}
		contenders = append(contenders, c)
	}
	return contenders, nil
}

// request returns the request for some work on a text, whose book it writes to a file.
func (env *environment) request(kind string, t *text) (race.Request, error) {
	book, err := os.CreateTemp(env.dir, "book")
	if err != nil {
		return race.Request{}, err
	}
	_, err = book.WriteString(strings.Join(t.book, "\n") + "\n")
	return race.Request{Work: kind, Book: book.Name(), Messages: int64(len(t.lines))}, errors.Join(err, book.Sync(), book.Close())
}

// recordRun enters the rate of a run that handled n items, and what it cost.
func (s *sample) recordRun(rate metric, n int64, reply race.Reply) {
	s.record(rate, float64(n)/1e6/reply.Seconds)
	s.recordCost(reply)
}

func (s *sample) recordCost(reply race.Reply) {
	s.record(cpuSeconds, reply.CPUSeconds)
	if reply.PeakBytes > 0 {
		s.record(peakMemory, float64(reply.PeakBytes)/1e6)
	}
}

// countWords returns the turn that runs a word count, checks it and records its rate.
// If more is not nil, it records further figures.
func countWords(request race.Request, t *text, more func(session, race.Reply, *sample)) turn {
	return func(ctx context.Context, process session, s *sample) error {
		reply, err := process.call(ctx, request)
		if err != nil {
			return err
		}
		if err := t.verify(reply.Counts); err != nil {
			return fmt.Errorf("wrong result: %w", err)
		}
		if s.recordRun(wordRate, t.words, reply); reply.Commits > 0 {
			s.record(commits, float64(reply.Commits))
		}
		if more != nil {
			more(process, reply, s)
		}
		return nil
	}
}
