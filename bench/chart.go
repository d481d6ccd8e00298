package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// panel is one bar chart: a figure of gale's, and of the systems that it is held against.
type panel struct {
	title  string
	metric metric
	bars   []bar
}

type bar struct {
	system string
	values []float64
}

func (s suite) panel(o outcome) panel {
	first := s.targets[0]
	p, systems := panel{title: s.chart, metric: first.metric}, []string{first.of}
	for _, t := range s.targets {
		if t.metric == first.metric && t.of == first.of {
			systems = append(systems, t.to)
		}
	}
	for _, system := range systems {
		if values := o.best(system, p.metric); values != nil {
			p.bars = append(p.bars, bar{system, values})
		}
	}
	return p
}

// The chart's measures, in pixels.
const (
	columns     = 3
	margin      = 20
	panelWidth  = 300
	panelHead   = 24
	barPitch    = 21
	nameWidth   = 92
	longestBar  = 150
	chartLegend = "More is better. Each panel has its own scale, from zero. Bars are medians, and lines run from the lowest round to the highest."
)

// chart returns an SVG image.
func (all outcomes) chart() string {
	var panels []panel
	for _, s := range suites {
		if o, ran := all[s.name]; ran && s.chart != "" {
			panels = append(panels, s.panel(o))
		}
	}
	var body strings.Builder
	top := margin
	for row := range slices.Chunk(panels, columns) {
		most := 0
		for column, p := range row {
			fmt.Fprintf(&body, "<g transform=\"translate(%d %d)\">\n%s</g>\n", margin+column*panelWidth, top, p.draw())
			most = max(most, len(p.bars))
		}
		top += panelHead + most*barPitch + margin
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" rx="8" fill="#fff"/>
%s<text x="%d" y="%d" font-size="11" fill="#59636e">%s</text>
</svg>
`, 2*margin+columns*panelWidth, top+margin, &body, margin, top, chartLegend)
}

func (p panel) draw() string {
	svg := fmt.Sprintf("<text y=\"14\" font-weight=\"bold\">%s <tspan font-weight=\"normal\" fill=\"#59636e\">%s</tspan></text>\n",
		html.EscapeString(p.title), html.EscapeString(string(p.metric)))
	var highest float64
	for _, b := range p.bars {
		highest = max(highest, slices.Max(b.values))
	}
	length := func(value float64) float64 { return value / highest * longestBar }
	for i, b := range p.bars {
		colour, from, to := "#afb8c1", nameWidth+length(slices.Min(b.values)), nameWidth+length(slices.Max(b.values))
		if i == 0 {
			colour = "#2f81f7"
		}
		svg += fmt.Sprintf(`<g transform="translate(0 %d)"><text y="12">%s</text><rect x="%d" width="%.1f" height="16" fill="%s"/>`+
			`<path d="M%.1f 8H%.1f" stroke="#1f2328"/><text x="%.1f" y="12">%s</text></g>`+"\n",
			panelHead+i*barPitch, html.EscapeString(b.system), nameWidth, length(median(b.values)), colour, from, to, to+6, number(median(b.values)))
	}
	return svg
}
