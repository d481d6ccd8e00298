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
		spout := &sequenceSpout[string]{n: int64(len(text.lines)), value: func(i int64) string { return text.lines[i] }}
		var counters collection[counter]
		addBasicCount(t, gale.AddSpout(t, "lines", instance(spout)), func() counter { return counters.add(counter{}) })
		server := httptest.NewServer(dashboard.New(t))
		defer server.Close()
		if err := fetchStats(server); err != nil { // connects, as loading the page would
			return err
		}
		work := func() error { return t.Run(ctx) }
		if open {
			work = func() error {
				done, polled := make(chan struct{}), make(chan error)
				go func() { polled <- pollStats(server, done) }()
				err := t.Run(ctx)
				close(done)
				return errors.Join(err, <-polled)
			}
		}
		return s.measure(wordRate, text.words, work,
			func() error { return errors.Join(spout.verify(), text.verify(total(counters.all...))) })
	}}
}

// pollStats asks at once, so that even the shortest run pays, and then until done.
func pollStats(server *httptest.Server, done <-chan struct{}) error {
	ticks := time.Tick(pollEvery)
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
