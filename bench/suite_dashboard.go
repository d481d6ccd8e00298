package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/dashboard"
)

func init() {
	register(suite{
		name:  "dashboard",
		about: "word count; one open page asks for stats.json once a second, and here it is asked for ten times as often",
		prepare: func(_ context.Context, env *environment) ([]contender, error) {
			return []contender{
				viewedWordCount("unwatched", env.text, false),
				viewedWordCount("dashboard open", env.text, true),
			}, nil
		},
		targets: []target{{metric: wordRate, of: "dashboard open", to: "unwatched", atLeast: 0.97}},
	})
}

// viewedWordCount serves the dashboard either way. Unless it is open, nothing takes any stats.
func viewedWordCount(name string, text *text, open bool) contender {
	return contender{name, func(ctx context.Context, s *sample) error {
		t := gale.New("wordcount")
		spout := &work.Sequence[string]{N: int64(len(text.lines)), Value: func(i int64) string { return text.lines[i] }}
		var counters work.Collection[work.Counter]
		work.AddBasicCount(t, gale.AddSpout(t, "lines", work.Instance(spout)), func() work.Counter { return counters.Add(work.Counter{}) })
		server := httptest.NewServer(dashboard.New(t))
		defer server.Close()
		if err := fetchStats(server); err != nil { // connects, as loading the page would
			return err
		}
		count := func() error { return t.Run(ctx) }
		if open {
			count = func() error {
				done, polled := make(chan struct{}), make(chan error)
				go func() { polled <- pollStats(server, done) }()
				err := t.Run(ctx)
				close(done)
				return errors.Join(err, <-polled)
			}
		}
		return s.measure(wordRate, text.words, count,
			func() error { return errors.Join(spout.Verify(), text.verify(work.Total(counters.All...))) })
	}}
}

// pollStats asks at once, so that even the shortest run pays, and then until done.
func pollStats(server *httptest.Server, done <-chan struct{}) error {
	ticks := time.Tick(work.PollEvery)
	for {
		if err := fetchStats(server); err != nil {
			return err
		}
		select {
		case <-ticks:
		case <-done:
			return nil
		}
	}
}

func fetchStats(server *httptest.Server) error {
	response, err := server.Client().Get(server.URL + "/stats.json")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("stats.json: %s", response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
