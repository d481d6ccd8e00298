package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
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

// someLetters has n for a bad amount, and one for each of two other causes.
func someLetters(n int) []Letter {
	letters := []Letter{
		{ID: "x", Component: "clicks/parse", Origin: markup, Cause: `field "page" is missing ` + markup},
		{ID: "y", Component: "sums", Cause: "it is late: its time, 2026-01-31T09:00:00Z, is 5m0s older", Obstacle: "rebuild"},
	}
	for i := range n {
		letters = append(letters, Letter{
			ID: fmt.Sprint("id", i), Component: "clicks/parse", Origin: fmt.Sprint("in.csv:", i),
			Cause: fmt.Sprintf(`in.csv:%d: field "amount": "alice, %c smith" is not a number`, i, 'a'+i%26),
		})
	}
	return letters
}

func lettersIn(all []Letter) Letters {
	return Letters{
		Place: "table dead_letters",
		Read: func(_ context.Context, visit func(Letter)) error {
			for _, l := range all {
				visit(l)
			}
			return nil
		},
		Command: func(action, component, cause string) string { return action + " " + component + " " + cause },
	}
}

func TestOpenLettersAreGroupedAndAllFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		topology := windowed()
		start(t, topology)
		time.Sleep(time.Second)
		h := New(topology, OpenLetters(lettersIn(someLetters(230))))
		open := decode[snapshot](t, h).OpenLetters
		var groups []string
		for _, g := range open.Groups {
			groups = append(groups, fmt.Sprintf("%d (%d) %s | %s", g.Count, g.Obstacles, g.Cause, g.Replay))
		}
		want(t, "groups", strings.Join(groups, "\n"), `230 (0) …: field "amount": … is not a number | replay clicks field "amount"
1 (0) field "page" is missing <img src=x id=planted onerror=…> | replay clicks field "page" is missing
1 (1) it is late: its time, …, is … older | replay sums `)
		want(t, "total", open.Total, 232)
		want(t, "the metric", strings.Contains(ask(h, "GET", "/metrics").Body.String(), `gale_open_dead_letters{component="clicks",topology="windowed"} 231`), true)

		found := map[string]bool{}
		for _, from := range []int{0, 100, 200, 300} {
			body := ask(h, "GET", fmt.Sprint("/letters.json?group=", open.Groups[0].ID, "&from=", from)).Body
			want(t, "a record is quoted", strings.Contains(body.String(), "smith"), false)
			var page letterPage
			if err := json.Unmarshal(body.Bytes(), &page); err != nil {
				t.Fatal(err)
			}
			for _, l := range page.Letters {
				found[l.ID] = true
			}
		}
		want(t, "letters found", len(found), 230)
		for _, query := range []string{"", "?group=x", "?group=0&from=-1", "?group=0&from=x"} {
			want(t, query, ask(h, "GET", "/letters.json"+query).Code, 400)
		}
	})
}

func TestCausesWithoutEndMakeFewGroups(t *testing.T) {
	g := newGrouping(gale.Stats{})
	for i := range 200 {
		g.add(Letter{Component: "b", Cause: "no such user " + strings.Repeat("x", i)})
	}
	open := g.summary(Letters{})
	want(t, "groups, letters and the rest", [3]int64{int64(len(open.Groups)), open.Total, open.Groups[0].Count}, [3]int64{51, 200, 150})
}

// A command must select every letter of its group, whatever the causes are.
func FuzzSelector(f *testing.F) {
	f.Add(`field "a": "x y z 1 2 3" is not a number`, `row 7: {"a":1} is late`)
	random, pieces := rand.New(rand.NewPCG(1, 2)), []string{"field ", `"`, `"a b c d e f"`, `{"`, "}", " ", "7", "x", "is late", ";", `\`, "\n", gap}
	cause := func() (text string) {
		for range random.IntN(12) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	for range 300 {
		f.Add(cause(), cause())
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		g := newGrouping(gale.Stats{})
		g.add(Letter{Cause: first})
		g.add(Letter{Cause: second})
		if text := g.selector(g.groups[0]); !strings.Contains(first, text) {
			t.Errorf("%q does not select %q", text, first)
		}
	})
}

func TestASlowStoreOfLettersDelaysNoAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int64
		h := New(idle(func(gale.Task) {}), OpenLetters(Letters{Read: func(context.Context, func(Letter)) error {
			reads.Add(1)
			time.Sleep(10 * time.Second)
			return errors.New("no answer")
		}}))
		began := time.Now()
		for range 3 {
			want(t, "letters during the count", decode[snapshot](t, h).OpenLetters, nil)
		}
		want(t, "the wait", time.Since(began), countWait)
		time.Sleep(time.Minute)
		want(t, "the error", decode[snapshot](t, h).OpenLetters.Error, "no answer")
		want(t, "the metric", strings.Contains(ask(h, "GET", "/metrics").Body.String(), "gale_open_dead_letters"), false)
		want(t, "reads", reads.Load(), 1)
	})
}
