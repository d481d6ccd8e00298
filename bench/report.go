package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// result is one contender's figures, by round.
type result struct {
	Contender string               `json:"contender"`
	Figures   map[metric][]float64 `json:"figures"`
}

// system is the contender's name without its settings, which are in brackets.
func (r result) system() string {
	name, _, _ := strings.Cut(r.Contender, " (")
	return name
}

// outcome is a suite that has run.
type outcome struct {
	Conditions string   `json:"conditions"`
	Results    []result `json:"results"`
}

// outcomes are by the suite's name.
type outcomes map[string]outcome

// best returns a system's figures with the settings that gave the best median, or nil.
func (o outcome) best(system string, m metric) (best []float64) {
	for _, r := range o.Results {
		if values := r.Figures[m]; r.system() == system && values != nil && (best == nil || median(values) > median(best) == m.moreIsBetter()) {
			best = values
		}
	}
	return best
}

// target is a row of the table: a bound on the ratio of two systems' medians.
// With neither bound, the ratio is only shown.
type target struct {
	label           string
	metric          metric
	of              string
	to              string // empty for a bound on the figure itself
	atLeast, atMost float64
}

// row returns nil if a figure is missing.
func (t target) row(o outcome) (cells []string, ratio float64) {
	ours, theirs := o.best(t.of, t.metric), o.best(t.to, t.metric)
	if ours == nil || theirs == nil && t.to != "" {
		return nil, 0
	}
	cells = []string{t.label + ", " + string(t.metric), number(median(ours)), "", ""}
	if ratio = median(ours); t.to != "" {
		ratio /= median(theirs)
		cells[2], cells[3] = t.to+" "+number(median(theirs)), number(ratio)
	}
	return append(cells, t.verdict(ratio)), ratio
}

func (t target) verdict(value float64) string {
	bound, met := "", true
	if t.atLeast != 0 {
		bound, met = "≥"+number(t.atLeast), value >= t.atLeast
	} else if t.atMost != 0 {
		bound, met = "≤"+number(t.atMost), value <= t.atMost
	}
	if !met {
		bound += " **missed**"
	}
	return bound
}

// table has a row for each target that was measured, and for each group that was measured whole.
func (all outcomes) table() [][]string {
	rows := [][]string{{"Work", "gale", "Against", "Ratio", "Target"}}
	ratios := map[*group][]float64{}
	for _, s := range suites {
		for i, t := range s.targets {
			if cells, ratio := t.row(all[s.name]); cells != nil {
				if rows = append(rows, cells); i == 0 {
					ratios[s.group] = append(ratios[s.group], ratio)
				}
			}
		}
		if g := s.group; g != nil {
			if members, _ := chooseSuites(g.name); len(members) == len(ratios[g]) {
				mean := geometricMean(ratios[g])
				rows = append(rows, []string{g.label, "", "", number(mean), target{atLeast: g.atLeast}.verdict(mean)})
			}
		}
	}
	return rows
}

func printFigures(out io.Writer, results []result) {
	all := map[metric][]float64{}
	for _, r := range results {
		maps.Copy(all, r.Figures)
	}
	rows := make([][]string, 1+len(results))
	rows[0] = []string{""}
	for i, r := range results {
		rows[i+1] = []string{r.Contender}
	}
	for _, m := range slices.Sorted(maps.Keys(all)) {
		rows[0] = append(rows[0], string(m))
		for i, r := range results {
			rows[i+1] = append(rows[i+1], summary(r.Figures[m]))
		}
	}
	printTable(out, rows)
}

func printTable(out io.Writer, rows [][]string) {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, row := range rows {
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

func geometricMean(values []float64) float64 {
	product := 1.0
	for _, v := range values {
		product *= v
	}
	return math.Pow(product, 1/float64(len(values)))
}

// number shows three significant digits, or all that a large number has.
func number(v float64) string {
	if math.Abs(v) >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}
