package file_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/galetest"
)

var quiet = gale.Logger(slog.New(slog.DiscardHandler))

func must(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("the error is %v, want one with %q", err, part)
		}
	}
}

func wantEqual[T comparable](t testing.TB, got []T, want ...T) {
	if t.Helper(); !slices.Equal(got, want) {
		t.Fatalf("got %d: %.400s\nwant %d: %.400s", len(got), fmt.Sprintf("%#v", got), len(want), fmt.Sprintf("%#v", want))
	}
}

// write appends text to a file, and returns its path.
func write(t testing.TB, path, text string) string {
	t.Helper()
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	must(t, err)
	_, err = f.WriteString(text)
	must(t, errors.Join(err, f.Close()))
	return path
}

// finished is write for a file that was left alone long ago.
func finished(t testing.TB, path, text string) string {
	must(t, os.Chtimes(write(t, path, text), time.Time{}, time.Date(2026, 1, 31, 0, 0, 0, 0, time.UTC)))
	return path
}

func inTemp(t testing.TB, name string) string { return filepath.Join(t.TempDir(), name) }

func content(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func numbers(from, to int) (lines []string) {
	for i := from; i < to; i++ {
		lines = append(lines, fmt.Sprintf("%07d", i))
	}
	return lines
}

func joined(lines []string) string { return strings.Join(append(slices.Clone(lines), ""), "\n") }

func gzipped(text string) string {
	var out bytes.Buffer
	z := gzip.NewWriter(&out)
	_, _ = z.Write([]byte(text)) // a buffer cannot fail
	_ = z.Close()
	return out.String()
}

func zstded(text string) string {
	z, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)) // the option is valid
	return string(z.EncodeAll([]byte(text), nil))
}

// outcome is what a run made of its input.
type outcome[T any] struct {
	records []file.Record[T]
	letters []gale.DeadLetter
	stats   gale.ComponentStats
	err     error
}

func (o outcome[T]) values() (values []T) {
	for _, record := range o.records {
		values = append(values, record.Value)
	}
	return values
}

// clean returns the values of a run that met no trouble.
func (o outcome[T]) clean(t testing.TB) []T {
	if t.Helper(); o.err != nil || len(o.letters) > 0 || len(o.stats.Errors) > 0 {
		t.Fatalf("error %v, dead letters %.500s, reports %v", o.err, fmt.Sprint(o.letters), o.stats.Errors)
	}
	return o.values()
}

func read[T any](t testing.TB, format file.Format[T], path string, options ...file.Option) outcome[T] {
	return readAll(t, file.Spout([]string{path}, format, options...))
}

func readAll[T any](t testing.TB, spout func(gale.Task) (gale.Spout[file.Record[T], file.ID], error), options ...gale.SpoutOption) (o outcome[T]) {
	topology := gale.New("test", quiet, gale.DeadLetters(func(_ context.Context, letter gale.DeadLetter) error {
		o.letters = append(o.letters, letter)
		return nil
	}))
	got := galetest.Collect(topology, "collect", gale.AddSpout(topology, "in", spout, options...))
	o.err = topology.Run(t.Context())
	o.records, o.stats = got.Values(), topology.Stats().Component("in")
	for i := range o.records {
		o.records[i].Modified = 0 // so that records can be compared
	}
	return o
}

func await(t *testing.T, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the condition did not come true")
		}
	}
}
