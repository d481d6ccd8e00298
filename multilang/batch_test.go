package multilang_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/multilang"
	"github.com/gale/gale/txn"
)

func init() {
	// batched emits each value in upper case, before it does what the value says.
	programs["batched"] = func() error {
		p, _ := shakeHands()
		failed := false
		var held []string
		return p.eachTuple(func(id string, tuple frame) {
			if tuple["stream"] == "__tick" {
				if len(held) > 0 {
					p.emit(strings.Join(held, ","), fmt.Sprint(len(held), " held"))
				}
				for _, id := range append(held, id) {
					p.ack(id)
				}
				held = nil
				return
			}
			p.emit(id, strings.ToUpper(tuple.first()))
			switch value := tuple.first(); {
			case value == "crash":
				os.Exit(3)
			case value == "bad" || value == "once" && !failed:
				failed = failed || value == "once"
				p.send(`{"command": "fail", "id": %s}`, id)
			case value == "hold":
				held = append(held, id)
			case value == "unanchored":
				p.emit("", "stray")
			default:
				p.ack(id)
			}
		})
	}
	programs["nan"] = func() error {
		p, _ := shakeHands()
		for text := p.text(); text != ""; text = p.text() {
			if _, values, _ := strings.Cut(text, `"tuple":`); strings.Contains(text, "__heartbeat") {
				p.send(`{"command": "sync"}`)
			} else {
				id := text[len(`{"id":`):strings.Index(text, ",")]
				p.send(`{"command": "metrics", "name": "mean", "params": NaN}`)
				p.send(`{"command": "emit", "anchors": [%s], "need_task_ids": false, "tuple": %s`, id, values)
				p.ack(id)
			}
		}
		return nil
	}
	programs["served echo"] = func() error {
		return multilang.ServeBasicBolt(gale.Func(func(_ context.Context, in []float64, out *gale.Emitter[[]float64]) error {
			out.Emit(in)
			return nil
		}))
	}
}

// keeper adds its batch to a list, but fails its first attempt.
type keeper struct {
	attempt txn.Attempt
	batch   []string
	kept    *[]string
}

func (k *keeper) Execute(_ context.Context, in string, _ *gale.Emitter[gale.None]) error {
	k.batch = append(k.batch, in)
	return nil
}

func (k *keeper) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	if k.attempt.TxID == 1 && k.attempt.ID%10 == 1 {
		return errors.New("once")
	}
	*k.kept = append(*k.kept, k.batch...)
	return nil
}

func runInBatches(t *testing.T, input []string, options ...multilang.CommandOption) (kept []string, err error) {
	topology := quiet(gale.Retry(gale.RetryPolicy{Attempts: 3, Backoff: time.Millisecond}))
	in := txn.AddSpout(topology, "in", txn.NewMemoryStore(), txn.FromSlice(input), txn.BatchSize(4))
	out := txn.AddBatchBolt(topology, "shell", in.Shuffle(), multilang.BatchBolt[string, string](as("batched"), options...))
	letters := gale.Convert(txn.DeadLetters.Of(out).Shuffle(), func(l gale.DeadLetter) string { return fmt.Sprintf("letter %q", l.Value) })
	txn.AddCommitter(topology, "keep", gale.Merge(out.Shuffle(), letters), txn.PerAttempt(func(a txn.Attempt) *keeper { return &keeper{attempt: a, kept: &kept} }))
	err = topology.Run(t.Context())
	return kept, err
}

func TestBatchBoltCountsEachEmitOnce(t *testing.T) {
	t.Parallel()
	kept, err := runInBatches(t, []string{"a", "once", "bad", "b", "c", "crash", "d", "\xff", "hold", "hold", "e"}, multilang.TickInBatches(10*time.Millisecond))
	letters := slices.DeleteFunc(slices.Clone(kept), func(s string) bool { return !strings.HasPrefix(s, "letter") })
	kept = slices.DeleteFunc(kept, func(s string) bool { return strings.HasPrefix(s, "letter") })
	slices.Sort(letters)
	if want := []string{"A", "ONCE", "B", "C", "D", "HOLD", "2 held", "HOLD", "E"}; err != nil || !slices.Equal(kept, want) {
		t.Errorf("got %q and %v, want %q", kept, err, want)
	}
	if want := []string{`letter "\xff"`, `letter "bad"`, `letter "crash"`}; !slices.Equal(letters, want) {
		t.Errorf("got %q, want %q", letters, want)
	}
}

func TestUnanchoredEmitInABatchEndsTheRun(t *testing.T) {
	t.Parallel()
	kept, err := runInBatches(t, []string{"unanchored"})
	if wantIn(t, err, "no anchor"); len(kept) > 0 {
		t.Errorf("%q was committed", kept)
	}
}

func TestNonFiniteNumbersCrossBothWays(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"nan", "served echo"} {
		topology := quiet()
		in := gale.AddSpout(topology, "in", gale.FromSeq(slices.Values([][]float64{{math.NaN(), math.Inf(1), math.Inf(-1), 1.5}})))
		out := galetest.Collect(topology, "out", gale.AddBolt(topology, "shell", in.Shuffle(), multilang.Bolt[[]float64, []float64](as(program))))
		galetest.Run(t, topology, patient)
		wantIn(t, out.Values(), "[[NaN +Inf -Inf 1.5]]")
	}
}
