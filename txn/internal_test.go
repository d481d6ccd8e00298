package txn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/gale/gale"
)

func FuzzDecodeContent(f *testing.F) {
	stored, err := os.ReadFile("testdata/metadata-v1.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(stored)
	f.Add([]byte(`{"version":1,"parts":[null]}`))
	f.Fuzz(func(t *testing.T, metadata []byte) {
		c, err := decodeContent(OpenBatch{1, metadata})
		if err != nil {
			return
		}
		encoded, err := json.Marshal(c)
		if err != nil {
			t.Fatal(err)
		}
		again, err := decodeContent(OpenBatch{1, encoded})
		if err != nil || !slices.EqualFunc(c.Parts, again.Parts, func(a, b *part) bool { return a.Partition == b.Partition && a.Records == b.Records }) {
			t.Fatalf("%s came back as %s: %v", metadata, encoded, err)
		}
	})
}

func FuzzDecodePosition(f *testing.F) {
	f.Add([]byte(`{"version":1,"from":1,"to":3}`))
	f.Add([]byte(`{"version":1,"from":-1}`))
	f.Fuzz(func(t *testing.T, stored []byte) {
		r, err := decodePosition[sliceRange](stored)
		if err != nil {
			return
		}
		if len(stored) > 0 && (!json.Valid(stored) || bytes.TrimSpace(stored)[0] != '{') {
			t.Fatalf("%q was taken for %v", stored, r)
		}
		next, n, err := sliceSource[int]{records: make([]int, 5)}.Plan(t.Context(), r, 2)
		if err == nil && (next.From < 0 || next.To > 5 || next.To-next.From != n) {
			t.Fatalf("%d records at %v follow %q", n, next, stored)
		}
	})
}

type finishCounter struct{ finished *int }

func (finishCounter) Execute(context.Context, int, *gale.Emitter[int]) error { return nil }

func (c finishCounter) FinishBatch(context.Context, *gale.Emitter[int]) error {
	*c.finished++
	return nil
}

// The engine skips the calls of an attempt that is given up, but that can happen just after it has looked.
func TestAttemptGivenUpAsItsSignalArrivesIsNotFinished(t *testing.T) {
	var finished int
	h := &host[int, int]{
		task: gale.Task{Component: "out"}, bolts: map[*attempt]BatchBolt[int, int]{},
		newBolt: func(Attempt) BatchBolt[int, int] { return finishCounter{&finished} },
	}
	a, cause := new(attempt), errors.New("given up")
	a.ctx, a.cancel = context.WithCancelCause(t.Context())
	if err := h.Execute(context.WithValue(a.ctx, waveKey{}, &wave{attempt: a}), 1, nil); err != nil {
		t.Fatal(err)
	}
	a.cancel(cause)
	err := h.Execute(context.WithValue(a.ctx, waveKey{}, &wave{attempt: a, to: map[string]bool{"out": true}}), 0, nil)
	if !errors.Is(err, cause) || finished != 0 || len(h.bolts) != 0 {
		t.Errorf("error %v, %d finished, %d instances left", err, finished, len(h.bolts))
	}
}
