// Package diagram draws a topology's plan as Mermaid or DOT source.
package diagram

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/gale/gale"
)

// Mermaid returns the plan as a flowchart.
func Mermaid(plan gale.Plan) string {
	shapes := map[role]string{source: `(["%s"])`, step: `["%s"]`, committer: `[("%s")]`}
	nodes, edges := layout(plan)
	var b strings.Builder
	b.WriteString("flowchart LR\n")
	for _, n := range nodes {
		fmt.Fprintf(&b, "    %s"+shapes[n.role]+"\n", n.id, mermaidText(n.name)+"<br>"+n.detail)
	}
	for _, e := range edges {
		arrow := "-->"
		if e.side {
			arrow = "-.->"
		}
		fmt.Fprintf(&b, "    %s %s|\"%s\"| %s\n", e.from, arrow, mermaidText(e.label), e.to)
	}
	return b.String()
}

// DOT returns the plan as a Graphviz graph.
func DOT(plan gale.Plan) string {
	shapes := map[role]string{source: "ellipse", step: "box", committer: "cylinder"}
	nodes, edges := layout(plan)
	var b strings.Builder
	fmt.Fprintf(&b, "digraph \"%s\" {\n    rankdir=LR\n", dotText(plan.Name))
	for _, n := range nodes {
		fmt.Fprintf(&b, "    %s [label=\"%s\\n%s\" shape=%s]\n", n.id, dotText(n.name), n.detail, shapes[n.role])
	}
	for _, e := range edges {
		style := ""
		if e.side {
			style = " style=dashed"
		}
		fmt.Fprintf(&b, "    %s -> %s [label=\"%s\"%s]\n", e.from, e.to, dotText(e.label), style)
	}
	b.WriteString("}\n")
	return b.String()
}

type role int

const (
	step role = iota
	source
	committer
)

// A node's id is made up, so that users' names appear in labels alone.
type node struct {
	id, name, detail string
	role             role
}

type edge struct {
	from, to, label string
	side            bool // not the default stream
}

// layout leaves out coordinators and their signals, which nobody wires.
func layout(plan gale.Plan) (nodes []node, edges []edge) {
	roles := map[gale.Kind]role{gale.KindSpout: source, gale.KindBatchSpout: source, gale.KindCommitter: committer}
	ids := map[string]string{}
	for _, c := range plan.Components {
		if c.Kind == gale.KindCoordinator {
			continue
		}
		n := node{fmt.Sprintf("n%d", len(nodes)+1), c.Name, string(c.Kind), roles[c.Kind]}
		if len(c.Tasks) > 1 {
			n.detail += fmt.Sprintf(", %d tasks", len(c.Tasks))
		}
		ids[c.Name] = n.id
		nodes = append(nodes, n)
	}
	for _, e := range plan.Edges {
		if ids[e.From] == "" || e.Grouping == gale.GroupingControl {
			continue
		}
		label, side := string(e.Grouping), e.Stream != gale.DefaultStream
		if side {
			label = e.Stream + ", " + label
		}
		edges = append(edges, edge{ids[e.From], ids[e.To], label, side})
	}
	return nodes, edges
}

// mermaidText writes as a character code whatever might be Mermaid, Markdown or HTML.
func mermaidText(text string) string {
	var b strings.Builder
	var last rune
	for _, r := range text {
		inWord := unicode.IsLetter(last) || unicode.IsDigit(last)
		switch {
		case unicode.IsControl(r):
			b.WriteByte(' ')
		case unicode.IsLetter(r), unicode.IsDigit(r), r == ' ', r == ',', r == '/', inWord && r == '-':
			b.WriteRune(r)
		default:
			fmt.Fprintf(&b, "#%d;", r)
		}
		last = r
	}
	return b.String()
}

// Graphviz decodes HTML entities in quoted labels too.
var dotEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

func dotText(text string) string {
	return dotEscapes.Replace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
}
