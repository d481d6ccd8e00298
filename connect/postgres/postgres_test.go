package postgres_test

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/internal/test/testservice"
)

// helpers are programs that the test binary can run as, by the name of an environment variable.
var helpers = map[string]func(value string){}

func TestMain(m *testing.M) {
	for name, helper := range helpers {
		if value := os.Getenv(name); value != "" {
			helper(value)
			return
		}
	}
	testservice.Main(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newDatabase(t *testing.T) string {
	return testservice.Shared(t, testservice.StartPostgres, testservice.Config{}).Database(t)
}

func open(t *testing.T, url string, options ...postgres.Option) *sqldb.DB {
	t.Helper()
	db, err := postgres.Open(t.Context(), url, options...)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func wantValue(t *testing.T, db *sqldb.DB, query, want string) {
	t.Helper()
	var got string
	must(t, db.SQL().QueryRow(query).Scan(&got))
	if got != want {
		t.Errorf("%s: got %s, want %s", query, got, want)
	}
}

func wantRefusal(t *testing.T, url, want string) {
	t.Helper()
	_, err := postgres.Open(t.Context(), url)
	if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, gale.ErrOutage) {
		t.Errorf("%s: got %v, want an error with %q that is no outage", url, err, want)
	}
	if text := fmt.Sprintf("%+v", err); strings.Contains(text, "hunter") {
		t.Errorf("the password shows in: %s", text)
	}
}

func TestUnreadableURL(t *testing.T) {
	for url, want := range map[string]string{
		"postgres://ann:12/hunter2@127.0.0.1/db":                                        "percent-encoded",
		"postgres://ann:a@hunter2@127.0.0.1/db":                                         "percent-encoded",
		"postgres://ann:12?hunter2@127.0.0.1/db":                                        "percent-encoded",
		"postgres://ann:hunter%zz@127.0.0.1/db":                                         "percent-encoded",
		"mysql://ann:hunter2@127.0.0.1/db":                                              "want postgres://",
		"postgres://ann:hunter2@127.0.0.1:99999/db":                                     "port",
		"postgres://ann:hunter2@127.0.0.1/db?sslmode=yes":                               "sslmode",
		"postgres://ann:hunter2@127.0.0.1/db?sslmode=verify-full&sslrootcert=/none.pem": "none.pem",
		"host=127.0.0.1;port=1;password=hunter2":                                        "semicolons",
		"host=127.0.0.1 password='a hunter2":                                            "cannot read",
	} {
		wantRefusal(t, url, want)
	}
	if _, err := postgres.Open(t.Context(), "", postgres.FreezeTimeout(0)); err == nil || !strings.Contains(err.Error(), "FreezeTimeout") {
		t.Errorf("a timeout of 0: got %v", err)
	}
}

func TestTLSAndPassword(t *testing.T) {
	server := testservice.Own(t, testservice.StartPostgres, testservice.Config{TLS: true, Password: "hunter/2@#"})
	good := server.Database(t)
	wantValue(t, open(t, good), "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()", "true")

	stranger, err := testservice.NewCertificate(t.TempDir())
	must(t, err)
	for want, change := range map[string]func(*url.URL){
		"check the user, the password": func(u *url.URL) { u.User = url.UserPassword(testservice.User, "hunter3") },
		"no such database":             func(u *url.URL) { u.Path = "/none" },
		"sslmode":                      func(u *url.URL) { u.RawQuery = "sslmode=disable" },
		"TLS failed":                   func(u *url.URL) { u.RawQuery = "sslmode=verify-full&sslrootcert=" + url.QueryEscape(stranger.CertFile) },
	} {
		u, err := url.Parse(good)
		must(t, err)
		change(u)
		wantRefusal(t, u.String(), want)
	}
	server.Stop()
	wantRefusal(t, good, "check the address")
}

func TestSyncedByDefault(t *testing.T) {
	address := newDatabase(t)
	_, err := open(t, address).SQL().Exec(`
		DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET synchronous_commit = off', current_database()); END $$;
		CREATE TABLE words (word TEXT PRIMARY KEY, count BIGINT, synced TEXT DEFAULT current_setting('synchronous_commit'))`)
	must(t, err)
	for want, address := range map[string]string{"on": address, "off": address + "&synchronous_commit=off"} {
		db := open(t, address)
		must(t, wordCount(want, db, []string{want}).Run(t.Context()))
		wantValue(t, db, "SELECT synced FROM words WHERE word = '"+want+"'", want)
	}
}

// The example needs a server, so it has no output by which go test would run it.
func TestTheExample(t *testing.T) {
	url := newDatabase(t)
	t.Setenv("DATABASE_URL", url)
	ExampleOpen()
	ExampleOpen()
	wantValue(t, open(t, url), "SELECT n FROM counts WHERE word = 'be'", "2")
}
