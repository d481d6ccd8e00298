package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/internal/test/testservice"
)

//go:embed runners/java
var javaSources embed.FS

// entrant is a system with its settings, which runs in a process of its own.
type entrant struct {
	name string
	// program is a folder of runners, or of runners/java if there are JVM options.
	program  string
	jvm      []string
	settings map[string]any
	// cold gives it a new process for each turn. Otherwise one lasts as long as the
	// suite, so that the warm-up rounds compile its code and touch its heap.
	cold bool
}

var (
	galePlain = entrant{name: "gale", program: "gale", cold: true}
	galeFull  = entrant{name: "gale", program: "galefull", cold: true}
)

func (e entrant) named(name string) entrant {
	e.name = name
	return e
}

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
	if system == "flink" {
		program.System = "flink-full"
	}
	command, err := program.Compile(filepath.Join(r.dir, system))
	if errors.Is(err, testservice.ErrNotInstalled) {
		err = fmt.Errorf("%w, and .ci/fetch-jars %s", err, program.System)
	}
	return command, err
}

// session is a running entrant.
type session struct {
	entrant
	process  *testservice.Responder
	started  time.Time
	profile  string
	patience time.Duration
}

func (s session) call(ctx context.Context, request race.Request) (reply race.Reply, err error) {
	request.Settings, request.Profile = s.settings, s.profile
	defer context.AfterFunc(ctx, s.process.Interrupt)()
	err = s.process.Call(request, &reply, s.patience)
	return reply, err
}

// turn is what a contender does with its process.
type turn func(context.Context, session, sample) error

// field makes a contender of one of gale's runners, and of each peer.
func (env *environment) field(ctx context.Context, do turn, ours entrant, peers []entrant) ([]contender, error) {
	first, err := env.enter(ctx, do, ours)
	if err != nil {
		return nil, err
	}
	others, err := env.peers(ctx, do, peers)
	return append([]contender{first}, others...), err
}

func (env *environment) peers(ctx context.Context, do turn, peers []entrant) (contenders []contender, _ error) {
	if env.alone {
		return nil, nil
	}
	for _, e := range peers {
		c, err := env.enter(ctx, do, e)
		if err != nil {
			return nil, err
		}
		contenders = append(contenders, c)
	}
	return contenders, nil
}

// enter has warm JVMs with the same options share a process.
func (env *environment) enter(ctx context.Context, do turn, e entrant) (contender, error) {
	command, commandErr := env.runners.command(ctx, e)
	profile, err := env.profile(e.name)
	if env.cold[e.name] = e.cold; !env.runners.quick {
		env.onClose(env.runners.closeWarm)
	}
	return contender{e.name, func(ctx context.Context, s sample) (err error) {
		key := strings.Join(command, "\x00")
		if e.settings["sql"] == true && !env.runners.quick {
			key += "sql" // the planner's classes would add to the other's memory
		}
		running := session{e, env.runners.warm[key], time.Now(), profile, env.patience}
		if e.cold || running.process == nil {
			if running.process, err = testservice.StartResponder(command); err != nil {
				return err
			}
			if e.cold {
				defer func() { err = errors.Join(err, running.process.Close()) }()
			} else {
				env.runners.warm[key] = running.process
			}
		}
		return do(ctx, running, s)
	}}, errors.Join(commandErr, err)
}
