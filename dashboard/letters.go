package dashboard

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/overview"
)

// Letters says where a topology's open dead letters are, and how to read them.
type Letters struct {
	Place string // for people, such as "table dead_letters in sales.db"
	// Read shows visit each open letter, the oldest first. It is called while the topology runs.
	Read func(ctx context.Context, visit func(Letter)) error
	// Command, if set, returns a shell command that does "list" or "replay" to the
	// letters that a component refused, of which the cause has some text or is "" for all.
	Command func(action, component, cause string) string
}

// Letter is an open dead letter, without its record.
type Letter struct {
	ID        string
	Time      time.Time
	Component string // that refused it
	Origin    string
	Cause     string
	Obstacle  string // why it cannot be replayed, if it cannot
}

// OpenLetters shows the dead letters that are open, those of earlier runs too. Without it
// the page has the last ten of this run. They are read only when there are requests.
func OpenLetters(letters Letters) Option {
	return func(h *handler) { h.open = &letterCensus{Letters: letters, turn: make(chan struct{}, 1)} }
}

const (
	recountEvery = 30 * time.Second // since another process may drop letters
	restFactor   = 20               // times as long as a count took, before the next
	countWait    = 500 * time.Millisecond
	countTimeout = 5 * time.Minute
	pageSize     = 100
)

// letterCensus keeps the last count of the open letters, so that a store which is large or slow delays no answer for long.
type letterCensus struct {
	Letters
	turn chan struct{} // held by a request for a page

	mu       sync.Mutex
	last     *openLetters
	basis    countBasis
	ended    time.Time
	took     time.Duration
	counting chan struct{} // nil unless a count goes on; closed at its end
}

// countBasis is what calls for a new count when it changes.
type countBasis struct {
	started time.Time
	letters int64
	stopped bool
}

// current returns the last count, after starting another if that is due.
func (c *letterCensus) current(stats gale.Stats) *openLetters {
	if c == nil {
		return nil
	}
	basis := countBasis{started: stats.Started, stopped: stats.State == gale.StateStopped}
	for _, component := range stats.Components {
		basis.letters += component.DeadLetters
	}
	c.mu.Lock()
	rest := time.Since(c.ended)
	var done chan struct{}
	stale := c.last == nil || c.last.Error != "" || basis != c.basis || rest >= recountEvery
	if c.counting == nil && (basis.stopped != c.basis.stopped || stale && rest >= restFactor*c.took) {
		done = make(chan struct{})
		c.counting, c.basis = done, basis
		go c.count(stats)
	}
	c.mu.Unlock()
	if done != nil {
		select {
		case <-done:
		case <-time.After(countWait):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}

func (c *letterCensus) count(stats gale.Stats) {
	ctx, cancel := context.WithTimeout(context.Background(), countTimeout)
	defer cancel()
	start, groups := time.Now(), newGrouping(stats)
	err := c.Read(ctx, func(l Letter) { groups.add(l) })
	counted := groups.summary(c.Letters)
	if counted.Time = start.UTC(); err != nil {
		counted.Error = groups.quoting.shorten(err.Error())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.counting)
	c.last, c.ended, c.took, c.counting = counted, time.Now(), min(time.Since(start), countTimeout/restFactor), nil
}

func (h *handler) serveLetters(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	group, groupErr := strconv.Atoi(query.Get("group"))
	from, fromErr := strconv.ParseInt(query.Get("from"), 10, 64)
	switch {
	case h.open == nil:
		http.Error(w, "dashboard: it does not know where the dead letters are; see dashboard.OpenLetters", http.StatusNotFound)
		return
	case groupErr != nil || fromErr != nil && query.Has("from") || from < 0:
		http.Error(w, "dashboard: ask for letters.json?group=ID&from=N, with the id of a group in stats.json and the number of letters to skip", http.StatusBadRequest)
		return
	}
	select {
	case h.open.turn <- struct{}{}:
		defer func() { <-h.open.turn }()
	case <-r.Context().Done():
		return
	}
	stats, _ := statsOf(h.topology)
	var page letterPage
	groups := newGrouping(stats)
	err := h.open.Read(r.Context(), func(l Letter) {
		if groups.add(l) != group {
			return
		}
		if page.Count++; page.Count > from && len(page.Letters) < pageSize {
			page.Letters = append(page.Letters, openLetter{l.ID, groups.show(l)})
		}
	})
	if err != nil {
		http.Error(w, "dashboard: the dead letters cannot be read: "+groups.quoting.shorten(err.Error()), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(page) // only the write can fail, when the client has left
}

// letterMetric gives the open letters of each component. It has no samples while they cannot be read.
type letterMetric struct {
	*handler
	desc *prometheus.Desc
}

func newLetterMetric(h *handler) letterMetric {
	return letterMetric{h, prometheus.NewDesc("gale_open_dead_letters", "Dead letters that a component has refused and that are open, from earlier runs too.",
		[]string{"component"}, prometheus.Labels{"topology": overview.Label(h.topology.Name())})}
}

func (m letterMetric) Describe(out chan<- *prometheus.Desc) { out <- m.desc }

func (m letterMetric) Collect(out chan<- prometheus.Metric) {
	stats, _ := statsOf(m.topology)
	open := m.open.current(stats)
	if open == nil || open.Error != "" {
		return
	}
	counts := map[string]int64{}
	for _, owner := range overview.OwnersOf(stats) {
		counts[overview.Label(owner)] = 0
	}
	for _, g := range open.Groups {
		counts[overview.Label(g.Component)] += g.Count
	}
	for component, n := range counts {
		out <- prometheus.MustNewConstMetric(m.desc, prometheus.GaugeValue, float64(n), component)
	}
}
