package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/gale/gale/internal/cli/report"
	"github.com/gale/gale/job"
)

type lettersCommand struct {
	jobFile
	selection    job.Selection
	path, format string
	yes          bool
	console      *report.Console
}

func newLetters(console *report.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "letters",
		Short: "List, replay or drop a job's dead letters",
		Long: `A dead letter is a record that a job has set aside. After a change to the job,
its next run tries the letters again by itself. Give the same --set as for the run.`,
		Example: `  gale letters list job.yaml
  gale letters replay job.yaml --component save
  gale letters drop job.yaml --cause "not a number"`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("say what to do: gale letters list, replay or drop, and then the job file")
		},
	}
	l := &lettersCommand{console: console}
	list := l.add(cmd, "list", "Show the open letters", l.list)
	formatFlag(list, &l.format, "text", "json")
	replay := l.add(cmd, "replay", "Try letters again, each at the component that refused it", l.replay)
	replay.Flags().BoolVar(&l.selection.AsLatest, "as-latest", false, "let a letter replace what a sink has stored for its key")
	drop := l.add(cmd, "drop", "Give letters up for good", l.drop)
	drop.Flags().BoolVarP(&l.yes, "yes", "y", false, "drop all letters without asking")
	return cmd
}

func (l *lettersCommand) add(parent *cobra.Command, name, short string, run func(context.Context, *job.Job) error) *cobra.Command {
	cmd := l.attach(&cobra.Command{Use: name + " JOB.yaml", Short: short, RunE: func(cmd *cobra.Command, args []string) error {
		logger := newLogger(l.console, true)
		slog.SetDefault(logger)
		l.path = args[0]
		j, err := l.load(l.path, job.Logger(logger))
		if err != nil {
			return err
		}
		if err := l.checkSelection(cmd, j); err != nil {
			return err
		}
		return run(cmd.Context(), j)
	}})
	cmd.Flags().StringSliceVar(&l.selection.IDs, "id", nil, "only the letters with these `ids`, between commas")
	cmd.Flags().StringVar(&l.selection.Component, "component", "", "only those that this `spout or bolt` refused")
	cmd.Flags().StringVar(&l.selection.Cause, "cause", "", "only those whose cause has this `text`")
	parent.AddCommand(cmd)
	return cmd
}

// checkSelection refuses an empty one, as from a shell variable that is not set, which would pick all letters.
func (l *lettersCommand) checkSelection(cmd *cobra.Command, j *job.Job) error {
	s := l.selection
	for flag, empty := range map[string]bool{"id": len(s.IDs) == 0, "component": s.Component == "", "cause": s.Cause == ""} {
		if empty && cmd.Flags().Changed(flag) {
			return mistake(fmt.Errorf("--%s is empty; leave it out to mean all letters", flag))
		}
	}
	if len(s.IDs) == 0 {
		return nil
	}
	open := map[string]bool{}
	if err := j.Letters(cmd.Context(), job.Selection{IDs: s.IDs}, func(letter job.Letter) { open[letter.ID] = true }); err != nil {
		return failure(err)
	}
	for _, id := range s.IDs {
		if !open[id] {
			return mistake(fmt.Errorf(`no open letter has the id %q; "gale letters list" shows them`, id))
		}
	}
	return nil
}

func (l *lettersCommand) selects() bool {
	s := l.selection
	return len(s.IDs) > 0 || s.Component != "" || s.Cause != ""
}

func (l *lettersCommand) list(ctx context.Context, j *job.Job) error {
	out, n := bufio.NewWriter(os.Stdout), int64(0)
	if l.format == "json" {
		name, _ := json.Marshal(j.Topology().Name())
		fmt.Fprintf(out, `{"version":1,"job":%s,"letters":[`, name)
	}
	err := j.Letters(ctx, l.selection, func(letter job.Letter) {
		if n++; l.format == "text" {
			fmt.Fprint(out, letterText(letter))
			return
		}
		if n > 1 {
			fmt.Fprint(out, ",")
		}
		fmt.Fprintf(out, "\n%s", letterJSON(letter))
	})
	if err != nil {
		return failure(err)
	}
	if l.format == "json" {
		fmt.Fprint(out, "\n]}\n")
	}
	if err := out.Flush(); err != nil || l.format == "json" {
		return failure(err)
	}
	fmt.Fprintf(l.console, "%s in %s\n", report.Count(n, "open letter"), report.Printable(j.Info().DeadLetters))
	return nil
}

