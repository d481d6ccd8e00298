package multilang_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/multilang"
)

func init() {
	// diary sends one argument for each "next", and writes the other commands into a file.
	// The argument "once:X" does X only if the file is new.
	programs["diary"] = func() error {
		_, err := os.Stat(os.Args[3])
		restarted, script := err == nil, os.Args[4:]
		diary, err := os.OpenFile(os.Args[3], os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o666)
		if err != nil {
			return err
		}
		p, _ := shakeHands()
		for text := p.text(); text != ""; text = p.text() {
			if f := parse(text); f["command"] != "next" {
				fmt.Fprintln(diary, strings.TrimSuffix(fmt.Sprint(f["command"], " ", asJSON(f["id"])), ` ""`))
			} else if len(script) > 0 {
				step, once := strings.CutPrefix(script[0], "once:")
				switch script = script[1:]; {
				case once && restarted:
				case step == "exit":
					return errors.New("last words")
				case step == "finish":
					return nil
				case step == "hang":
					time.Sleep(time.Hour)
				default:
					if p.send("%s", step); strings.Contains(step, `"need_task_ids": true`) {
						fmt.Fprintln(diary, p.text())
					}
				}
			}
			p.send(`{"command": "sync"}`)
		}
		return nil
	}
}

func emit(value, more string) string {
	if !strings.Contains(more, "need_task_ids") {
		more += `, "need_task_ids": false`
	}
	return fmt.Sprintf(`{"command": "emit", "tuple": [%s]%s}`, value, more)
}

func diarySpout(t *testing.T, script []string, options ...multilang.CommandOption) (prepare func(gale.Task) (gale.Spout[string, multilang.ID], error), diary func() []string) {
	path := filepath.Join(t.TempDir(), "diary")
	return multilang.Spout[string](as("diary", append([]string{path}, script...)...), options...), func() []string {
		text, _ := os.ReadFile(path)
		return strings.Split(strings.TrimSpace(string(text)), "\n")
	}
}

func TestSpoutConversation(t *testing.T) {
	const side = gale.Side[string]("side")
	prepare, diary := diarySpout(t, []string{
		emit(`"a"`, `, "id": 9007199254740993, "need_task_ids": true`),
		emit(`"bad"`, ", \"id\": {\"file\":\n\"é\"}"),
		emit(`"untracked"`, `, "id": null`),
		emit(`"direct"`, `, "id": "d", "stream": "side", "task": 1`),
		emit(`"unheard"`, `, "id": "u", "stream": "unwired"`),
		emit(`1, 2`, `, "id": "unfit"`),
	}, multilang.Stream(gale.Side[string]("unwired")))
	var dead gale.DeadLetter
	topology := quiet()
	messages := gale.AddSpout(topology, "spout", prepare, gale.Retry(gale.RetryPolicy{Attempts: 1}),
		gale.DeadLetters(func(_ context.Context, letter gale.DeadLetter) error { dead = letter; return nil }))
	out := galetest.Collect(topology, "out", messages)
	gale.AddBasicBolt(topology, "direct", side.Of(messages).Direct(), gale.Func(func(context.Context, string, *gale.Emitter[gale.None]) error { return nil }))
	run := galetest.Start(t, topology, patient)
	run.Until(func() bool { return len(diary()) == 7 })
	topology.Pause()
	run.Until(func() bool { return len(diary()) == 8 })
	topology.Resume()
	run.Until(func() bool { return len(diary()) == 9 })
	run.Stop()

	got := diary()
	slices.Sort(got[2:7])
	want := []string{"activate", "[2]", `ack "d"`, `ack "u"`, `ack "unfit"`, "ack 9007199254740993", `ack {"file":"é"}`, "deactivate", "activate", "deactivate"}
	if !slices.Equal(got, want) {
		t.Errorf("the child heard %q", got)
	}
	out.Want(t, "a", "bad", "untracked")
	wantIn(t, dead, `"unfit"`, "[1,2]", "has 2 values")
	if n := topology.Stats().Component("direct").Acked; n != 1 {
		t.Errorf("the direct bolt got %d tuples", n)
	}
}

// holder holds every tuple, until a tick finds that it may let go.
type holder struct {
	release func() bool
	held    []gale.Anchor
}

func (h *holder) Execute(_ context.Context, in gale.Tuple[string], _ *gale.Output[gale.None]) error {
	h.held = append(h.held, in.Anchor)
	return nil
}

