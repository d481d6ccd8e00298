package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

func TestLaterRunCorrectsOpenSessions(t *testing.T) {
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	db, err := open(t.Context(), filepath.Join(dir, "s.db"))
	must(err)
	defer db.Close()
	at := func(visitor, clock string) string {
		return fmt.Sprintf(`{"visitor":%q,"page":"/p/7","time":"2026-01-01T%sZ"}`+"\n", visitor, clock)
	}
	path, input := filepath.Join(dir, "clicks.jsonl"), ""
	for tasks, step := range []struct{ more, want string }{
		{at("a", "00:00:00") + at("b", "00:10:00") + at("a", "00:09:00"), "a 00:00 00:09 2, b 00:10 00:10 1; 0 letters"},
		{"", "a 00:00 00:09 2, b 00:10 00:10 1; 0 letters"},
		{at("a", "00:39:00") + at("b", "00:40:00.001") + at("c", "00:38:00") + `{"page":"/"}` + "\n", "a 00:00 00:39 3, b 00:10 00:10 1, b 00:40 00:40 1; 2 letters"},
	} {
		input += step.more
		must(os.WriteFile(path, []byte(input), 0o600))
		must(sessions(db, []string{path}, 30*time.Minute, gale.Parallelism(tasks+1)).Run(t.Context()))
		var got string
		must(db.SQL().QueryRow(`SELECT group_concat(visitor || ' ' || substr(first_click, 12, 5) || ' ' || substr(last_click, 12, 5) || ' ' || clicks, ', '
			ORDER BY visitor, first_click) || '; ' || (SELECT count(*) FROM dead_letters) || ' letters' FROM sessions`).Scan(&got))
		if got != step.want {
			t.Errorf("got  %s\nwant %s", got, step.want)
		}
	}
}

func TestChangedWindowIsRefusedAndRebuilt(t *testing.T) {
	dir := t.TempDir()
	db, err := open(t.Context(), filepath.Join(dir, "s.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	path, input := filepath.Join(dir, "clicks.jsonl"), ""
	run := func(gap time.Duration, clocks ...string) *gale.Topology {
		for _, clock := range clocks {
			input += `{"visitor":"a","time":"2026-01-01T` + clock + `:00Z"}` + "\n"
		}
		if err := os.WriteFile(path, []byte(input), 0o600); err != nil {
			t.Fatal(err)
		}
		return sessions(db, []string{path}, gap, gale.Parallelism(2))
	}
	check := func(err error, want string) {
		t.Helper()
		var got string
		if err == nil {
			err = db.SQL().QueryRow(`SELECT group_concat(clicks, ' ' ORDER BY first_click) FROM sessions`).Scan(&got)
		}
		if err != nil || got != want {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	}
	check(run(30*time.Minute, "00:00", "00:20", "01:00", "01:05").Run(t.Context()), "2 2")
	if err := run(10 * time.Minute).Run(t.Context()); !errors.As(err, new(*txn.ChangeError)) {
		t.Fatalf("got %v, want a refusal", err)
	}
	_, err = txn.Rebuild(t.Context(), run(10*time.Minute).Run)
	check(err, "1 1 2")
	check(run(10*time.Minute, "01:10").Run(t.Context()), "1 1 3")
}
