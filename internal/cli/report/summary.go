package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gale/gale"
)

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	Finished Outcome = "finished"
	Stopped  Outcome = "stopped"
	Failed   Outcome = "failed"
)

const (
	causesShown  = 3
	longestCause = 300
)

// Summary describes a run that has ended.
type Summary struct {
	Outcome     Outcome
	Stats       gale.Stats
	Results     []string // where they are
	DeadLetters string   // where they are
	Notes       []string
}

// Text returns the summary as lines.
func (s Summary) Text(style Style) string {
	t := totalsOf(s.Stats)
	paint := map[Outcome]func(string) string{Finished: style.good, Stopped: style.warning, Failed: style.Bad}
	var b strings.Builder
	fmt.Fprintf(&b, "%s %s after %v\n", Printable(s.Stats.Topology), paint[s.Outcome](string(s.Outcome)), rounded(s.Stats.Elapsed))
	row := func(label, text string) { fmt.Fprintf(&b, "  %-14s%s\n", label, text) }

	read := Count(t.records, "record")
	if t.failed > 0 {
		read += " (any retries included)"
	}
	if s.Stats.Elapsed >= time.Second && t.records > 0 {
		read += ", " + perSecond(float64(t.records)/s.Stats.Elapsed.Seconds())
	}
	row("read", read)
	if t.commits > 0 {
		row("committed", Count(t.commits, "batch"))
	}
	if t.failed > 0 {
		row("failed", Count(t.failed, "attempt"))
	}
	label := "results"
	for _, place := range s.Results {
		row(label, Printable(place))
		label = ""
	}
	for _, c := range s.Stats.Components {
		var delivered, left int64
		for _, o := range c.Outboxes {
			delivered, left = delivered+o.Delivered, left+o.Backlog
		}
		if len(c.Outboxes) == 0 {
			continue
		}
		text := Count(delivered, "record") + " to " + Printable(c.Outboxes[0].Name)
		if left > 0 {
			text += ", and " + style.warning(humanize.Comma(left)+" left in the outbox")
		}
		row("delivered", text)
	}
	if t.deadLetters == 0 {
		row("dead letters", "none")
	} else {
		row("dead letters", style.warning(Count(t.deadLetters, "record"))+" in "+Printable(s.DeadLetters))
		causes := lastCauses(s.Stats)
		for _, cause := range causes {
			fmt.Fprintf(&b, "    %s\n", cause)
		}
		if more := t.deadLetters - int64(len(causes)); more > 0 && len(causes) > 0 {
			fmt.Fprintf(&b, "    and %s more\n", humanize.Comma(more))
		}
	}
	for _, note := range s.Notes {
		fmt.Fprintln(&b, Printable(note))
	}
	return b.String()
}

// Idle reports whether a run found nothing to read.
func Idle(stats gale.Stats) bool {
	t := totalsOf(stats)
	return t.records == 0 && t.deadLetters == 0
}

func rounded(d time.Duration) time.Duration {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond)
	case d < time.Minute:
		return d.Round(100 * time.Millisecond)
	}
	return d.Round(time.Second)
}

func lastCauses(stats gale.Stats) (causes []string) {
	var letters []gale.DeadLetterStats
	for _, c := range stats.Components {
		letters = append(letters, c.RecentDeadLetters...)
	}
	slices.SortStableFunc(letters, func(a, b gale.DeadLetterStats) int { return a.Time.Compare(b.Time) })
	for _, letter := range letters[max(len(letters)-causesShown, 0):] {
		cause := letter.Cause
		if !strings.Contains(cause, letter.Origin) {
			cause = letter.Origin + ": " + cause
		}
		if runes := []rune(cause); len(runes) > longestCause {
			cause = string(runes[:longestCause]) + "..."
		}
		causes = append(causes, Printable(cause))
	}
	return causes
}
