package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// target is a bound on one contender's figure, or on its ratio to another's.
// With neither bound, the figure is only shown.
type target struct {
	metric          metric
	of              string
	to              string // empty for the figure itself
	atLeast, atMost float64
}

// series returns the named contender's figure in each round, or nil.
func series(results []result, contender string, m metric) (values []float64) {
	i := slices.IndexFunc(results, func(r result) bool { return r.contender == contender })
	if i < 0 {
		return nil
	}
	for _, s := range results[i].samples {
		value, ok := s.values[m]
		if !ok {
			return nil
		}
		values = append(values, value)
	}
	return values
}

// series returns the target's figure in each round, or nil. A ratio is taken
// within a round, where both contenders met the same machine.
func (t target) series(results []result) []float64 {
	values := series(results, t.of, t.metric)
	if t.to == "" {
		return values
	}
	others := series(results, t.to, t.metric)
	if others == nil {
		return nil
	}
	for round := range values {
		values[round] /= others[round]
	}
	return values
}

func (t target) verdict(values []float64) string {
	var bound string
	var met bool
	switch {
	case values == nil:
		return "not measured"
	case t.atLeast != 0:
		bound, met = "at least "+number(t.atLeast), median(values) >= t.atLeast
	case t.atMost != 0:
		bound, met = "at most "+number(t.atMost), median(values) <= t.atMost
	default:
		return ""
	}
	if met {
		return "target " + bound + ": met"
	}
	return "target " + bound + ": MISSED"
}

// tables returns the contenders' figures under a row of headings, and the targets' figures.
func tables(results []result, targets []target) (figures, verdicts [][]string) {
	var metrics []metric
	headings := []string{""}
	for _, r := range results {
		for _, m := range r.samples[0].metrics {
			if !slices.Contains(metrics, m) {
				metrics, headings = append(metrics, m), append(headings, string(m))
			}
		}
	}
	figures = [][]string{headings}
	for _, r := range results {
		row := []string{r.contender}
		for _, m := range metrics {
			row = append(row, summary(series(results, r.contender, m)))
		}
		figures = append(figures, row)
	}
	for _, t := range targets {
		name, values := t.of, t.series(results)
		if t.to != "" {
			name += " / " + t.to
		}
		verdicts = append(verdicts, []string{name + ", " + string(t.metric), summary(values), t.verdict(values)})
	}
	return figures, verdicts
}

func report(out io.Writer, results []result, targets []target) {
	figures, verdicts := tables(results, targets)
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, row := range slices.Concat(figures, [][]string{nil}, verdicts) {
		fmt.Fprintln(table, "  "+strings.Join(row, "\t"))
	}
	table.Flush()
}

func summary(values []float64) string {
	if values == nil {
		return "-"
	}
	return fmt.Sprintf("%s (%s - %s)", number(median(values)), number(slices.Min(values)), number(slices.Max(values)))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// number shows three significant digits, or all that a large number has.
func number(v float64) string {
	if math.Abs(v) >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}
