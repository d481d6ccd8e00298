package multilang_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/internal/test/transcript"
	"github.com/gale/gale/multilang"
)

func init() {
	// obey does what each tuple says, and echoes and acks any other.
	programs["obey"] = func() error {
		p, handshake := shakeHands()
		return p.eachTuple(func(id string, tuple frame) {
			switch order, rest, _ := strings.Cut(tuple.first(), " "); order {
			case "crash":
				fmt.Fprintln(os.Stderr, strings.Repeat("noise\n", 50_000)+"last words")
				os.Exit(3)
			case "hang":
				fmt.Fprintln(os.Stderr, "last words")
				time.Sleep(time.Hour)
			case "print":
				fmt.Fprintln(os.Stderr, "last words")
				fmt.Print(rest)
				time.Sleep(time.Hour)
			case "send":
				p.send("%s", strings.ReplaceAll(rest, "ID", id))
			case "endless":
				fmt.Fprintln(os.Stderr, "last words")
				for fmt.Print("["); ; {
					fmt.Print("1, 2, 3, 4, 5, 6, 7, 8, ")
				}
			case "handshake":
				dir, _ := os.Getwd()
				p.emit(id, asJSON([]string{handshake, asJSON(tuple), os.Getenv("GREETING"), dir}))
			case "slow":
				time.Sleep(30 * time.Millisecond)
				p.emit(id, tuple["tuple"].([]any)...)
			case "flood":
				for range 50_000 {
					p.emit(id, "x")
				}
			default:
				p.emit(id, tuple["tuple"].([]any)...)
			}
			p.ack(id)
		})
	}
	// batch holds tuples until it has 300, and then emits one anchored to them all.
	programs["batch"] = func() error {
		p, _ := shakeHands()
		var held []string
		return p.eachTuple(func(id string, _ frame) {
			if held = append(held, id); len(held) == 300 {
				p.emit(strings.Join(held, ","), "batch")
				for _, id := range held {
					p.ack(id)
				}
				held = nil
			}
		})
	}
	programs["ticks"] = func() error {
		p, _ := shakeHands()
		p.send(`{"command": "emit", "tuple": ["started"]}`)
		answer := p.text()
		for answer[0] != '[' {
			p.send(`{"command": "sync"}`)
			answer = p.text()
		}
		p.emit("", answer)
		return p.eachTuple(func(id string, tuple frame) {
			delete(tuple, "id")
			p.emit(id, asJSON(tuple)) // and never acked
		})
	}
	programs["mute"] = func() error {
		fmt.Fprintln(os.Stderr, "last words")
		time.Sleep(time.Hour)
		return nil
	}
	programs["broken"] = func() error { return errors.New("last words") }
}

// obeying returns a topology in which a child obeys the values, and what it emits.
func obeying(feed *galetest.Feed[string], topology *gale.Topology, options ...multilang.CommandOption) *galetest.Collector[string] {
	in := gale.AddSpout(topology, "in", feed.Spout)
	return galetest.Collect(topology, "out", gale.AddBolt(topology, "child", in.Shuffle(), multilang.Bolt[string, string](as("obey"), options...)))
}

func TestHandshake(t *testing.T) {
	topology, dir := quiet(), t.TempDir()
	out := obeying(galetest.NewFeed("handshake"), topology, multilang.InputFields("order"), multilang.OutputFields("echo"),
		multilang.Stream(gale.Side[multilang.Values]("more"), "a", "b"), multilang.Config(map[string]any{"big": 1<<62 + 1}),
		multilang.Env("GREETING=hi; $HOME"), multilang.Dir(dir))
	galetest.Run(t, topology, patient)
	var got []string
	if err := json.Unmarshal([]byte(out.Values()[0]), &got); err != nil {
		t.Fatal(err)
	}
	handshake := parse(got[0])
	if _, err := os.Stat(handshake["pidDir"].(string)); err == nil {
		t.Error("the pid folder is left")
	}
	delete(handshake, "pidDir")
	want, err := os.ReadFile("testdata/handshake.json")
	if err != nil || asJSON(handshake) != asJSON(parse(string(want))) {
		t.Errorf("the handshake is %s (%v)", got[0], err)
	}
	wantIn(t, got[1], `{"comp":"in","id":"1","stream":"default","task":2,"tuple":["handshake"]}`)
	wantIn(t, got[2], "hi; $HOME")
	wantIn(t, got[3], t.Name())
}

