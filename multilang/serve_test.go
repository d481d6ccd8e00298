package multilang_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/internal/test/transcript"
	"github.com/gale/gale/multilang"
)

type order struct {
	Do     string
	UserID int64
}

type result struct {
	Text  string
	Score float64 `json:"points"`
}

const notes gale.Side[string] = "notes"

// servant does what each tuple says.
type servant struct {
	task gale.Task
	held []gale.Anchor
}

func (s *servant) Execute(_ context.Context, in gale.Tuple[order], out *gale.Output[result]) error {
	switch in.Value.Do {
	case "hold":
		s.held = append(s.held, in.Anchor)
		return nil
	case "join":
		_ = out.Emit(result{Text: "joined"}, s.held[0], in.Anchor)
		out.Fail(s.held[0], errors.New("on purpose"))
	case "describe":
		fmt.Println("a stray print")
		_ = notes.Output(out).Emit(fmt.Sprint(in.Value.UserID, in.Source(), s.task.ID, s.task.Index, s.task.Count, s.task.Plan().Edges))
	case "ask":
		tasks, _ := out.EmitTargets(result{"é", 1}, in.Anchor)
		_ = notes.Output(out).To(tasks[0]).Emit("direct", in.Anchor)
	case "async":
		async := out.Async(10)
		go func() {
			_ = async.Emit(result{Text: "later"}, in.Anchor)
			async.Ack(in.Anchor)
		}()
		return nil
	case "unsendable":
		_ = out.Emit(result{Text: "caf\xe9"}, in.Anchor)
	case "panic":
		panic("on purpose")
	case "block":
		time.Sleep(time.Hour)
	}
	out.Ack(in.Anchor)
	return nil
}

func init() {
	programs["servant"] = func() error {
		return multilang.ServeBolt(func(task gale.Task) (*servant, error) { return &servant{task: task}, nil })
	}
	programs["slow upper"] = func() error {
		return multilang.ServeBasicBolt(gale.Func(func(_ context.Context, in string, out *gale.Emitter[string]) error {
			time.Sleep(20 * time.Millisecond)
			out.Emit(strings.ToUpper(in))
			return nil
		}))
	}
	programs["sequence"] = func() error {
		values := make(chan string, 1000)
		for _, value := range numbered(cap(values)) {
			values <- value
		}
		close(values)
		return multilang.ServeSpout(gale.FromChan(values),
			multilang.SpoutOptions(gale.Retry(gale.RetryPolicy{Backoff: time.Millisecond})))
	}
}

// served is a child for which the test is the host.
type served struct {
	peer
	t      *testing.T
	cmd    *exec.Cmd
	stdin  io.Closer
	stderr transcript.Text
}

func serve(t *testing.T, program string, outputFields string) *served {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	command, dir := as(program), t.TempDir()
	s := &served{t: t, cmd: exec.CommandContext(ctx, command[0], command[1:]...)}
	s.cmd.Stderr = &s.stderr
	stdin, _ := s.cmd.StdinPipe()
	stdout, _ := s.cmd.StdoutPipe()
	if err := s.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { cancel(); _ = s.cmd.Wait() })
	s.peer, s.stdin = peer{bufio.NewReader(stdout), stdin}, stdin
	s.send(`{"pidDir": %s, "conf": {"topology.message.timeout.secs": 300}, "context": {
		"taskid": 5, "componentid": "me", "task->component": {"1": "__acker", "3": "up", "4": "me", "5": "me", "7": "down"},
		"streams": ["default", "notes"], "stream->outputfields": {"default": %s, "notes": ["note"]},
		"source->stream->grouping": {"up": {"s": {"type": "FIELDS", "fields": []}}},
		"source->stream->fields": {"up": {"s": ["user_id", "extra", "do"], "unsubscribed": ["x", "y"]}}}}`, asJSON(dir), outputFields)
	s.want(fmt.Sprintf(`{"pid":%d}`, s.cmd.Process.Pid))
	if _, err := os.Stat(filepath.Join(dir, fmt.Sprint(s.cmd.Process.Pid))); err != nil {
		t.Error(err)
	}
	return s
}

func (s *served) tuple(id, do string) {
	s.send(`{"id": %q, "comp": "up", "stream": "s", "task": 3, "tuple": [9007199254740993, null, %q]}`, id, do)
}

// want checks the next frames, but for logs, against parts of them.
func (s *served) want(parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		text := s.text()
		for strings.HasPrefix(text, `{"command":"log"`) {
			text = s.text()
		}
		if !strings.Contains(text, part) {
			s.t.Fatalf("got %s, want %s", text, part)
		}
	}
}

func (s *served) exit() error {
	s.stdin.Close()
	for s.text() != "" {
	}
	return s.cmd.Wait()
}

const heartbeat = `{"id": "1", "comp": null, "stream": "__heartbeat", "task": -1, "tuple": []}`

