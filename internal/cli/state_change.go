package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gale/gale/internal/cli/report"
	"github.com/gale/gale/job"
	"github.com/gale/gale/txn"
)

// explainChange puts commands in the place of the functions that a refusal names.
func (f *jobFile) explainChange(path string, err error) error {
	changes := changesIn(err)
	if len(changes) == 0 {
		return err
	}
	var problems, renames, edits []string
	rebuild, accept := true, true
	command := "gale state " + shellWord(path)
	for _, change := range changes {
		problems, rebuild = append(problems, change.Problem), rebuild && change.CanRebuild
		accept = accept && !change.OnlyRebuild
		if change.RenamedFrom != "" {
			renames = append(renames, fmt.Sprintf("If it was renamed, carry its progress over:\n  %s --rename-from %s", command, shellWord(change.RenamedFrom)))
		}
		if change.Undo != "" {
			edits = append(edits, fmt.Sprintf("To keep the stored days, %s.", change.Undo))
		}
	}
	again := fmt.Sprintf("To count all the input again:\n  %s --rebuild", command)
	if !rebuild {
		again = fmt.Sprintf("To count all the input again, delete the job's results, and then:\n  %s --reset", command)
	}
	once := func(lines []string) []string { return slices.Compact(slices.Sorted(slices.Values(lines))) }
	lines := slices.Concat(once(problems), once(renames), once(edits), []string{again})
	if accept {
		lines = append(lines, fmt.Sprintf("If this is wanted, and the results are to go on as they are:\n  %s --accept", command))
	}
	if len(f.variables) > 0 {
		lines = append(lines, "Give the same --set as here.")
	}
	return errors.New(strings.Join(lines, "\n"))
}

func changesIn(err error) (changes []*txn.ChangeError) {
	switch e := err.(type) { //nolint:errorlint // it walks the whole tree
	case *txn.ChangeError:
		return []*txn.ChangeError{e}
	case interface{ Unwrap() error }:
		return changesIn(e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, part := range e.Unwrap() {
			changes = append(changes, changesIn(part)...)
		}
	}
	return changes
}

// mend takes the way forward that the flags name, and says what was done.
func (s *stateCommand) mend(ctx context.Context, j *job.Job) (lines []string, err error) {
	switch {
	case s.renameFrom != "":
		renamed, err := j.RenameFrom(ctx, s.renameFrom)
		for from, to := range renamed {
			lines = append(lines, fmt.Sprintf("Carried the progress of %s over to %s.", from, to))
		}
		slices.Sort(lines)
		return lines, err
	case s.accept:
		accepted, err := j.Accept(ctx)
		for _, problem := range accepted {
			lines = append(lines, fmt.Sprintf("Accepted: %s.", problem))
		}
		if len(lines) == 0 {
			return []string{"There is nothing to accept: the job agrees with its state."}, err
		}
		return lines, err
	}
	rebuilt, err := j.Rebuild(ctx, s.tables...)
	for _, r := range rebuilt {
		line := fmt.Sprintf("Rebuilt %s %s from the input.", r.Kind, r.Name)
		if r.Kept != "" {
			line += fmt.Sprintf(" Its former rows are in %s.", r.Kept)
		}
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		lines = []string{"No table needs a rebuild. To rebuild one all the same, name it with --table."}
	}
	return lines, err
}

func printableLines(lines []string) (text string) {
	for _, line := range lines {
		text += report.Printable(line) + "\n"
	}
	return text
}