func TestValuesSurvive(t *testing.T) {
	values := multilang.Values{"naïve 日本語 😀\nend\n\u2028<\"\\", json.Number("9007199254740993"), json.Number("123456789012345678901234567890"),
		nil, true, []any{json.Number("1.50")}, map[string]any{"é": "x"}}
	topology := quiet()
	in := gale.AddSpout(topology, "in", galetest.NewFeed(values).Spout)
	out := galetest.Collect(topology, "out", gale.AddBolt(topology, "child", in.Shuffle(), multilang.Bolt[multilang.Values, multilang.Values](as("obey"))))
	galetest.Run(t, topology, patient)
	out.Want(t, values)
}

func TestCommands(t *testing.T) {
	var log transcript.Text
	const fail, miscount, mistype = `send {"command": "fail", "id": ID}`,
		`send {"command": "emit", "anchors": ID, "tuple": ["a", "b"], "need_task_ids": false}`,
		`send {"command": "emit", "anchors": [ID], "tuple": [7], "need_task_ids": false}`
	feed := galetest.NewFeed(fail, miscount, mistype, "caf\xe9", strings.Repeat("long", 1000),
		`send {"command": "log", "msg": "careful", "level": 3}`,
		`send {"command": "error", "msg": "oh dear"}`,
		`send {"command": "metrics", "name": "depth", "params": 4.5}`,
		`send {"command": "from the future"}`,
		"send \n{\"command\": \"emit\",\r\n \"tuple\": [\"unanchored\"], \"need_task_ids\": false}")
	topology := quiet(gale.Logger(slog.New(slog.NewTextHandler(&log, nil))))
	out := obeying(feed, topology, multilang.MaxFrameSize(2000))
	if err := topology.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	out.Want(t, "unanchored")
	failed := feed.Failed()
	if len(failed) != 5 || len(feed.Acked()) != 5 {
		t.Fatalf("these failed: %v", failed)
	}
	for i, want := range []string{"failed the tuple", "has 2 values", "cannot unmarshal number", "not UTF-8", "MaxFrameSize"} {
		if wantIn(t, failed[i].Cause, want); errors.Is(failed[i].Cause, gale.ErrPermanent) != (i > 0) {
			t.Errorf("whether %v is permanent is wrong", failed[i].Cause)
		}
	}
	stats := topology.Stats().Component("child")
	wantIn(t, log.String(), "level=WARN msg=careful")
	wantIn(t, stats.Errors, "oh dear", gale.ErrDoubleAck.Error())
	wantIn(t, stats.Gauges, "depth:4.5")
}

func TestBrokenChildIsRestarted(t *testing.T) {
	for order, want := range map[string]string{
		"crash":              "exit status 3",
		"hang":               "was silent for 3s",
		"print hello\n":      `"hello" is no multilang frame`,
		"print {oops\nend\n": "is no multilang message",
		"print {}\nend\n":    `no "command"`,
		"endless":            "more than 2000 bytes",
		"print {\"command\": \"ack\", \"id\": \"77\"}\nend\n": "never sent",
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			options := []multilang.CommandOption{multilang.MaxFrameSize(2000)}
			if order == "hang" {
				options = append(options, multilang.HangTimeout(3*time.Second))
			}
			feed, topology := galetest.NewOpenFeed[string](), quiet()
			out := obeying(feed, topology, options...)
			run := galetest.Start(t, topology, patient)
			feed.Send(order)
			run.Until(func() bool { return len(feed.Failed()) == 1 })
			wantIn(t, feed.Failed()[0].Cause, want, "last words")
			if cause := feed.Failed()[0].Cause; len(cause.Error()) > 5000 || errors.Is(cause, gale.ErrOutage) {
				t.Errorf("the cause is long, or uses no attempt: %.200v", cause)
			}
			feed.Send("after")
			feed.Close()
			run.Wait()
			out.Want(t, "after")
		})
	}
}

func TestPoisonTakesNoNeighbours(t *testing.T) {
	var dead []any
	values := slices.Insert(numbered(600), 400, "crash")
	topology := quiet(gale.MaxPending(1000), gale.Retry(gale.RetryPolicy{Attempts: 1, Backoff: time.Millisecond}),
		gale.DeadLetters(func(_ context.Context, letter gale.DeadLetter) error {
			dead = append(dead, letter.Value)
			return nil
		}))
	out := obeying(galetest.NewFeed(values...), topology)
	galetest.Run(t, topology, patient)
	if out.Want(t, numbered(600)...); fmt.Sprint(dead) != "[crash]" {
		t.Errorf("the dead letters are %v", dead)
	}
}

func TestCommandThatNeverShakesHandsEndsTheRun(t *testing.T) {
	for program, want := range map[string]string{"mute": "was silent", "broken": "exit status 1; its stderr ends: last words"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			feed, topology := galetest.NewOpenFeed[string](), quiet()
			feed.Send("x")
			timeout := map[string]time.Duration{"mute": 200 * time.Millisecond, "broken": time.Minute}[program]
			gale.AddBolt(topology, "child", gale.AddSpout(topology, "in", feed.Spout).Shuffle(),
				multilang.Bolt[string, string](as(program, "--password=secret"), multilang.HangTimeout(timeout)))
			err := topology.Run(t.Context())
			wantIn(t, err, "gave up after 5 starts", "did not shake hands", want)
			if wantIn(t, feed.Failed(), want); strings.Contains(err.Error(), "secret") {
				t.Error("the error shows the arguments")
			}
		})
	}
}

