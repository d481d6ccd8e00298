package main

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"
)

// panel is one bar chart: a figure of each of a suite's contenders.
type panel struct {
	place  int // in the chart, which has two columns
	title  string
	metric metric
}

type bar struct {
	name                    string
	median, lowest, highest float64
}

func (p panel) bars(results []result) (bars []bar) {
	for _, r := range results {
		if values := series(results, r.contender, p.metric); values != nil {
			bars = append(bars, bar{r.contender, median(values), slices.Min(values), slices.Max(values)})
		}
	}
	return bars
}

// The chart's measures, in pixels.
const (
	margin      = 20
	panelWidth  = 440
	panelHead   = 42
	barPitch    = 24
	nameWidth   = 100
	longestBar  = 270
	chartLegend = "Bars are medians. Lines run from the lowest round to the highest."
)

// drawChart returns an SVG image, or nothing unless every suite with a panel has run.
func drawChart(outcomes []outcome) string {
	type filled struct {
		panel
		bars []bar
	}
	var panels []filled
	for _, s := range suites {
		i := slices.IndexFunc(outcomes, func(o outcome) bool { return o.name == s.name })
		for _, p := range s.panels {
			if i < 0 {
				return ""
			}
			panels = append(panels, filled{p, p.bars(outcomes[i].results)})
		}
	}
	slices.SortFunc(panels, func(a, b filled) int { return cmp.Compare(a.place, b.place) })

	var body strings.Builder
	top := margin
	for row := range slices.Chunk(panels, 2) {
		most := 0
		for column, p := range row {
			fmt.Fprintf(&body, "<g transform=\"translate(%d %d)\">\n%s</g>\n", margin+column*panelWidth, top, p.draw(p.bars))
			most = max(most, len(p.bars))
		}
		top += panelHead + most*barPitch + margin
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" rx="8" fill="#fff"/>
%s<text x="%d" y="%d" font-size="11" fill="#59636e">%s</text>
</svg>
`, 2*(margin+panelWidth), top+margin, &body, margin, top, chartLegend)
}

func (p panel) draw(bars []bar) string {
	better := "less is better"
	if strings.HasSuffix(string(p.metric), "/s") {
		better = "more is better"
	}
	svg := fmt.Sprintf("<text y=\"14\" font-weight=\"bold\">%s</text>\n<text y=\"31\" font-size=\"11\" fill=\"#59636e\">%s; %s</text>\n",
		html.EscapeString(p.title), html.EscapeString(string(p.metric)), better)
	var highest float64
	for _, b := range bars {
		highest = max(highest, b.highest)
	}
	x := func(value float64) float64 { return nameWidth + max(value/highest*longestBar, 1) }
	for i, b := range bars {
		colour, top := "#afb8c1", panelHead+i*barPitch
		if strings.HasPrefix(b.name, galePlain.name) {
			colour = "#2f81f7"
		}
		svg += fmt.Sprintf(`<g transform="translate(0 %d)"><text y="13">%s</text><rect x="%d" width="%.1f" height="17" fill="%s"/>`+
			`<path d="M%.1f 8.5H%.1f" stroke="#1f2328"/><text x="%.1f" y="13">%s</text></g>`+"\n",
			top, html.EscapeString(b.name), nameWidth, x(b.median)-nameWidth, colour, x(b.lowest), x(b.highest), x(b.highest)+6, number(b.median))
	}
	return svg
}
