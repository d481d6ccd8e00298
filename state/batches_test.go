package state_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale/dedupe"
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
	"github.com/gale/gale/state/statetest"
)

// inAnyBatches wants the same results from records, however they are cut.
func inAnyBatches[S, Out any](t *testing.T, f state.Func[string, S, Out], want string, records ...string) {
	t.Helper()
	for size := 1; size <= len(records); size++ {
		statetest.Run(t, statetest.Setup[string, S, Out]{Func: f, Key: keyOf, Time: timeOf, Lateness: 10 * time.Second}, func(d *statetest.Driver[string, S, Out]) {
			var got []Out
			for batch := range slices.Chunk(records, size) {
				got = append(got, d.Send(batch...)...)
			}
			if got = append(got, d.End()...); fmt.Sprint(got) != want {
				t.Errorf("batches of %d gave %v, want %s", size, got, want)
			}
		})
	}
}

func TestAnEventThatLeftNothingDoesNotProlongALife(t *testing.T) {
	inAnyBatches(t, fun{TTL: 5 * time.Second, OnEvent: func(k *key, e event.Of[string]) error {
		if e.Value == "a10" {
			return nil
		}
		return count(k, e)
	}}, "[a2=1 a9=1]", "a10", "a2", "a9")
}

func TestExpiryDoesNotOvertakeTimers(t *testing.T) {
	inAnyBatches(t, fun{Order: state.AnyOrder, TTL: 20 * time.Second,
		OnEvent: func(k *key, e event.Of[string]) error {
			k.Value.Log.Append(e.Value)
			k.SetTimer(e.Time + 1)
			return nil
		},
		OnTimer: func(k *key, _ state.Timer) error { k.Emit(fmt.Sprint(slices.Collect(k.Value.Log.All()))); return nil },
	}, "[[a1] [b50] [a100]]", "a1", "b50", "a100")
}

func TestEmptyAndNilDoNotDependOnBatches(t *testing.T) {
	type value struct {
		Plain map[string]int
		Log   state.List[int]
	}
	inAnyBatches(t, state.Func[string, value, bool]{OnEvent: func(k *state.Key[value, bool], e event.Of[string]) error {
		k.Emit(k.Value.Plain == nil)
		if k.Value.Plain = map[string]int{}; e.Value == "a2" {
			k.Value.Log.Append(1)
		}
		return nil
	}}, "[true true false]", "a1", "a2", "a3")
}

func TestLastEventMayBeNil(t *testing.T) {
	setup := statetest.Setup[[]byte, dedupe.Open[[]byte], []byte]{Func: dedupe.Last[[]byte](time.Minute)}
	statetest.Run(t, setup, func(d *statetest.Driver[[]byte, dedupe.Open[[]byte], []byte]) {
		d.Send(nil)
		d.Wait(time.Second)
		equal(t, d.End(), "[[]]")
	})
}

func TestCollectionsMoveBetweenFields(t *testing.T) {
	type value struct{ A, B state.Map[int] }
	inAnyBatches(t, state.Func[string, value, string]{OnEvent: func(k *state.Key[value, string], e event.Of[string]) error {
		switch v := &k.Value; e.Value {
		case "a1":
			for i := range 40 {
				v.A.Set(strings.Repeat("n", 20*i), i) // they fill several chunks
			}
		case "a2":
			v.A, v.B = v.B, v.A
			v.A.Set("", 1)
			v.B.Delete(strings.Repeat("n", 600))
		default:
			last, _ := v.B.Get(strings.Repeat("n", 780))
			k.Emit(fmt.Sprint(v.A.Len(), v.B.Len(), last))
		}
		return nil
	}}, "[1 39 39]", "a1", "a2", "a3")
}

// With 10 seconds of lateness, a14 can still begin the horizon after a23 has come, so a21 must be kept beside that.
func TestLastDropsOnlyWhatCannotWin(t *testing.T) {
	inAnyBatches(t, dedupe.Last[string](8*time.Second), "[a21 a31]", "a20", "a21", "a23", "a14", "a30", "a31")
}
