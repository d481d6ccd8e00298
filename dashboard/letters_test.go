package dashboard

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

// tickingSpout emits ten messages a second.
type tickingSpout struct {
	numberSpout
	due time.Time
}

func (s *tickingSpout) Next(ctx context.Context, out *gale.SpoutOutput[int, string]) error {
	if time.Now().Before(s.due) {
		return nil
	}
	s.due = time.Now().Add(100 * time.Millisecond)
	return s.numberSpout.Next(ctx, out)
}

func TestMostlyDeadLettersAreNotHealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var refusing atomic.Bool
		topology := gale.New("logs", gale.Logger(slog.New(slog.DiscardHandler)), gale.DeadLetters(func(context.Context, gale.DeadLetter) error { return nil }))
		lines := gale.AddSpout(topology, "lines", func(gale.Task) (*tickingSpout, error) { return new(tickingSpout), nil })
		gale.AddBasicBolt(topology, "parse", lines.Shuffle(), gale.Func(func(context.Context, int, *gale.Emitter[gale.None]) error {
			if refusing.Load() {
				return gale.Permanent(errors.New("another format"))
			}
			return nil
		}))
		h := New(topology)
		start(t, topology)
		for _, span := range []struct {
			length   time.Duration
			refusing bool
			ready    int
		}{{time.Minute, false, 200}, {15 * time.Second, true, 503}, {15 * time.Second, false, 200}} {
			refusing.Store(span.refusing)
			time.Sleep(span.length)
			want(t, "readyz", ask(h, "GET", "/readyz").Code, span.ready)
			found := slices.ContainsFunc(decode[snapshot](t, h).Findings, func(f finding) bool { return f.Code == "dead_letters" && f.Component == "lines" })
			want(t, "the finding", found, span.refusing)
		}
	})
}
