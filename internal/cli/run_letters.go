package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/internal/cli/report"
	"github.com/gale/gale/internal/health"
	"github.com/gale/gale/job"
	"github.com/gale/gale/txn"
)

const (
	repeatWarning = 5 * time.Minute
	countTimeout  = 10 * time.Second
)

// watchLetters warns for as long as most of a spout's records become dead letters.
func watchLetters(logger *slog.Logger, stats func() gale.Stats) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		var watch health.Watch
		warned := map[string]time.Time{}
		for ticks := time.Tick(time.Second); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			for _, s := range watch.Failing(stats()) {
				if time.Since(warned[s.Spout]) >= repeatWarning {
					warned[s.Spout] = time.Now()
					logger.Warn("most records are becoming dead letters", "spout", s.Spout, "dead_letters", s.Letters, "records", s.Records, "last_cause", s.Cause)
				}
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// mostlyLetters returns an error if most of a spout's records became dead letters in the run.
func mostlyLetters(stats gale.Stats) error {
	for _, s := range health.Shares(stats) {
		if s.Most() {
			return fmt.Errorf("most records of %q became dead letters, so the results are far from whole", s.Spout)
		}
	}
	return nil
}

// halfCounted returns an error for as long as a letter says that a line was counted
// before it was whole. Unlike any other, it stands for a wrong result and not a missing one.
func (r *runCommand) halfCounted(j *job.Job, path string) error {
	if !j.Info().ExactlyOnce {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), countTimeout)
	defer cancel()
	var lines, ids []string
	// The right to write letters is enough for a run, and the summary says if they cannot be read.
	_ = j.Letters(ctx, job.Selection{Cause: file.ErrContinued.Error()}, func(l job.Letter) {
		lines, ids = append(lines, l.Origin+" was counted while it was half written, so the results are wrong"), append(ids, l.ID)
	})
	if len(ids) == 0 {
		return nil
	}
	path = shellWord(path)
	if command, ok := rebuildAll(j, path); ok {
		lines = append(lines, "To count all the input again:", command)
	}
	lines = append(lines, "For results that you have corrected yourself:", "  gale letters drop "+path+" --id "+strings.Join(ids, ","))
	if len(r.variables) > 0 {
		lines = append(lines, "Give the same --set as here.")
	}
	return errors.New(strings.Join(lines, "\n"))
}

// rebuildAll returns the command that makes all of a job's tables anew, if it has any.
func rebuildAll(j *job.Job, path string) (command string, ok bool) {
	command = "  gale state " + path + " --rebuild"
	for _, table := range j.Tables() {
		command, ok = command+" --table "+shellWord(table), true
	}
	return command, ok
}

// openLetters returns what the summary says of the letters that are open, from this run and from earlier ones.
func (r *runCommand) openLetters(j *job.Job, path string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), countTimeout)
	defer cancel()
	n, err := j.CountLetters(ctx, job.Selection{})
	late := 0
	if n > 0 && err == nil {
		late, err = j.CountLetters(ctx, job.Selection{Cause: txn.ErrLate.Error() + ": "})
	}
	if err != nil {
		return []string{fmt.Sprintf("The open dead letters cannot be counted: %v", err)}
	} else if n == 0 {
		return nil
	}
	path = shellWord(path)
	verb, same := "are", ""
	if n == 1 {
		verb = "is"
	}
	if len(r.variables) > 0 { // not shown, since a value may be a password
		same = ", with the same --set"
	}
	open, list := report.Count(int64(n), "dead letter")+" "+verb+" open.", "  gale letters list "+path
	lines := []string{open + " To see them and to try them again" + same + ":", list, "  gale letters replay " + path}
	if late == n { // a replay would take none
		lines = []string{open + " To see them" + same + ":", list}
	}
	if command, ok := rebuildAll(j, path); ok && late > 0 {
		lines = append(lines, "To count "+report.Count(int64(late), "late record")+", allow more lateness and then:", command)
	}
	return lines
}
