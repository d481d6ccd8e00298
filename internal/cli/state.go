package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gale/gale/internal/cli/report"
	"github.com/gale/gale/job"
)

type stateCommand struct {
	jobFile
	format     string
	reset, yes bool
	console    *report.Console
}

func newState(console *report.Console) *cobra.Command {
	s := &stateCommand{console: console}
	cmd := s.attach(&cobra.Command{
		Use:   "state JOB.yaml",
		Short: "Show or reset how far an exactly-once job has come",
		Long: `Show an exactly-once job's last committed txid and its positions in the input.
This is safe while the job runs. Give the same --set as for the run.

--reset makes the job forget them, after asking. Its results are kept, so input
that is read again is counted again.`,
		Example: `  gale state job.yaml
  gale state job.yaml --set db=hits.db --format json
  gale state job.yaml --reset`,
		RunE: func(cmd *cobra.Command, args []string) error { return s.run(cmd.Context(), args[0]) },
	})
	countArgs := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 2 && (args[0] == "reset" || args[1] == "reset") {
			return errors.New("reset is a flag: gale state JOB.yaml --reset")
		}
		return countArgs(cmd, args)
	}
	formatFlag(cmd, &s.format, "text", "json")
	cmd.Flags().BoolVar(&s.reset, "reset", false, "forget the txids and positions, and keep the results")
	cmd.Flags().BoolVarP(&s.yes, "yes", "y", false, "reset without asking")
	return cmd
}

func (s *stateCommand) run(ctx context.Context, path string) error {
	if s.yes && !s.reset {
		return mistake(errors.New("--yes confirms a reset; add --reset"))
	}
	if s.format == "json" && s.reset {
		return mistake(errors.New("--format json and --reset do not go together; leave one out"))
	}
	j, err := s.load(path)
	if err != nil {
		return err
	}
	if !j.Info().ExactlyOnce {
		return mistake(fmt.Errorf("%s is at-least-once, so it has no txids; its spouts keep their own positions, in a positions file or a consumer group", path))
	}
	lanes, err := j.Lanes(ctx)
	if err != nil {
		return failure(err)
	}
	state := storedState{j.Topology().Name(), j.Info().State, lanes}
	switch {
	case s.format == "json":
		return state.printJSON()
	case s.reset && len(lanes) > 0:
		return s.resetState(ctx, j, state)
	}
	return output(state.text())
}

func (s *stateCommand) resetState(ctx context.Context, j *job.Job, state storedState) error {
	var warning strings.Builder
	warning.WriteString("Results are kept, so input that is read again is counted again.\n")
	if results := j.Info().Results; len(results) > 0 {
		warning.WriteString("To start afresh, also empty:\n")
		for _, place := range results {
			fmt.Fprintf(&warning, "  %s\n", report.Printable(place))
		}
	}
	if !s.yes {
		if !isTerminal(os.Stdin) {
			return mistake(fmt.Errorf("there is no terminal to confirm the reset on; add --yes to go ahead.\n%s", &warning))
		}
		fmt.Fprintf(s.console, "%s\nA reset forgets all this, and the next run starts from the beginning.\n%sReset? [y/N] ", state.text(), &warning)
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is no
		if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
			return failure(errors.New("nothing was reset"))
		}
		warning.Reset()
	}
	if err := j.Reset(ctx); err != nil {
		return failure(err)
	}
	return output(report.Printable(fmt.Sprintf("Reset %s in %s.", state.job, state.store)) + "\n" + warning.String())
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }
