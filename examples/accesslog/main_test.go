package main

import (
	"bytes"
	"database/sql"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/gale/gale/connect/sqlite"
)

// The test binary is also the program, so that the test kills a real process.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_ACCESSLOG") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var parseCases = map[string]hit{
	`::1 - ann lee [31/Jan/2026:10:05:59 +0100] "GET / HTTP/1.1" 200 512`:                         {"2026-01-31T09:05:00Z", 200, 512},
	`10.0.0.1 - - [31/Dec/2025:23:59:00 -0030] "GET /\" 500 1 \\" 304 - "-" "curl [x] \"y\" 1 2"`: {"2026-01-01T00:29:00Z", 304, 0},
	"10.0.0.1 - - [31/Jan/2026:10:05:00 +0000] \"\x16\x03\xff\" 400 0":                            {"2026-01-31T10:05:00Z", 400, 0},
	`10.0.0.1 - - [31/Feb/2026:10:05:00 +0000] "GET /" 200 1`:                                     {},
	`10.0.0.1 - - [31/Jan/2026:10:05:00 +0000] "GET /" 200 9223372036854775807`:                   {},
	`10.0.0.1 - - [31/Jan/2026:10:05:00 +0000] "GET /" 200`:                                       {},
}

func TestParse(t *testing.T) {
	for line, want := range parseCases {
		if got, err := parse(line); got != want || (err != nil) != (want == hit{}) {
			t.Errorf("%q: got %v and the error %v, want %v", line, got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for line := range parseCases {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		if h, err := parse(line); err == nil && (h.minute == "" || h.bytes < 0 || h.bytes >= 1e12 || h.status > 999) {
			t.Errorf("%q gave %v", line, h)
		}
	})
}

// webServer writes a log, and keeps the true counts.
type webServer struct {
	t       *testing.T
	path    string
	random  *rand.Rand
	lines   int
	rotated int
	want    map[string]int64
}

func (w *webServer) serve(requests int) {
	f, err := os.OpenFile(w.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	must(w.t, err)
	defer f.Close()
	for range requests {
		w.lines++
		at := time.Date(2026, 1, 31, 9, 0, w.lines, 0, time.UTC)
		status, size := 200+100*w.random.IntN(4), w.random.IntN(5000)
		line := fmt.Sprintf("10.0.0.1 - - [%s] \"GET /%d HTTP/1.1\" %d %d\n",
			at.In(time.FixedZone("", 19800)).Format("02/Jan/2006:15:04:05 -0700"), w.lines, status, size)
		if w.lines%97 == 0 {
			line = fmt.Sprintln("not a request", w.lines)
			w.want["dead letters"]++
		} else {
			key := fmt.Sprint(at.Truncate(time.Minute).Format(time.RFC3339), " ", status)
			w.want[key]++
			w.want[key+" bytes"] += int64(size)
		}
		_, err := f.WriteString(line)
		must(w.t, err)
	}
}

func (w *webServer) rotate(byCopy bool) {
	w.rotated++
	old := fmt.Sprint(w.path, ".", w.rotated)
	if !byCopy {
		must(w.t, os.Rename(w.path, old))
		return
	}
	content, err := os.ReadFile(w.path)
	must(w.t, err)
	must(w.t, os.WriteFile(old, content, 0o600))
	must(w.t, os.Truncate(w.path, 0))
}

// stored returns nothing while the tables are missing.
func stored(t *testing.T, db *sql.DB) map[string]int64 {
	got := map[string]int64{}
	rows, err := db.Query(`SELECT minute || ' ' || status, count FROM hits UNION ALL SELECT minute || ' ' || status || ' bytes', bytes FROM hits
		UNION ALL SELECT 'dead letters', count(*) FROM dead_letters`)
	if err != nil {
		return got
	}
	defer rows.Close()
	for rows.Next() {
		var key string
		var n int64
		must(t, rows.Scan(&key, &n))
		got[key] = n
	}
	must(t, rows.Err())
	return got
}

func TestKillsAndRotation(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it stops the program with a signal")
	}
	dir, seed := t.TempDir(), rand.Uint64()
	t.Log("seed", seed)
	server := &webServer{t: t, path: filepath.Join(dir, "access.log"), random: rand.New(rand.NewPCG(seed, 0)), want: map[string]int64{}}
	path := filepath.Join(dir, "hits.db")
	db, err := sqlite.Open(t.Context(), path)
	must(t, err)
	defer db.Close()
	var stderr bytes.Buffer
	start := func(flags ...string) *exec.Cmd {
		program := exec.CommandContext(t.Context(), os.Args[0], append(flags, "-db", path, server.path+"*")...)
		program.Env, program.Stderr = append(os.Environ(), "RUN_AS_ACCESSLOG=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1"), &stderr
		must(t, program.Start())
		return program
	}
	catchUp := func(program *exec.Cmd) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !maps.Equal(stored(t, db.SQL()), server.want); time.Sleep(10 * time.Millisecond) {
			if time.Now().After(deadline) {
				_ = program.Process.Kill()
				_ = program.Wait()
				t.Fatalf("after %d lines\n got %v\nwant %v\n%s", server.lines, stored(t, db.SQL()), server.want, &stderr)
			}
		}
	}

	server.serve(200)
	for round := range 6 {
		program := start()
		catchUp(program)
		server.serve(100)
		server.rotate(round%2 == 0) // while it runs
		server.serve(100)
		time.Sleep(time.Duration(server.random.IntN(400)) * time.Millisecond)
		must(t, program.Process.Kill())
		_ = program.Wait()
		server.serve(50)
		server.rotate(round%3 == 0) // while it is down
		server.serve(50)
	}
	program := start()
	catchUp(program)
	must(t, program.Process.Signal(os.Interrupt))
	must(t, program.Wait())

	server.serve(20)
	must(t, start("-once").Wait())
	if got := stored(t, db.SQL()); !maps.Equal(got, server.want) {
		t.Fatalf("got %v\nwant %v", got, server.want)
	}
}
