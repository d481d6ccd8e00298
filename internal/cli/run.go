package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/cli/report"
	"github.com/gale/gale/job"
)

type runCommand struct {
	jobFile
	ui                ui
	quiet             bool
	failOnDeadLetters bool
	final             bool
	console           *report.Console
}

func newRun(console *report.Console) *cobra.Command {
	r := &runCommand{console: console}
	cmd := r.attach(&cobra.Command{
		Use:   "run JOB.yaml",
		Short: "Run a job",
		Long: `Run a job until its input ends. Standard output carries only the job's data;
progress, logs and the summary go to standard error.

Ctrl-C or SIGTERM stops reading and lets work in progress finish. A second one
exits at once.

` + exitCodesHelp,
		Example: `  gale run job.yaml
  gale run job.yaml --set 'input=logs/*.log' --set db=hits.db
  gale run job.yaml --ui 8080`,
		RunE: func(_ *cobra.Command, args []string) error { return r.run(args[0]) },
	})
	r.ui.attach(cmd)
	cmd.Flags().BoolVarP(&r.quiet, "quiet", "q", false, "show only warnings, errors and dead letters")
	cmd.Flags().BoolVar(&r.failOnDeadLetters, "fail-on-dead-letters", false, "exit with 3 if any record became a dead letter")
	cmd.Flags().BoolVar(&r.final, "final", false, "close every window for good when the input ends; all later input is late")
	return cmd
}

func (r *runCommand) run(path string) error {
	if err := r.ui.check(); err != nil {
		return mistake(err)
	}
	logger := newLogger(r.console, r.quiet)
	slog.SetDefault(logger)
	options := []job.Option{job.Logger(logger)}
	if r.final {
		options = append(options, job.Final())
	}
	j, err := r.load(path, options...)
	if err != nil {
		return err
	}
	if r.ui.address != "" {
		stop, err := r.ui.serve(j.Topology(), r.lettersOf(j, path), logger)
		if err != nil {
			return failure(err)
		}
		defer stop()
	}

	stopProgress := r.showProgress(j, logger)
	ctx := drainOnSignal(
		func() { logger.Info("draining; a second Ctrl-C or SIGTERM exits at once") },
		func() {
			stopProgress()
			printError(r.console, errors.New("exiting without draining; unfinished records were not acknowledged"))
		},
	)
	stopWatching := watchLetters(logger, j.Topology().Stats)
	err = r.explainChange(path, j.Run(ctx))
	stopWatching()
	stopProgress()
	return r.conclude(ctx, j, path, err)
}

func newLogger(console *report.Console, quiet bool) *slog.Logger {
	options := &slog.HandlerOptions{}
	if quiet {
		options.Level = slog.LevelWarn
	}
	if console.Live {
		options.ReplaceAttr = func(groups []string, a slog.Attr) slog.Attr {
			if groups == nil && a.Key == slog.TimeKey && a.Value.Kind() == slog.KindTime {
				a.Value = slog.StringValue(a.Value.Time().Format(time.TimeOnly))
			}
			return a
		}
	}
	return slog.New(slog.NewTextHandler(console, options))
}

func (r *runCommand) showProgress(j *job.Job, logger *slog.Logger) (stop func()) {
	// Data may reach the screen through a pipe too, and typed input is echoed there.
	info := j.Info()
	screenInUse := info.WritesStdout && !isKeptOffScreen(os.Stdout) || info.ReadsStdin && isTerminal(os.Stdin)
	t := j.Topology()
	switch {
	case r.quiet:
		return func() {}
	case r.console.Live && !screenInUse:
		return r.console.ShowStatus(t.Name(), t.Stats)
	case !r.console.Live:
		logger.Info("starting", "job", t.Name(), "guarantee", guaranteeOf(j))
	}
	return report.LogProgress(logger, t.Stats)
}

// conclude prints the summary, and turns the end of a run into an exit code.
func (r *runCommand) conclude(ctx context.Context, j *job.Job, path string, err error) error {
	stats, info := j.Topology().Stats(), j.Info()
	summary := report.Summary{Outcome: report.Finished, Stats: stats, Results: info.Results, DeadLetters: info.DeadLetters, Notes: info.Notes}
	deadLetters := report.DeadLetters(stats)
	exit := withCode(exitDeadLetters, mostlyLetters(stats))
	if exit == nil && r.failOnDeadLetters && deadLetters > 0 {
		exit = &exitError{code: exitDeadLetters}
	}
	stop, stopped := errors.AsType[signalled](context.Cause(ctx))
	switch {
	case err == nil:
		if info.ExactlyOnce && report.Idle(stats) {
			summary.Notes = append(summary.Notes, `There was no new input. "gale state" shows what earlier runs have read.`)
		}
	case stopped && onlyCancelled(err):
		summary.Outcome = report.Stopped
		if info.Finite {
			exit = &exitError{code: codeOfSignal(stop.signal)}
		}
		if info.ExactlyOnce {
			summary.Notes = append(summary.Notes, "Run it again to go on from here.")
		}
	default:
		summary.Outcome, exit = report.Failed, failure(withResetHint(err))
		if report.Idle(stats) {
			return exit
		}
	}
	if summary.Outcome != report.Failed {
		if wrong := r.halfCounted(j, path); wrong != nil {
			exit = withCode(exitDeadLetters, wrong)
		}
	}
	if stats.State != gale.StateNew && (!r.quiet || deadLetters > 0) {
		if summary.Outcome != report.Failed { // their place may be what has failed
			summary.Notes = append(summary.Notes, r.openLetters(j, path)...)
		}
		fmt.Fprint(r.console, summary.Text(r.console.Style))
	}
	return exit
}

// withResetHint says how to follow the libraries' advice to start over, since they know of no command.
func withResetHint(err error) error {
	if strings.Contains(err.Error(), "rebuild the results") {
		return fmt.Errorf("%w\nTo do that, see --rebuild with --table, or --reset, in \"gale help state\".", err) //nolint:staticcheck // a sentence for the user
	}
	if text := err.Error(); strings.Contains(text, "with new state") || strings.Contains(text, "reset the state") {
		return fmt.Errorf("%w\nTo start over, name a new database, or see --reset in \"gale help state\".", err) //nolint:staticcheck // a sentence for the user
	}
	return err
}

// onlyCancelled reports whether err tells of nothing but a context's end.
func onlyCancelled(err error) bool {
	if errors.Is(err, gale.ErrStopped) {
		return false
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			if !onlyCancelled(part) {
				return false
			}
		}
		return true
	}
	_, bySignal := errors.AsType[signalled](err)
	return bySignal || errors.Is(err, context.Canceled)
}

func isKeptOffScreen(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0 && !isTerminal(file)
}