func letterText(letter job.Letter) string {
	const longestValue = 200
	value := []rune(strings.ToValidUTF8(fmt.Sprintf("%.*s", longestValue+1, letter.Value), "\ufffd"))
	if len(value) > longestValue {
		value = append(value[:longestValue], []rune("...")...)
	}
	lines := []string{
		fmt.Sprintf("%s  %s  %s  %s", letter.ID, letter.Time.UTC().Format(time.RFC3339), letter.Component, letter.Origin),
		"  cause   " + letter.Cause,
		"  record  " + string(value),
	}
	if letter.Obstacle != "" {
		lines = append(lines, "  cannot be replayed: "+letter.Obstacle)
	}
	for i := range lines {
		lines[i] = report.Printable(lines[i])
	}
	return strings.Join(lines, "\n") + "\n"
}

func letterJSON(letter job.Letter) []byte {
	shown := struct {
		ID        string    `json:"id"`
		Time      time.Time `json:"time"`
		Component string    `json:"component"`
		Origin    string    `json:"origin"`
		Cause     string    `json:"cause"`
		Value     any       `json:"value"`
		Bytes     []byte    `json:"bytes,omitempty"`
		Obstacle  string    `json:"obstacle,omitempty"`
	}{letter.ID, letter.Time, letter.Component, letter.Origin, letter.Cause, letter.Value, nil, letter.Obstacle}
	if text, ok := letter.Value.(string); ok && !utf8.ValidString(text) {
		shown.Value, shown.Bytes = nil, []byte(text)
	}
	text, _ := json.Marshal(shown) // its value was read as valid JSON, or is a string
	return text
}

func (l *lettersCommand) replay(_ context.Context, j *job.Job) error {
	ctx := drainOnSignal(func() {}, func() {})
	outcome, err := j.Replay(ctx, l.selection)
	if stop, stopped := errors.AsType[signalled](context.Cause(ctx)); stopped && (err == nil || onlyCancelled(err)) {
		return &exitError{codeOfSignal(stop.signal), errors.New("stopped; the letters that were not replayed are still open")}
	} else if err != nil {
		return failure(l.explainChange(l.path, err))
	}
	var obstacles []string
	counts := map[string]int64{}
	err = j.Letters(ctx, l.selection, func(letter job.Letter) {
		if counts[letter.Obstacle]++; letter.Obstacle != "" && counts[letter.Obstacle] == 1 {
			obstacles = append(obstacles, letter.Obstacle)
		}
	})
	if err != nil {
		return failure(err)
	}
	// Standard output may carry the job's results.
	fmt.Fprintf(l.console, "Replayed %s: %d went through, %d failed again.\n", report.Count(int64(outcome.Tried), "letter"), outcome.Tried-outcome.Failed, outcome.Failed)
	for _, obstacle := range obstacles {
		fmt.Fprintf(l.console, "%s cannot be replayed: %s\n", report.Count(counts[obstacle], "letter"), report.Printable(obstacle))
	}
	if outcome.Failed > 0 || len(obstacles) > 0 {
		return &exitError{code: exitDeadLetters}
	}
	return nil
}

func (l *lettersCommand) drop(ctx context.Context, j *job.Job) error {
	if !l.selects() && !l.yes && isTerminal(os.Stdin) {
		n, err := j.CountLetters(ctx, l.selection)
		if err != nil {
			return failure(err)
		}
		if n > 0 {
			fmt.Fprintf(l.console, "Drop %s for good? [y/N] ", report.Count(int64(n), "letter"))
			answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is no
			if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
				return failure(errors.New("nothing was dropped"))
			}
		}
	}
	n, err := j.DropLetters(ctx, l.selection)
	if err != nil {
		return failure(err)
	}
	return output(fmt.Sprintf("Dropped %s.\n", report.Count(int64(n), "letter")))
}