// The work takes longer than either timeout, so it must wait in gale and not in the child.
func TestSlowChildIsLeftAlone(t *testing.T) {
	t.Parallel()
	feed, topology := galetest.NewFeed(slices.Repeat([]string{"slow"}, 150)...), quiet(gale.MaxPending(1000))
	obeying(feed, topology, multilang.HangTimeout(3*time.Second))
	run := galetest.Start(t, topology, patient)
	run.Until(func() bool {
		if held := topology.Stats().Component("child").Pending; held > 20 {
			t.Fatalf("the child has %d tuples", held)
		}
		return len(feed.Acked())+len(feed.Failed()) == 150
	})
	feed.WantFailed(t)
}

func TestChildHeldUpDownstreamIsNotHung(t *testing.T) {
	t.Parallel()
	feed, topology := galetest.NewFeed("flood"), quiet()
	out := obeying(feed, topology, multilang.HangTimeout(3*time.Second))
	galetest.Inject(topology, "out", sleepOnce(4*time.Second))
	galetest.Run(t, topology, patient)
	if feed.WantFailed(t); len(out.Values()) != 50_000 {
		t.Errorf("%d tuples came", len(out.Values()))
	}
}

func sleepOnce(d time.Duration) func(string) error {
	sleep := sync.OnceFunc(func() { time.Sleep(d) })
	return func(string) error { sleep(); return nil }
}

func TestChildMayHoldManyTuples(t *testing.T) {
	feed, topology := galetest.NewFeed(numbered(900)...), quiet()
	in := gale.AddSpout(topology, "in", feed.Spout)
	galetest.Collect(topology, "out", gale.AddBolt(topology, "child", in.Shuffle(), multilang.Bolt[string, string](as("batch"))))
	galetest.FailFirst(topology, "out", 1, errors.New("no"))
	galetest.Run(t, topology, patient)
	feed.WantFailed(t, numbered(300)...)
	feed.WantAcked(t, numbered(900)[300:]...)
}

func TestTicksAndEmitsAtTheStart(t *testing.T) {
	topology := quiet()
	in := gale.AddSpout(topology, "in", galetest.NewOpenFeed[string]().Spout)
	out := galetest.Collect(topology, "out", gale.AddBolt(topology, "child", in.Shuffle(),
		multilang.Bolt[string, string](as("ticks")), gale.TickEvery(10*time.Millisecond)))
	galetest.Start(t, topology, patient).Until(func() bool { return len(out.Values()) > 4 })
	const tick = `{"comp":"__system","stream":"__tick","task":-1,"tuple":[0.01]}`
	if got := out.Values()[:4]; !slices.Equal(got, []string{"started", "[3]", tick, tick}) {
		t.Errorf("got %q", got)
	}
}

func TestMistakes(t *testing.T) {
	type pair struct{ A, B string }
	for want, prepare := range map[string]func(gale.Task) (gale.Bolt[string, pair], error){
		"command is empty":                 multilang.Bolt[string, pair](nil),
		"each argument":                    multilang.Bolt[string, pair]([]string{"python3 split.py"}),
		"is no directory":                  multilang.Bolt[string, pair](as("obey"), multilang.Dir("missing")),
		`needs the field "b"`:              multilang.Bolt[string, pair](as("obey"), multilang.OutputFields("a", "c")),
		"is one field":                     multilang.Bolt[string, pair](as("obey"), multilang.InputFields("a", "b")),
		"does not subscribe":               multilang.Bolt[string, pair](as("obey"), multilang.SourceFields("other", "default", "a")),
		"HangTimeout is 0s":                multilang.Bolt[string, pair](as("obey"), multilang.HangTimeout(0)),
		"Config":                           multilang.Bolt[string, pair](as("obey"), multilang.Config(map[string]any{"f": t.Name})),
		"Finite is for spouts":             multilang.Bolt[string, pair](as("obey"), multilang.Finite()),
		`"nowhere", which is not declared`: multilang.Bolt[string, pair](as("obey")),
	} {
		topology := quiet()
		in := gale.AddSpout(topology, "in", galetest.NewFeed(`send {"command": "emit", "stream": "nowhere", "tuple": []}`).Spout)
		gale.AddBolt(topology, "child", in.Shuffle(), prepare)
		wantIn(t, topology.Run(t.Context()), want)
	}
}
