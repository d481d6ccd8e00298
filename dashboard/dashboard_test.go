package dashboard

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/gale/gale"
)

// idle returns a topology whose one bolt calls prepare, and which runs until it is stopped.
func idle(prepare func(gale.Task)) *gale.Topology {
	t := gale.New("idle")
	gale.AddBolt(t, "bolt", gale.AddSpout(t, "spout", gale.FromChan(make(chan int))).Shuffle(), func(task gale.Task) (keeper, error) {
		prepare(task)
		return keeper{}, nil
	})
	return t
}

func TestMountsUnderAnyPrefix(t *testing.T) {
	h := New(troubled())
	for _, mount := range []struct{ pattern, strip, base string }{
		{"/", "", "/"},
		{"/ops/gale/", "", "/ops/gale/"},
		{"/ops/gale/", "/ops/gale", "/ops/gale/"},
		{"/ops/gale/", "/ops/gale/", "/ops/gale/"},
		{"/metrics/", "", "/metrics/"},
		{"/{team}/pause/", "", "/a%20b/pause/"},
	} {
		mux := http.NewServeMux()
		mux.Handle(mount.pattern, http.StripPrefix(mount.strip, h))
		page := ask(mux, "GET", mount.base)
		want(t, mount.base, page.Header().Get("Content-Type"), "text/html; charset=utf-8")
		links := regexp.MustCompile(`(?:href|src)="([^"]*)"`).FindAllStringSubmatch(page.Body.String(), -1)
		if len(links) == 0 {
			t.Fatal("the page has no links")
		}
		for _, link := range links {
			got := ask(mux, "GET", mount.base+link[1])
			if strings.ContainsAny(link[1], ":/") || got.Code != http.StatusOK || got.Header().Get("Content-Type") == "" {
				t.Errorf("%+v: link %q: status %d, headers %v", mount, link[1], got.Code, got.Header())
			}
		}
	}
}

func TestPrefixWithoutSlash(t *testing.T) {
	h := New(troubled())
	want(t, "stripped", ask(http.StripPrefix("/gale", h), "GET", "/gale").Header().Get("Location"), "./gale/")
	want(t, "a browser", ask(h, "GET", "/gale", "Accept", "text/html,*/*").Header().Get("Location"), "./gale/")
	want(t, "a mistyped probe", ask(h, "GET", "/health").Code, http.StatusNotFound)
}

func TestAssetsAreRevalidated(t *testing.T) {
	h := New(troubled())
	etag := ask(h, "GET", "/app.js").Header().Get("ETag")
	want(t, "the same file", ask(h, "GET", "/app.js", "If-None-Match", etag).Code, http.StatusNotModified)
	want(t, "another file", ask(h, "GET", "/dom.js", "If-None-Match", etag).Code, http.StatusOK)
}

func TestProbesAndMetricsFollowTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tasks := make(chan gale.Task)
		topology := idle(func(task gale.Task) { tasks <- task })
		h := New(topology)
		expect := func(state gale.RunState, health, ready int) {
			t.Helper()
			synctest.Wait()
			s := decode[snapshot](t, h)
			want(t, "state", s.State, state)
			want(t, "components", len(s.Components), 2)
			want(t, "healthz", ask(h, "GET", "/healthz").Code, health)
			want(t, "readyz", ask(h, "GET", "/readyz").Code, ready)
			scrape := ask(h, "GET", "/metrics").Body
			want(t, "gale_state", strings.Contains(scrape.String(), `gale_state{state="`+string(state)+`",topology="idle"} 1`), true)
			if problems, err := promlint.New(scrape).Lint(); err != nil || len(problems) > 0 {
				t.Errorf("promlint: %v, %v", problems, err)
			}
		}
		expect(gale.StateNew, 200, 503)
		stop := start(t, topology)
		expect(gale.StateStarting, 200, 503)
		task := <-tasks
		expect(gale.StateRunning, 200, 200)
		task.SetOutage(errors.New("connection refused"))
		expect(gale.StateRunning, 200, 503)
		task.SetOutage(nil)
		topology.Pause()
		expect(gale.StatePaused, 200, 200)
		stop()
		expect(gale.StateStopped, 503, 503)
	})
}

