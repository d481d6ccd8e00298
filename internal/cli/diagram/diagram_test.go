package diagram

import (
	"testing"

	"github.com/gale/gale"
)

var awkward = gale.Plan{
	Name: `a "job"\`,
	Components: []gale.ComponentPlan{
		{Name: "end/coordinator", Kind: gale.KindCoordinator, Tasks: []int{1}},
		{Name: "end", Kind: gale.KindBatchSpout, Tasks: []int{2}},
		{Name: "\"]\n<b>`%d`&lt;\\N", Kind: gale.KindBasicBolt, Tasks: []int{3, 4}},
		{Name: "größe-2", Kind: gale.KindCommitter, Tasks: []int{5}},
	},
	Edges: []gale.EdgePlan{
		{From: "end/coordinator", Stream: "signals", To: "end", Grouping: gale.GroupingControl},
		{From: "end", Stream: gale.DefaultStream, To: "\"]\n<b>`%d`&lt;\\N", Grouping: gale.GroupingShuffle},
		{From: "end", Stream: `a|"b`, To: "größe-2", Grouping: gale.GroupingGlobal},
	},
}

func TestMermaidKeepsNamesAsText(t *testing.T) {
	want := `flowchart LR
    n1(["end<br>batch spout"])
    n2["#34;#93; #60;b#62;#96;#37;d#96;#38;lt#59;#92;N<br>basic bolt, 2 tasks"]
    n3[("größe-2<br>committer")]
    n1 -->|"shuffle"| n2
    n1 -.->|"a#124;#34;b, global"| n3
`
	if got := Mermaid(awkward); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestDOTKeepsNamesAsText(t *testing.T) {
	want := `digraph "a \"job\"\\" {
    rankdir=LR
    n1 [label="end\nbatch spout" shape=ellipse]
    n2 [label="\"] <b>` + "`%d`" + `&amp;lt;\\N\nbasic bolt, 2 tasks" shape=box]
    n3 [label="größe-2\ncommitter" shape=cylinder]
    n1 -> n2 [label="shuffle"]
    n1 -> n3 [label="a|\"b, global" style=dashed]
}
`
	if got := DOT(awkward); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
