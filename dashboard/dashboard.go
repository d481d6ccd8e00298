// Package dashboard serves a web page that shows what a topology is doing and
// why it is stuck, with the same data for programs.
//
//	http.Handle("/gale/", dashboard.New(t))
//
// Under whatever path it is mounted, it answers:
//
//	GET  ./           the page, which loads nothing from elsewhere
//	GET  stats.json   what the page shows
//	GET  metrics      Prometheus metrics, as from package metrics
//	GET  healthz      200 until the run has stopped
//	GET  readyz       200 while it is running or paused, with no outage, and most records do not become dead letters
//	POST pause        only with AllowPause
//	POST resume       likewise
//
// With [OpenLetters] there is also letters.json, which lists them.
//
// It has no login, and errors, message ids and hot keys may quote your data. Listen on
// loopback, or wrap the handler in your own authentication.
package dashboard

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/health"
	"github.com/gale/gale/metrics"
)

// Option is a setting for [New].
type Option func(*handler)

// AllowPause lets whoever can open the page pause and resume the topology.
// Pages of other sites cannot.
func AllowPause() Option { return func(h *handler) { h.canPause = true } }

// Hosts gives the names, such as "jobs.example.com", under which the dashboard
// is reached. IP addresses and localhost need no listing.
//
// A hostile site can point its own name at your address. So a name that is not
// listed gets only healthz and readyz. "*" lists every name.
func Hosts(names ...string) Option {
	return func(h *handler) {
		for _, name := range names {
			h.hosts[hostName(name)] = true
		}
	}
}

type handler struct {
	topology *gale.Topology
	canPause bool
	hosts    map[string]bool
	metrics  http.Handler
	health   health.Watch
	open     *letterCensus // nil without OpenLetters
}

// New returns the dashboard of t. It works before, during and after a run, and
// under any path prefix, with or without [http.StripPrefix]. It does
// no work but what requests call for.
func New(t *gale.Topology, options ...Option) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(metrics.NewCollector(t))
	h := &handler{topology: t, hosts: map[string]bool{}, metrics: promhttp.HandlerFor(registry, promhttp.HandlerOpts{})}
	for _, set := range options {
		set(h)
	}
	registry.MustRegister(newLetterMetric(h))
	return h
}

// ServeHTTP routes by the last element of the path alone, so the prefix never matters.
func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setHeaders(w.Header())
	name := lastElement(r.URL.Path)
	switch {
	case name == "pause" || name == "resume":
		h.serveControl(w, r, name == "pause")
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		refuseMethod(w, "GET, HEAD")
	case name == "healthz":
		serveProbe(w, h.topology.Stats(), unhealthy)
	case name == "readyz":
		serveProbe(w, h.topology.Stats(), h.unready)
	case !h.knowsHost(r):
		refuseHost(w, r)
	case name == "metrics":
		h.metrics.ServeHTTP(w, r)
	case name == "stats.json":
		h.serveStats(w, r)
	case name == "letters.json":
		h.serveLetters(w, r)
	case assets()[name] != nil:
		assets()[name].serve(w, r)
	default:
		servePage(w, r, name)
	}
}

func lastElement(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

// servePage makes sure that the page's address ends in a slash, as its relative links need.
func servePage(w http.ResponseWriter, r *http.Request, name string) {
	asked := r.URL
	if whole, err := url.ParseRequestURI(r.RequestURI); err == nil {
		asked = whole // from before StripPrefix
	}
	last := lastElement(asked.EscapedPath())
	switch {
	case last == "":
		assets()["index.html"].serve(w, r)
	// A name that is not ours may be the prefix. Only a browser is sent on, so
	// that a probe with a mistyped path fails.
	case name == "" || strings.Contains(r.Header.Get("Accept"), "text/html"):
		w.Header().Set("Location", "./"+last+"/")
		w.WriteHeader(http.StatusTemporaryRedirect)
	default:
		http.Error(w, "dashboard: no such route; there are ./, stats.json, metrics, healthz and readyz", http.StatusNotFound)
	}
}

// pollWait paces the page from here, since a browser holds back the timers of a hidden tab.
// So an open page always has a request waiting, which a server that shuts down answers with the last figures.
const pollWait = time.Second

func (h *handler) serveStats(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has("wait") {
		select {
		case <-time.After(pollWait):
		case <-r.Context().Done():
			return
		}
	}
	s := h.takeSnapshot()
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(s) // only the write can fail, when the client has left
}

func (h *handler) serveControl(w http.ResponseWriter, r *http.Request, pause bool) {
	switch {
	case r.Method != http.MethodPost:
		refuseMethod(w, "POST")
	case !h.canPause:
		http.Error(w, "dashboard: pause and resume are off; see dashboard.AllowPause, or --ui-allow-pause of gale run", http.StatusForbidden)
	case !h.knowsHost(r):
		refuseHost(w, r)
	case sameOrigin.Check(r) != nil:
		http.Error(w, "dashboard: a page of another site cannot pause or resume", http.StatusForbidden)
	case pause:
		h.topology.Pause()
		w.WriteHeader(http.StatusNoContent)
	default:
		h.topology.Resume()
		w.WriteHeader(http.StatusNoContent)
	}
}

func refuseMethod(w http.ResponseWriter, allowed string) {
	w.Header().Set("Allow", allowed)
	http.Error(w, "dashboard: this route takes "+allowed, http.StatusMethodNotAllowed)
}

// serveProbe answers with the state, or with what check finds wrong. Neither
// holds any of the user's text, since probes answer under any host name.
func serveProbe(w http.ResponseWriter, s gale.Stats, check func(gale.Stats) string) {
	if reason := check(s); reason != "" {
		http.Error(w, reason, http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintln(w, s.State)
}

func unhealthy(s gale.Stats) string {
	if s.State == gale.StateStopped {
		return string(s.State)
	}
	return ""
}

// unready counts a paused topology as ready, or a load balancer would take away the way to resume it.
func (h *handler) unready(s gale.Stats) string {
	if s.State != gale.StateRunning && s.State != gale.StatePaused {
		return string(s.State)
	}
	for _, c := range s.Components {
		if c.Outage != "" {
			return "outage"
		}
	}
	if len(h.health.Failing(s)) > 0 {
		return "dead letters"
	}
	return ""
}
