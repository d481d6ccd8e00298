package stormtest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/test/stormtest"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/multilang"
)

// TestMain doubles as the Go components that Storm starts.
func TestMain(m *testing.M) {
	var err error
	switch os.Args[len(os.Args)-1] {
	case "serve-lines":
		err = multilang.ServeSpout(func(task gale.Task) (*lineSpout, error) { return newLineSpout(task), nil })
	case "serve-split":
		err = multilang.ServeBasicBolt(newSplitter)
	case "serve-count":
		err = multilang.ServeBolt(func(gale.Task) (*counter, error) {
			return &counter{seen: map[word]bool{}, counts: map[string]int{}}, nil
		})
	default:
		testservice.Main(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

const (
	lineCount = 400
	// firstID is past what a float64 holds exactly.
	firstID = 1<<62 + 1
)

func lineText(n int) string {
	return fmt.Sprintf("the naïve 日本語 😀 \"q\\\" end w%d w%d", n%7, n)
}

type line struct {
	ID   int64
	Text string `json:"line"`
}

type word struct {
	Place int
	Line  int64
	Word  string
}

type summary struct{ Acked, Failed, Strays int }

const summaries gale.Side[summary] = "summary"

type lineSpout struct {
	summary
	due       []int
	splitters []int
	ended     bool
}

func newLineSpout(task gale.Task) *lineSpout {
	split, _ := task.Plan().Component("split")
	s := &lineSpout{splitters: split.Tasks}
	for n := range lineCount {
		s.due = append(s.due, n)
	}
	return s
}

func (s *lineSpout) Next(_ context.Context, out *gale.SpoutOutput[line, int]) error {
	switch {
	case len(s.due) > 0:
		n := s.due[0]
		s.due = s.due[1:]
		out.Emit(line{firstID + int64(n), lineText(n)}, n)
		if n%50 == 0 && !oneOf(out.Targets(), s.splitters) {
			s.Strays++
		}
	case s.ended:
		return io.EOF
	case s.Acked == lineCount:
		s.ended = true
		gale.SpoutSide(out, summaries).EmitUntracked(s.summary)
	}
	return nil
}

func oneOf(targets, tasks []int) bool { return len(targets) == 1 && slices.Contains(tasks, targets[0]) }

func (s *lineSpout) Ack(int) { s.Acked++ }

func (s *lineSpout) Fail(n int, _ error) { s.Failed, s.due = s.Failed+1, append(s.due, n) }

// newSplitter's bolt fails every tenth line once, after it has emitted the words.
func newSplitter(task gale.Task) (gale.BasicBolt[line, word], error) {
	count, _ := task.Plan().Component("count")
	lines, _ := task.Plan().Component("lines")
	if task.Count != 2 || multilang.ConfigOf(task)["greeting"] != "hello" {
		return nil, fmt.Errorf("the task is %+v", task)
	}
	fmt.Println("a stray print\nend")
	task.Logger.Warn("a log line", "index", task.Index)
	failed := map[int64]bool{}
	return gale.Func(func(_ context.Context, in line, out *gale.Emitter[word]) error {
		if want := (gale.Source{Component: "lines", Stream: "default", Task: lines.Tasks[0]}); out.Source() != want {
			out.Emit(word{-1, in.ID, fmt.Sprint("wrong source ", out.Source())})
		}
		for place, text := range strings.Fields(in.Text) {
			if place > 0 {
				out.Emit(word{place, in.ID, text})
			} else if targets := out.EmitTargets(word{place, in.ID, text}); !oneOf(targets, count.Tasks) {
				out.Emit(word{-2, in.ID, fmt.Sprint("wrong targets ", targets)})
			}
		}
		if (in.ID-firstID)%10 == 0 && !failed[in.ID] {
			failed[in.ID] = true
			return errors.New("failed on purpose")
		}
		return nil
	})(task)
}

type total struct {
	Word  string
	Count int
}

// counter counts each word of each line once, however often it is replayed. It holds
// tuples until a tick. Of every tenth line it fails a word, once.
type counter struct {
	seen   map[word]bool
	counts map[string]int
	held   []gale.Anchor
	totals []total
}

func (c *counter) Execute(_ context.Context, in gale.Tuple[word], _ *gale.Output[total]) error {
	w := in.Value
	if !c.seen[w] {
		c.seen[w] = true
		c.counts[w.Word]++
		c.totals = append(c.totals, total{w.Word, c.counts[w.Word]})
		if (w.Line-firstID)%10 == 5 && w.Place == 1 {
			return errors.New("failed on purpose")
		}
	}
	c.held = append(c.held, in.Anchor)
	return nil
}

func (c *counter) Tick(_ context.Context, out *gale.Output[total]) error {
	if len(c.held) == 0 {
		return nil
	}
	for _, t := range c.totals {
		_ = out.Emit(t, c.held[0], c.held[len(c.held)-1])
	}
	for _, tuple := range c.held {
		out.Ack(tuple)
	}
	c.held, c.totals = nil, nil
	return nil
}

func TestGoComponentsInStorm(t *testing.T) {
	testservice.Shared(t, stormtest.Start, testservice.Config{})
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	example := filepath.Join(t.TempDir(), "stormsplit")
	if output, err := exec.Command("go", "build", "-o", example, "../../../examples/stormsplit").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	want, counts, totals := map[string]int64{}, map[string]int{}, 0
	for n := range lineCount {
		for _, w := range strings.Fields(lineText(n)) {
			counts[w]++
			want[fmt.Sprint(w, " ", counts[w])] = 1
			totals++
		}
	}
	want[fmt.Sprint(lineCount, " ", lineCount/5, " 0")] = 1
	want["in"], want["é"] = 2, 1

	from := func(source, stream, grouping string) []stormtest.Input {
		return []stormtest.Input{{From: source, Stream: stream, Grouping: grouping}}
	}
	cluster, result := runOnStorm(t, stormtest.Topology{
		Name: "served",
		Conf: map[string]any{"greeting": "hello", "topology.message.timeout.secs": 120, "topology.tick.tuple.freq.secs": 1, "topology.max.spout.pending": 200},
		Components: []stormtest.Component{
			{Name: "lines", Kind: stormtest.Shell, Command: []string{self, "serve-lines"},
				Streams: map[string][]string{"default": {"id", "line"}, "summary": {"acked", "failed", "strays"}}},
			{Name: "split", Kind: stormtest.Shell, Command: []string{self, "serve-split"}, Tasks: 2,
				Inputs: from("lines", "", "key"), Streams: map[string][]string{"default": {"word", "line", "place"}}},
			{Name: "count", Kind: stormtest.Shell, Command: []string{self, "serve-count"}, Tasks: 2,
				Inputs: from("split", "", "key"), Streams: map[string][]string{"default": {"word", "count"}}},
			{Name: "totals", Kind: stormtest.Count, Until: totals, Inputs: from("count", "", "global")},
			{Name: "summary", Kind: stormtest.Count, Until: 1, Inputs: from("lines", "summary", "global")},

			{Name: "example-lines", Kind: stormtest.Feed, Values: []string{"in é", " in"}, Replay: true, Streams: map[string][]string{"default": {"line"}}},
			{Name: "example", Kind: stormtest.Shell, Command: []string{example},
				Inputs: from("example-lines", "", "shuffle"), Streams: map[string][]string{"default": {"word"}}},
			{Name: "example-words", Kind: stormtest.Count, Inputs: from("example", "", "key")},
		},
	})
	if !maps.Equal(result.Counts, want) {
		maps.DeleteFunc(result.Counts, func(tuple string, n int64) bool { return want[tuple] == n })
		t.Errorf("of %d distinct tuples, these came unexpected: %v", len(want), result.Counts)
	}
	for _, text := range []string{"a stray print", `msg="a log line" index=1`, "failed on purpose"} {
		if !bytes.Contains(cluster.Log(), []byte(text)) {
			t.Errorf("Storm's log lacks %q", text)
		}
	}
}
