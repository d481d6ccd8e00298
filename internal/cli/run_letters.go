package cli

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/cli/report"
	"github.com/gale/gale/internal/health"
	"github.com/gale/gale/job"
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

// openLetters returns what the summary says of the letters that are open, from this run and from earlier ones.
func (r *runCommand) openLetters(j *job.Job, path string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), countTimeout)
	defer cancel()
	n, err := j.CountLetters(ctx, job.Selection{})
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
	return []string{
		fmt.Sprintf("%s %s open. To see them and to try them again%s:", report.Count(int64(n), "dead letter"), verb, same),
		"  gale letters list " + path,
		"  gale letters replay " + path,
	}
}
