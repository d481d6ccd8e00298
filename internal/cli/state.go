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
	format          string
	reset, yes      bool
	renameFrom      string
	rebuild, accept bool
	tables          []string
	key, bolt       string
	byKey           bool
	console         *report.Console
}

func newState(console *report.Console) *cobra.Command {
	s := &stateCommand{console: console}
	cmd := s.attach(&cobra.Command{
		Use:   "state JOB.yaml",
		Short: "Show how far a job has come, or bring its state in line with a change",
		Long: `Show an exactly-once job's last committed txid and its positions in the input,
and how much each bolt with state holds; or with --key, what is stored for one key.
This is safe while the job runs. Give the same --set as for the run.

A run is refused if the job has changed in a way that would give wrong totals.
Stop the job, and take one of these ways forward:

--rename-from carries the progress over from the job's or a spout's old name.
--rebuild makes the refused tables anew, from all the input that is still there.
  Their former rows are kept in a table beside them. Other results stay right.
--accept goes on with the results as they are.

--reset makes the job forget them, after asking. Its results are kept, so input
that is read again is counted again.`,
		Example: `  gale state job.yaml
  gale state job.yaml --set db=hits.db --format json
  gale state job.yaml --key /docs
  gale state job.yaml --rename-from old-name
  gale state job.yaml --rebuild
  gale state job.yaml --reset`,
		RunE: func(cmd *cobra.Command, args []string) error {
			s.byKey = cmd.Flags().Changed("key")
			return s.run(cmd.Context(), args[0])
		},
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
	cmd.Flags().StringVar(&s.renameFrom, "rename-from", "", "carry the progress over from this old `name` of the job or of a spout")
	cmd.Flags().BoolVar(&s.rebuild, "rebuild", false, "make the tables anew for which a run is refused")
	cmd.Flags().StringArrayVar(&s.tables, "table", nil, "with --rebuild, also the table of this `name`; repeat for more")
	cmd.Flags().BoolVar(&s.accept, "accept", false, "let a refused job go on with its results as they are")
	cmd.Flags().StringVar(&s.key, "key", "", "show what is stored for this `key`: the values of its fields, between commas")
	cmd.Flags().StringVar(&s.bolt, "bolt", "", "with --key, only in the bolt of this `name`")
	cmd.MarkFlagsMutuallyExclusive("key", "reset", "rename-from", "rebuild", "accept")
	return cmd
}

func (s *stateCommand) run(ctx context.Context, path string) error {
	mends := s.renameFrom != "" || s.rebuild || s.accept
	if len(s.tables) > 0 && !s.rebuild {
		return mistake(errors.New("--table names a table to rebuild; add --rebuild"))
	}
	if s.bolt != "" && !s.byKey {
		return mistake(errors.New("--bolt says where to look for a key; add --key"))
	}
	if s.yes && !s.reset && !mends {
		return mistake(errors.New("--yes confirms a reset; add --reset"))
	}
	if s.format == "json" && (s.reset || mends) {
		return mistake(errors.New("--format json only shows the state, and does not go with --reset or another change; leave one out"))
	}
	j, err := s.load(path)
	if err != nil {
		return err
	}
	if !j.Info().ExactlyOnce {
		return mistake(fmt.Errorf("%s is at-least-once, so it has no txids; its spouts keep their own positions, in a positions file or a consumer group", path))
	}
	if mends {
		lines, err := s.mend(ctx, j)
		if err != nil {
			return failure(s.explainChange(path, err))
		}
		return output(printableLines(lines))
	}
	if s.byKey {
		return s.showKey(ctx, j)
	}
	lanes, err := j.Lanes(ctx)
	if err != nil {
		return failure(err)
	}
	state := storedState{job: j.Topology().Name(), store: j.Info().State, lanes: lanes}
	if !s.reset { // which must also work on keys that are damaged
		if state.bolts, err = j.Bolts(ctx); err != nil {
			return failure(err)
		}
	}
	if state.backlogs, err = j.Backlogs(ctx); err != nil && !s.reset {
		return failure(err)
	}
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