func TestWhoMayPause(t *testing.T) {
	allowed := []Option{AllowPause(), Hosts("Jobs.Example.com:443")}
	for _, c := range []struct {
		name, method, host string
		options            []Option
		headers            []string
		status             int
	}{
		{"off by default", "POST", "localhost", nil, nil, 403},
		{"curl", "POST", "127.0.0.1:8080", allowed, nil, 204},
		{"IPv6", "POST", "[::1]:8080", allowed, nil, 204},
		{"the page", "POST", "localhost:8080", allowed, []string{"Sec-Fetch-Site", "same-origin", "Origin", "http://localhost:8080"}, 204},
		{"a listed name", "POST", "jobs.example.com", allowed, []string{"Origin", "http://jobs.example.com"}, 204},
		{"a link", "GET", "localhost", allowed, nil, 405},
		{"a preflight", "OPTIONS", "localhost", allowed, nil, 405},
		{"another site", "POST", "localhost", allowed, []string{"Sec-Fetch-Site", "cross-site"}, 403},
		{"another port", "POST", "localhost:8080", allowed, []string{"Sec-Fetch-Site", "same-site"}, 403},
		{"another site, told by Origin alone", "POST", "localhost", allowed, []string{"Origin", "http://other.test"}, 403},
		{"a sandboxed frame", "POST", "localhost", allowed, []string{"Origin", "null"}, 403},
		{"a rebound name", "POST", "other.test", allowed, []string{"Sec-Fetch-Site", "same-origin", "Origin", "http://other.test"}, 403},
		{"a name that starts like localhost", "POST", "localhost.other.test", allowed, nil, 403},
		{"a name that ends like localhost", "POST", "notlocalhost", allowed, nil, 403},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				topology := idle(func(gale.Task) {})
				h := New(topology, c.options...)
				start(t, topology)
				synctest.Wait()
				want(t, "pause", ask(h, c.method, "http://"+c.host+"/pause", c.headers...).Code, c.status)
				want(t, "paused", topology.Stats().State == gale.StatePaused, c.status == 204)
				topology.Pause()
				want(t, "resume", ask(h, c.method, "http://"+c.host+"/resume", c.headers...).Code, c.status)
				want(t, "resumed", topology.Stats().State == gale.StateRunning, c.status == 204)
			})
		})
	}
}

func TestUnknownNamesCannotRead(t *testing.T) {
	for _, local := range []string{"127.0.0.1:80", "192.0.2.1:80"} { // only said to be the address: nothing is dialled
		get := func(url string, options ...Option) *httptest.ResponseRecorder {
			ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(local)))
			w := httptest.NewRecorder()
			New(troubled(), options...).ServeHTTP(w, httptest.NewRequestWithContext(ctx, "GET", url, nil))
			return w
		}
		for _, path := range []string{"/", "/stats.json", "/metrics"} {
			if got := get("http://other.test"+path, Hosts("jobs.example.com")); got.Code != 403 || !strings.Contains(got.Body.String(), "dashboard.Hosts") {
				t.Errorf("%s at %s under an unknown name: %d %s", path, local, got.Code, got.Body)
			}
			want(t, path+" under a listed name", get("http://jobs.example.com."+path, Hosts("jobs.example.com")).Code, 200)
			want(t, path+" with every name listed", get("http://other.test"+path, Hosts("*")).Code, 200)
			want(t, path+" under its address", get("http://"+local+path).Code, 200)
		}
		want(t, "letters under an unknown name", get("http://other.test/letters.json?group=0", OpenLetters(lettersIn(someLetters(1)))).Code, 403)
		want(t, "healthz under an unknown name", get("http://other.test/healthz").Code, 200)
	}
}