func (h *holder) Tick(_ context.Context, out *gale.Output[gale.None]) error {
	if h.release() {
		for _, tuple := range h.held {
			out.Ack(tuple)
		}
		h.held = nil
	}
	return nil
}

func addHolder(topology *gale.Topology, in gale.Stream[string], release func() bool) {
	gale.AddBolt(topology, "hold", in.Shuffle(), func(gale.Task) (*holder, error) { return &holder{release: release}, nil }, gale.TickEvery(20*time.Millisecond))
}

func TestRestartedSpoutHearsNothingOfOldMessages(t *testing.T) {
	for step, want := range map[string]string{"exit": "last words", "hang": "was silent", `{"command": "ack"}`: "not one of a spout's"} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			timeout := time.Minute
			if step == "hang" {
				timeout = 3 * time.Second
			}
			prepare, diary := diarySpout(t, []string{emit(`"a"`, `, "id": 1`), "once:" + step}, multilang.HangTimeout(timeout))
			topology := quiet(gale.MaxPending(10))
			addHolder(topology, gale.AddSpout(topology, "spout", prepare), func() bool { return topology.Stats().Component("spout").Emitted == 2 })
			run := galetest.Start(t, topology, patient)
			run.Until(func() bool { return topology.Stats().Component("spout").Acked == 2 })
			run.Stop()
			if got := diary(); len(got) != 4 || !slices.Equal(got[:2], []string{"activate", "activate"}) || !slices.Contains(got, "ack 1") {
				t.Errorf("the children heard %q", got)
			}
			wantIn(t, topology.Stats().Component("spout").Errors, want)
		})
	}
}

func TestSpoutKeepsToMaxPending(t *testing.T) {
	var script []string
	for _, n := range numbered(20) {
		script = append(script, emit(`"x"`, `, "id": `+n))
	}
	prepare, diary := diarySpout(t, script)
	topology := quiet(gale.MaxPending(5))
	addHolder(topology, gale.AddSpout(topology, "spout", prepare), func() bool {
		pending := topology.Stats().Component("hold").Pending
		if pending > 5 {
			t.Errorf("%d messages are open", pending)
		}
		return pending >= 5
	})
	galetest.Start(t, topology, patient).Until(func() bool { return len(diary()) == 21 })
}

func TestFiniteSpoutThatExitsEarlyLosesNothingInSilence(t *testing.T) {
	prepare, _ := diarySpout(t, []string{emit(`"a"`, `, "id": 7`), "finish"}, multilang.Finite())
	topology := quiet(gale.MaxPending(10))
	gale.AddBolt(topology, "fail", gale.AddSpout(topology, "spout", prepare).Shuffle(), func(gale.Task) (*failsAtTheEnd, error) { return &failsAtTheEnd{}, nil })
	wantIn(t, topology.Run(t.Context()), "exited before", `"id":7`)
}

type failsAtTheEnd struct{}

func (*failsAtTheEnd) Execute(context.Context, gale.Tuple[string], *gale.Output[gale.None]) error {
	return nil
}

func (*failsAtTheEnd) Drain(context.Context, *gale.Output[gale.None]) error { return errors.New("no") }

func TestFailedMessagesOfACrashedSpoutAreReplayed(t *testing.T) {
	t.Parallel()
	prepare, diary := diarySpout(t, []string{"once:" + emit(`"good"`, `, "id": 1`), "once:" + emit(`"bad"`, `, "id": 2`), "once:exit"})
	topology, tries := quiet(gale.MaxPending(10)), map[string]int{}
	checked := gale.AddBasicBolt(topology, "check", gale.AddSpout(topology, "spout", prepare).Shuffle(), gale.Func(func(_ context.Context, in string, out *gale.Emitter[string]) error {
		for len(diary()) < 2 { // until the second child is active
			time.Sleep(time.Millisecond)
		}
		switch tries[in]++; {
		case tries[in] < 3 || in == "bad" && tries["good"] < 3:
			return errors.New("not yet")
		case in == "bad":
			return gale.Permanent(errors.New("never"))
		}
		out.Emit(in)
		return nil
	}))
	out := galetest.Collect(topology, "out", checked)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	wantIn(t, topology.Run(ctx), "message 2 cannot be processed", "never")
	out.Want(t, "good")
	if heard := strings.Join(diary(), " "); strings.Contains(heard, "ack") || strings.Contains(heard, "fail") {
		t.Errorf("the new child heard %q", heard)
	}
}
