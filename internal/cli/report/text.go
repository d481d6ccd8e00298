// Package report tells a person how a run is going and how it went.
package report

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Printable spells out control characters, so that data cannot steer a terminal.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Count returns n with its noun, as in "1 record" and "1,200 records".
func Count(n int64, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "ch"):
		noun += "es"
	default:
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

func perSecond(rate float64) string {
	switch {
	case rate >= 999_950:
		return fmt.Sprintf("%.1fM/s", rate/1e6)
	case rate >= 999.5:
		return fmt.Sprintf("%.1fk/s", rate/1e3)
	case rate > 0 && rate < 9.95:
		return fmt.Sprintf("%.1f/s", rate)
	}
	return fmt.Sprintf("%.0f/s", rate)
}

// clock writes a duration as a stopwatch does.
func clock(d time.Duration) string {
	s := int64(d.Round(time.Second).Seconds())
	if s >= 3600 {
		return fmt.Sprintf("%d:%02d:%02d", s/3600, s/60%60, s%60)
	}
	return fmt.Sprintf("%d:%02d", s/60, s%60)
}

// Style says whether text may be coloured.
type Style struct{ Color bool }

func (s Style) paint(code, text string) string {
	if !s.Color {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// Bad marks text that tells of a failure.
func (s Style) Bad(text string) string { return s.paint("31", text) }

func (s Style) good(text string) string    { return s.paint("32", text) }
func (s Style) warning(text string) string { return s.paint("33", text) }
