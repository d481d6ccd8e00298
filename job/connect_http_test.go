package job_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/job"
)

// hook answers 200, unless a request's path has another status.
type hook struct {
	*httptest.Server
	mu       sync.Mutex
	statuses map[string]int
	taken    []string
}

func newHook(t *testing.T, statuses map[string]int) *hook {
	h := &hook{statuses: statuses}
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		h.mu.Lock()
		defer h.mu.Unlock()
		if status := h.statuses[r.URL.Path]; status != 0 {
			w.WriteHeader(status)
		} else {
			h.taken = append(h.taken, strings.Join([]string{r.Method, r.RequestURI, r.Header.Get("Token"), string(body)}, " "))
		}
	}))
	t.Cleanup(h.Close)
	return h
}

// mend returns the requests that it has taken, sorted, and takes all from now on.
func (h *hook) mend() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	taken := h.taken
	h.statuses, h.taken = nil, nil
	return strings.Join(slices.Sorted(slices.Values(taken)), "; ")
}

const (
	pagesInput = `{"page":"a/b","n":1}` + "\n" + `{"page":"gone","n":2}` + "\n" + `{"page":"down","n":3}` + "\n"
	pagesSpout = "spouts: {in: {file: {path: in.jsonl, format: json, fields: {page: text, n: int}}}}\nbolts:\n"
	pagesHook  = "  send: {input: in, parallelism: 2, http: {url: '${hook}/{page}', method: PUT, headers: {Token: '${token}'}, fields: [n], key: page, patience: 0s}}\n"
)

func TestHTTP(t *testing.T) {
	for _, head := range []string{exactlyOnce, atLeastOnce} {
		inFolder(t, "in.jsonl", pagesInput)
		h := newHook(t, map[string]int{"/gone": 410})
		options := []job.Option{job.Set("hook", h.URL), job.Set("token", "SECRET")}
		j := run(t, head+pagesSpout+pagesHook, options...)
		outcome, err := j.Replay(t.Context(), job.Selection{})
		equal(t, fmt.Sprint(outcome, err), "{1 1} <nil>")
		equal(t, h.mend(), `PUT /a%2Fb SECRET {"n":1}; PUT /down SECRET {"n":3}`)
		if head == exactlyOnce {
			equal(t, query(t, j, "SELECT component, value, cause FROM dead_letters"), `send {"page":"gone","n":2} webhook: the receiver answered 410 Gone`)
		}

		outcome, err = j.Replay(t.Context(), job.Selection{})
		equal(t, fmt.Sprint(outcome, err), "{1 0} <nil>")
		run(t, head+pagesSpout+pagesHook, options...)
		equal(t, h.mend(), `PUT /gone SECRET {"n":2}`)
	}
}

func TestAReceiverThatIsDownLeavesTheOtherResults(t *testing.T) {
	inFolder(t, "in.jsonl", pagesInput)
	h := newHook(t, map[string]int{"/down": 503})
	j, err := load(t, exactlyOnce+pagesSpout+pagesHook+"  save: {input: in, sql: pages}", job.Set("hook", h.URL), job.Set("token", ""))
	must(t, err)
	contains(t, j.Run(t.Context()), "not delivered to "+h.URL, "503")
	backlogs, err := j.Backlogs(t.Context())
	if must(t, err); len(backlogs) != 1 || backlogs[0].Bolt != "send" || backlogs[0].Records == 0 || backlogs[0].Oldest.IsZero() {
		t.Errorf("got %+v", backlogs)
	}
	equal(t, query(t, j, "SELECT count(*) FROM pages"), "3")
	h.mend()
	must(t, j.Run(t.Context()))
	contains(t, h.mend(), "/down")
	equal(t, query(t, j, "SELECT count(*) FROM gale_parcels"), "0")
}

func TestAnAtLeastOnceWindowIsPostedOnce(t *testing.T) {
	inFolder(t, "in.jsonl", `{"at":"2026-01-01T00:00:00Z"}`+"\n"+`{"at":"2026-01-01T00:05:00Z"}`+"\n")
	h := newHook(t, nil)
	for range 2 {
		run(t, atLeastOnce+`spouts: {in: {file: {path: in.jsonl, format: json, fields: {at: time}}, time: {field: at, lateness: 0s}}}
bolts:
  minutes: {input: in, window: {tumbling: 1m, count: n}}
  send: {input: minutes, http: {url: "`+h.URL+`", fields: [window_start, n]}}`)
	}
	equal(t, h.mend(), `POST /  {"window_start":"2026-01-01T00:00:00Z","n":1}`)
}

func TestHTTPMistakesShowNoSecret(t *testing.T) {
	for settings, want := range map[string]string{
		"'http://{page}.example/${token}'":                            "must not choose the host",
		"'http://example/{${token}}'":                                 "field 1 in braces",
		"'${token}'":                                                  "must begin with https://",
		"{url: 'http://example', headers: {Host: '${token}'}}":        "gale's to set",
		"{url: 'http://example', headers: 'Token: ${token}'}":         "headers",
		"{url: 'http://example/${token}', key: pages}":                `did you mean "page"?`,
		"{url: 'http://example/${token}', ca_file: ca.pem}":           "must begin with https://",
		"{url: 'http://example', headers: {Token: \"${token}\\na\"}}": "line break",
	} {
		_, err := load(t, exactlyOnce+pagesSpout+"  send: {input: in, http: "+settings+"}", job.Set("token", "SECRET"))
		if contains(t, err, want); strings.Contains(fmt.Sprint(err), "SECRET") {
			t.Error(err)
		}
	}
}

func TestKafkaSinkWithStateInADatabase(t *testing.T) {
	inFolder(t, "in.jsonl", pagesInput)
	c, _ := kafkatest.Fake(t)
	topic := c.Topic(1)
	for range 2 {
		run(t, exactlyOnce+"kafka: {brokers: "+c.Brokers[0]+"}\n"+pagesSpout+"  send: {input: in, kafka: {topic: "+topic+", key: page, value: n, backlog: 1}}")
	}
	var got string
	for _, r := range c.Records(topic) {
		got += fmt.Sprintf("%s=%s ", r.Key, r.Value)
	}
	equal(t, got, "a/b=1 gone=2 down=3 ")
}

func TestHTTPWithStateInATopic(t *testing.T) {
	inFolder(t, "in.jsonl", pagesInput)
	c, _ := kafkatest.Fake(t)
	h := newHook(t, nil)
	run(t, "name: test\nguarantee: exactly-once\nstate: {topic: state}\ndead_letters: {topic: "+c.Topic(1)+"}\nkafka: {brokers: "+c.Brokers[0]+"}\n"+pagesSpout+pagesHook,
		job.Set("hook", h.URL), job.Set("token", "t"))
	equal(t, h.mend(), `PUT /a%2Fb t {"n":1}; PUT /down t {"n":3}; PUT /gone t {"n":2}`)
}
