package dashboard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gale/gale"
)

func newLaneTime(l gale.LaneStats, stats gale.Stats) *laneTime {
	if l.Watermark.IsZero() && l.HeldBy == "" && len(l.Lateness) == 0 {
		return nil
	}
	t := &laneTime{
		Watermark: optionalTime(l.Watermark), Behind: age(stats, l.Watermark), HeldBy: l.HeldBy, NextDue: optionalTime(l.NextDue),
		Quiet: l.Quiet, Late: l.Late, Text: explainWatermark(l, stats),
	}
	for _, s := range l.Lateness {
		shown := lateness{s.Spout, s.Allowed.Seconds(), s.Records, s.Max.Seconds(), s.Sum.Seconds() / float64(max(s.Records, 1)), nil}
		for _, step := range s.Steps {
			shown.Steps = append(shown.Steps, lateStep{step.Lateness.Seconds(), step.Records})
		}
		t.Lateness = append(t.Lateness, shown)
	}
	return t
}

// explainWatermark answers "why has my window not closed?".
func explainWatermark(l gale.LaneStats, stats gale.Stats) string {
	i := slices.IndexFunc(l.Lateness, func(s gale.LatenessStats) bool {
		return l.HeldBy == s.Spout || strings.HasPrefix(l.HeldBy, s.Spout+": ")
	})
	switch {
	case stats.State == gale.StateStopped:
		return "The run has ended. Windows that are still open go on in the next."
	case stats.State == gale.StatePaused:
		return "The job is paused, so time stands still."
	case len(l.Open) > 0 && age(stats, l.Open[0].Since) >= stuckAfter || len(l.Open) > 0 && l.Open[0].Cause != "":
		return fmt.Sprintf("Batch %d has not committed, and the watermark moves only with a commit.", l.Open[0].TxID)
	case l.HeldBy == "":
		return "Nothing has been read in this run yet."
	case i < 0:
		return fmt.Sprintf("Time comes from %s.", quote(l.HeldBy))
	}
	source := l.Lateness[i]
	holder := quote(source.Spout)
	if place, ok := strings.CutPrefix(l.HeldBy, source.Spout+": "); ok {
		holder = place + " of " + holder
	}
	next := ""
	if !l.NextDue.IsZero() {
		next = fmt.Sprintf(" The next window or timer needs a record from %s or later.", l.NextDue.Add(source.Allowed).UTC().Format("2006-01-02 15:04:05.999 UTC"))
	}
	switch quiet := slices.Contains(l.Quiet, source.Spout); {
	case quiet && source.FollowsClock:
		return fmt.Sprintf("%s is quiet, so time follows the clock, less the lateness of %s.", holder, span(source.Allowed))
	case l.Watermark.IsZero():
		return fmt.Sprintf("No window can close until %s has had a record with a time.", holder)
	case quiet:
		return fmt.Sprintf("%s is quiet, and time waits for its next record.%s With follow_clock, or txn.FollowClock, it would go on.", holder, next)
	}
	return fmt.Sprintf("Time waits for newer records in %s, the input that is furthest behind.%s", holder, next)
}

// span writes a duration as a job file would: 5m, not 5m0s.
func span(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