func TestServedBolt(t *testing.T) {
	s := serve(t, "servant", `["points", "text"]`)
	s.tuple("-1", "describe")
	s.want(`{"command":"emit","stream":"notes","tuple":["9007199254740993 {up s 3} 5 1 2 [{up s me global}]"],"anchors":[],"need_task_ids":false}`,
		`{"command":"ack","id":"-1"}`)
	s.send(heartbeat)
	s.send(`{"id": "t", "comp": "__system", "stream": "__tick", "task": -1, "tuple": [1]}`)
	s.want(`{"command":"sync"}`, `{"command":"ack","id":"t"}`)
	s.tuple("a", "ask")
	s.want(`{"command":"emit","tuple":[1.0,"é"],"anchors":["a"]}`)
	s.send("[7]")
	s.want(`"stream":"notes","task":7,"tuple":["direct"],"anchors":["a"]`, `"ack","id":"a"`)
	s.send(`{"id": "b", "comp": "up", "stream": "s", "task": 3, "tuple": ["x", 1, "y"]}`)
	s.want(`field \"user_id\"`, `"fail","id":"b"`)
	s.tuple("c", "unsendable")
	s.want("not UTF-8", `"fail","id":"c"`)
	s.tuple("d", "panic")
	s.want("on purpose", `"fail","id":"d"`)
	s.tuple("e", "hold")
	s.tuple("f", "join")
	if joined := parse(s.textWith("joined")); len(joined["anchors"].([]any)) != 2 {
		t.Errorf("got %v", joined)
	}
	s.want("on purpose", `"fail","id":"e"`, `"ack","id":"f"`)
	s.tuple("g", "async")
	s.want(`"later"],"anchors":["g"]`, `"ack","id":"g"`)
	if err := s.exit(); err != nil {
		t.Error(err)
	}
	wantIn(t, s.stderr.String(), "a stray print")
}

func (s *served) textWith(part string) string {
	for text := s.text(); text != ""; text = s.text() {
		if strings.Contains(text, part) {
			return text
		}
	}
	s.t.Fatalf("no frame has %s", part)
	return ""
}

func TestBlockedBoltHoldsNothingBackAndExits(t *testing.T) {
	t.Parallel()
	s := serve(t, "servant", `["points", "text"]`)
	for _, id := range numbered(500) {
		s.tuple(id, "nothing")
	}
	s.tuple("last", "block")
	s.tuple("waits", "nothing")
	s.textWith(`"ack","id":"499"`)
	s.send(heartbeat)
	s.want(`{"command":"sync","busy":true}`)
	wantIn(t, s.exit(), "exit status 1")
	wantIn(t, s.stderr.String(), "abandoned")
}

func TestServedBoltWithAFullQueueShowsThatItLives(t *testing.T) {
	t.Parallel()
	s := serve(t, "servant", `["points", "text"]`)
	s.tuple("first", "block")
	s.tuple("large", strings.Repeat("x", 5<<20))
	s.want(`"sync"`)
}

func TestServedMistakes(t *testing.T) {
	s := serve(t, "servant", `["text", "score"]`)
	s.want(`no field for \"score\"`)
	wantIn(t, s.exit(), "exit status 1")

	s = serve(t, "servant", `["text"]`)
	s.send("junk")
	wantIn(t, s.exit(), "exit status 1")
	wantIn(t, s.stderr.String(), `"junk" is no multilang frame`)
}

func TestServedSpoutIsInLockstep(t *testing.T) {
	s := serve(t, "sequence", `["n"]`)
	s.send(`{"command": "activate", "id": ""}`)
	s.send(`{"command": "ack", "id": "12345"}`)
	s.want(`"sync"`, `"sync"`)
	// nextUntil takes turns until the value has been emitted, and returns its id.
	nextUntil := func(value string) (id string) {
		for id == "" {
			s.send(`{"command": "next", "id": ""}`)
			for f := parse(s.text()); f["command"] != "sync"; f = parse(s.text()) {
				if s.send("[7]"); f.first() == value {
					id = asJSON(f["id"])
				}
			}
		}
		return id
	}
	s.send(`{"command": "fail", "id": %s}`, nextUntil("3"))
	s.want(`"sync"`)
	nextUntil("3")
	if err := s.exit(); err != nil {
		t.Error(err, s.stderr.String())
	}
}

func TestServedSpoutUnderGale(t *testing.T) {
	topology := quiet()
	out := galetest.Collect(topology, "out", gale.AddSpout(topology, "spout", multilang.Spout[string](as("sequence"))))
	galetest.FailFirst(topology, "out", 3, errors.New("no"))
	run := galetest.Start(t, topology, patient)
	run.Until(func() bool { return topology.Stats().Component("spout").Acked == 1000 })
	run.Stop()
	out.Want(t, numbered(1000)...)
}

// It answers heartbeats at once, and must still not be taken for a bolt that holds its tuples.
func TestSlowServedBoltGetsNoBacklog(t *testing.T) {
	t.Parallel()
	feed, topology := galetest.NewFeed(slices.Repeat([]string{"é"}, 100)...), quiet(gale.MaxPending(100))
	out := galetest.Collect(topology, "out", gale.AddBolt(topology, "child", gale.AddSpout(topology, "in", feed.Spout).Shuffle(),
		multilang.Bolt[string, string](as("slow upper"))))
	galetest.Start(t, topology, patient).Until(func() bool {
		if held := topology.Stats().Component("child").Pending; held > 30 {
			t.Fatalf("the child has %d tuples", held)
		}
		return len(feed.Acked()) == 100
	})
	out.Want(t, slices.Repeat([]string{"É"}, 100)...)
}
