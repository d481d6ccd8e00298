// Package health tells from a run's stats whether most of its records become dead letters.
package health

import (
	"strings"
	"sync"
	"time"

	"github.com/gale/gale"
)

// Share is how many of a spout's finished records became dead letters.
type Share struct {
	Spout            string
	Letters, Records int64
	Cause            string // of the last letter
}

// Most reports whether it is more than half, and more than a few: a run may
// well find nothing new but a bad row or two.
func (s Share) Most() bool {
	return s.Letters >= 10 && 2*s.Letters > s.Records || s.Letters >= 3 && s.Letters >= s.Records
}

func (s Share) since(start Share) Share {
	s.Letters, s.Records = s.Letters-start.Letters, s.Records-start.Records
	return s
}

// Shares returns that of each spout, from the start of the run.
func Shares(stats gale.Stats) (shares []Share) {
	for _, c := range stats.Components {
		s := Share{Spout: c.Name, Letters: c.DeadLetters, Records: c.Acked + c.DeadLetters}
		if c.Kind == gale.KindCoordinator {
			s.Spout = strings.TrimSuffix(c.Name, "/coordinator")
			var records int64
			for _, lane := range c.Lanes {
				records += lane.Records
			}
			records = max(records, stats.Component(s.Spout).Emitted) // a lane that has moved to another worker is not listed
			s.Records = int64(float64(records) * fanOut(stats, s.Spout))
		} else if c.Kind != gale.KindSpout {
			continue
		}
		if n := len(c.RecentDeadLetters); n > 0 {
			s.Cause = c.RecentDeadLetters[n-1].Cause
		}
		shares = append(shares, s)
	}
	return shares
}

// fanOut is the most tuples that a component makes for each of a batch spout's records.
// Each piece of a record can become a letter, so the pieces are counted in its place.
func fanOut(stats gale.Stats, spout string) float64 {
	read, most := stats.Component(spout).Emitted, int64(0)
	below := map[string]bool{spout: true}
	for _, c := range stats.Components { // upstream first
		for _, e := range stats.Edges {
			if e.To == c.Name && below[e.From] {
				below[c.Name], most = true, max(most, c.Emitted)
			}
		}
	}
	return max(float64(most)/float64(max(read, 1)), 1)
}

// A span of the input that is judged has at least this many records. A new one starts after this time.
const (
	spanRecords = 20
	spanTime    = 10 * time.Second
)

// Watch judges by the latest input, so that it sees a format change after weeks of
// good records, and sees it end. Its zero value is ready, and it is safe for concurrent use.
type Watch struct {
	mu      sync.Mutex
	started time.Time
	spouts  map[string]spans
}

// spans has the shares at the start of the last span that is complete, and of the one after it.
type spans struct {
	older, newer Share
	since        time.Duration
}

// Failing returns the latest share of each spout where that is most.
func (w *Watch) Failing(stats gale.Stats) (failing []Share) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.spouts == nil || !stats.Started.Equal(w.started) {
		w.spouts, w.started = map[string]spans{}, stats.Started
	}
	for _, now := range Shares(stats) {
		s := w.spouts[now.Spout]
		lately := now.since(s.newer)
		switch {
		case lately.Records < spanRecords:
			lately = now.since(s.older)
		case stats.Elapsed-s.since >= spanTime:
			w.spouts[now.Spout] = spans{s.newer, now, stats.Elapsed}
		}
		if lately.Records >= spanRecords && lately.Most() {
			failing = append(failing, lately)
		}
	}
	return failing
}
