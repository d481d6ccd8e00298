package webhook_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/connect/webhook"
	"github.com/gale/gale/internal/test/transcript"
	"github.com/gale/gale/outbox"
	"github.com/gale/gale/txn"
)

// display also writes down dead letters.
type display struct{ transcript.Text }

func (s *display) Execute(_ context.Context, l gale.DeadLetter, _ *gale.Emitter[gale.None]) error {
	_, err := fmt.Fprintf(s, "letter %s: %s: %v after %d\n", l.Origin, l.Value, l.Cause, l.Attempts)
	return err
}

func (*display) FinishBatch(context.Context, *gale.Emitter[gale.None]) error { return nil }

// send returns all that the run shows: its log, letters, stats and error.
func send(t *testing.T, store txn.Store, to webhook.Endpoint, pages []string, options ...outbox.Option) (string, error) {
	shown := new(display)
	top := gale.New("t", gale.Logger(slog.New(slog.NewTextHandler(shown, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	sent := txn.AddCommitter(top, "send", txn.AddSpout(top, "pages", store, txn.FromSlice(pages)).Global(), webhook.Committer(to, func(page string) (webhook.Request, error) {
		return webhook.Request{Body: fmt.Appendf(nil, "%q", page), Fields: map[string]string{"page": page}}, nil
	}, options...))
	txn.AddCommitter(top, "letters", txn.DeadLetters.Of(sent).Global(), txn.PerAttempt(func(txn.Attempt) *display { return shown }))
	err := top.Run(t.Context())
	return fmt.Sprintf("%s%+v\n%v", shown, top.Stats(), err), err
}

func contains(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is not in:\n%s", part, got)
		}
	}
}

func openDB(t *testing.T) (*sqldb.DB, string) {
	path := filepath.Join(t.TempDir(), "state.db")
	db, err := sqlite.Open(t.Context(), path, sqlite.NoSync())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db, path
}

func TestSecretsAreSentAndNeverShown(t *testing.T) {
	requests := new(transcript.Text)
	// Each answer repeats the request, wherever it can.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		whole, _ := httputil.DumpRequest(r, true)
		_, _ = requests.Write(whole)
		echo := r.RequestURI + r.Header.Get("Token")
		raw := map[string]string{
			"garbage": echo + "\r\n\r\n", "header": "HTTP/1.1 200 OK\r\n" + echo + "\r\n\r\n", "hangs-up": "",
			"refused":  "HTTP/1.1 422 " + echo + "\r\n\r\n" + string(whole),
			"busy":     "HTTP/1.1 503 " + echo + "\r\nRetry-After: " + echo + "\r\n\r\n" + string(whole),
			"redirect": "HTTP/1.1 307 \r\nLocation: /elsewhere?" + echo + "\r\n\r\n",
		}
		switch page := filepath.Base(r.URL.Path); page {
		case "fine":
		case "slow":
			<-r.Context().Done()
		default:
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, raw[page])
			conn.Close()
		}
	}))
	defer server.Close()
	to := webhook.Endpoint{URL: strings.Replace(server.URL, "//", "//me:SECRET1@", 1) + "/SECRET2/{page}?t=SECRET3", Header: http.Header{"token": {"SECRET4\n"}}}
	db, path := openDB(t)
	shown, err := send(t, db, to, []string{"fine", "garbage", "header", "hangs-up", "refused", "busy", "redirect", "slow", ".."}, outbox.Timeout(300*time.Millisecond), outbox.Patience(400*time.Millisecond))
	if left, ok := errors.AsType[*outbox.LeftError](err); !ok || left.Effects < 6 || left.Destination != server.URL {
		t.Errorf("got %v", err)
	}
	contains(t, shown, `"refused": webhook: the receiver answered 422 Unprocessable Entity`, "cannot be a part of a URL's path")
	contains(t, requests.String(), "POST /SECRET2/fine?t=SECRET3 ", "Token: SECRET4\r", "Authorization: Basic bWU6U0VDUkVUMQ==", "Content-Type: application/json", `"fine"`)

	server.Close()
	more, _ := send(t, db, to, nil, outbox.Patience(0))
	contains(t, more, "refused")
	db.Close()
	stored, _ := os.ReadFile(path)
	if all := shown + more + string(stored); strings.Contains(all, "SECRET") || strings.Contains(all, "bWU6") || strings.Contains(requests.String(), "/elsewhere") {
		t.Errorf("a secret is shown or stored, or a redirect was followed:\n%s\n%s", shown, more)
	}
}

func TestRetryAfter(t *testing.T) {
	times := make(chan time.Time, 2)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if times <- time.Now(); len(times) == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer server.Close()
	if _, err := send(t, txn.NewMemoryStore(), webhook.Endpoint{URL: server.URL, TLS: server.Client().Transport.(*http.Transport).TLSClientConfig}, []string{"a"}); err != nil {
		t.Fatal(err)
	}
	if first, second := <-times, <-times; second.Sub(first) < time.Second {
		t.Errorf("the second try came after %v", second.Sub(first))
	}
}

func TestStoredVersion1(t *testing.T) {
	requests := new(transcript.Text)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(requests, "%s %s %s\n", r.RequestURI, r.Header.Get("Idempotency-Key"), body)
	}))
	defer server.Close()
	script, err := os.ReadFile("testdata/outbox-v1.sql")
	if err != nil {
		t.Fatal(err)
	}
	run := func(script string) string {
		db, _ := openDB(t)
		if _, err := db.SQL().Exec(script); err != nil {
			t.Fatal(err)
		}
		shown, _ := send(t, db, webhook.Endpoint{URL: server.URL + "/{page}"}, nil)
		return shown
	}
	const id = "0102030405060708090a0b0c"
	contains(t, run(string(script)), "letter effect "+id+"-1: two: it was refused after 3\n", "\n<nil>")
	contains(t, run(strings.Replace(string(script), "'ID', 1,", "'ID', 2,", 1)), "gale_outboxes has format version 2")
	contains(t, run(strings.Replace(string(script), "X'01", "X'02", 1)), "stored effects have format version 2")
	contains(t, run(strings.Replace(string(script), "'ID', 7, 2, 17", "'ID', 7, 3, 17", 1)), "stored effects are damaged")
	if got, want := requests.String(), "/%2Fa "+id+`-0 {"n":1}`+"\n/c "+id+`-2 {"n":3}`+"\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
