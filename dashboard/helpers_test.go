package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

// markup stands wherever a user's text can. As HTML it would add an element and run.
const markup = `<img src=x id=planted onerror="document.title='ran'">`

// troubled returns a topology that never ends. Its message "lost" stays with
// the bolt "keep", the bolt "slow" has one hot key and is always at work, one
// message is a dead letter, and batch 2 never finishes its second commit.
func troubled() *gale.Topology {
	t := gale.New("shop "+markup, gale.MessageTimeout(0), gale.DrainTimeout(time.Millisecond), gale.Logger(slog.New(slog.DiscardHandler)))
	numbers := gale.AddSpout(t, "numbers", func(task gale.Task) (*numberSpout, error) {
		task.SetGauge(gale.GaugeLag, 1234)
		task.SetGauge(markup, math.NaN())
		task.SetGauge("infinite", math.Inf(1))
		return &numberSpout{}, nil
	}, gale.MaxPending(50), gale.DeadLetters(func(context.Context, gale.DeadLetter) error { return nil }))
	hotKey := func(int) gale.Key { return gale.IntKey(7) }
	gale.AddBasicBolt(t, "slow", numbers.ByKey(hotKey), gale.Func(func(_ context.Context, n int, _ *gale.Emitter[gale.None]) error {
		time.Sleep(2 * time.Millisecond)
		if n == 2 {
			return gale.Permanent(errors.New("bad " + markup))
		}
		return nil
	}), gale.Parallelism(2))
	gale.AddBolt(t, "keep", numbers.Shuffle(), func(gale.Task) (keeper, error) { return keeper{}, nil })

	records := txn.AddSpout(t, batchSpout, txn.NewMemoryStore(), txn.FromSlice([]int{1, 2, 3, 4}), txn.BatchSize(2))
	txn.AddCommitter(t, "constructor", records.Global(), txn.PerAttempt(func(a txn.Attempt) committer { return committer{a} }))
	return t
}

// windowed has an endless source whose third record is 10 minutes late, and a bolt that reports state and an outbox.
func windowed() *gale.Topology {
	t := gale.New("windowed", gale.Logger(slog.New(slog.DiscardHandler)))
	source := txn.Partitioned(func(gale.Task) (minutes, error) { return minutes{"east": {20, 30, 20}, "west": {50}}, nil })
	at := func(minute int) time.Time { return time.Date(1999, 1, 1, 9, minute, 0, 0, time.UTC) }
	clicks := txn.AddSpout(t, "clicks", txn.NewMemoryStore(), txn.Timed(source, at, time.Minute))
	parsed := gale.AddBasicBolt(t, "clicks/parse", clicks.Shuffle(), gale.Func(pass[event.Of[int]]))
	gale.AddBasicBolt(t, "clicks/dead-letters", txn.DeadLetters.Of(clicks).Global(), gale.Func(pass[gale.DeadLetter]))
	gale.AddBasicBolt(t, "sums", parsed.Shuffle(), func(task gale.Task) (gale.BasicBolt[event.Of[int], event.Of[int]], error) {
		task.Report("state", gale.StateStats{Keys: 1200, Bytes: 34_000, Windows: 56, Timers: 7, CacheHits: 9, CacheMisses: 1, Hottest: []gale.HotKey{{Key: markup, Records: 89}}})
		task.Report("outbox", gale.OutboxStats{Name: "hook " + markup, Backlog: 321, Failing: true, LastError: "status 503 " + markup, LastErrorAt: time.Now()})
		return gale.Func(pass[event.Of[int]])(task)
	})
	return t
}

func pass[T any](_ context.Context, v T, out *gale.Emitter[T]) error {
	out.Emit(v)
	return nil
}

type minutes map[string][]int

func (m minutes) Partitions(context.Context) ([]string, error) {
	return slices.Collect(maps.Keys(m)), nil
}

func (m minutes) Read(_ context.Context, name string, from, limit int) (txn.Part[int, int], error) {
	end := min(from+limit, len(m[name]))
	return txn.Part[int, int]{Records: m[name][from:end], End: end}, nil
}

func (m minutes) Reread(ctx context.Context, name string, from, to int) (txn.Part[int, int], error) {
	return m.Read(ctx, name, from, to-from)
}

const batchSpout = "records " + markup

type numberSpout struct{ n int }

func (s *numberSpout) Next(_ context.Context, out *gale.SpoutOutput[int, string]) error {
	s.n++
	id := markup
	if s.n == 1 {
		id = "lost " + markup
	}
	out.Emit(s.n, id)
	return nil
}

func (*numberSpout) Ack(string)         {}
func (*numberSpout) Fail(string, error) {}

type keeper struct{}

func (keeper) Execute(_ context.Context, in gale.Tuple[int], out *gale.Output[gale.None]) error {
	if in.Value != 1 {
		out.Ack(in.Anchor)
	}
	return nil
}

type committer struct{ attempt txn.Attempt }

func (committer) Execute(context.Context, int, *gale.Emitter[gale.None]) error { return nil }

func (c committer) FinishBatch(ctx context.Context, _ *gale.Emitter[gale.None]) error {
	switch {
	case c.attempt.TxID == 1:
		return nil
	case c.attempt.ID == 1_000_001:
		return errors.New("deadlock " + markup)
	}
	<-ctx.Done()
	return ctx.Err()
}

// start runs the topology until stop is called or the test ends.
func start(t *testing.T, topology *gale.Topology) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = topology.Run(ctx) // it is stopped with work open
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

// ask calls the handler. Headers are pairs of name and value.
func ask(h http.Handler, method, url string, headers ...string) *httptest.ResponseRecorder {
	if strings.HasPrefix(url, "/") {
		url = "http://localhost" + url
	}
	r, w := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	h.ServeHTTP(w, r)
	return w
}

func decode[T any](t *testing.T, h http.Handler) (v T) {
	t.Helper()
	if err := json.Unmarshal(ask(h, "GET", "/stats.json").Body.Bytes(), &v); err != nil {
		t.Fatal(err)
	}
	return v
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %#v, want %#v", what, got, wanted)
	}
}
