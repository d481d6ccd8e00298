package txnrun

import (
	"context"
	"errors"
	"testing"

	"github.com/gale/gale"
)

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
		task: gale.Task{Component: "out"}, bolts: map[*attempt]Bolt[int, int]{},
		prepared: Prepared[int, int]{NewBolt: func(Info, Role) Bolt[int, int] { return finishCounter{&finished} }},
	}
	a, cause := &attempt{content: new(content)}, errors.New("given up")
	a.ctx, a.cancel = context.WithCancelCause(t.Context())
	if err := h.Execute(context.WithValue(a.ctx, signalKey{}, &signal{attempt: a}), 1, nil); err != nil {
		t.Fatal(err)
	}
	a.cancel(cause)
	err := h.Execute(context.WithValue(a.ctx, signalKey{}, &signal{attempt: a, to: map[string]bool{"out": true}}), 0, nil)
	if !errors.Is(err, cause) || finished != 0 || len(h.bolts) != 0 {
		t.Errorf("error %v, %d finished, %d instances left", err, finished, len(h.bolts))
	}
}
