package multilang_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
)

// programs are what the test binary can be started as, in place of its tests.
var programs = map[string]func() error{}

func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "as" {
		// A program built with -race would otherwise wait a second before it exits.
		_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
		// The slow tests wait out real timeouts, and need no core meanwhile.
		_ = flag.Set("test.parallel", "8")
		goleak.VerifyTestMain(m)
	}
	if err := programs[os.Args[2]](); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func as(program string, args ...string) []string {
	self, _ := os.Executable()
	return append([]string{self, "as", program}, args...)
}

// patient allows for processes that start on a busy machine.
var patient = galetest.Patience(time.Minute)

func quiet(options ...gale.TopologyOption) *gale.Topology {
	return gale.New("test", append([]gale.TopologyOption{gale.Logger(slog.New(slog.DiscardHandler)), gale.MessageTimeout(5 * time.Minute)}, options...)...)
}

func wantIn(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("got %q, want it to have %q", fmt.Sprint(got), part)
		}
	}
}

// peer speaks the protocol without the package's own code.
type peer struct {
	in  *bufio.Reader
	out io.Writer
}

type frame map[string]any

func (p peer) send(format string, args ...any) { fmt.Fprintf(p.out, format+"\nend\n", args...) }

// text returns the next frame, or "" at the end.
func (p peer) text() (text string) {
	for {
		line, err := p.in.ReadString('\n')
		if err != nil {
			return ""
		}
		if line == "end\n" {
			return strings.TrimSpace(text)
		}
		text += line
	}
}

func parse(text string) (f frame) {
	decoder := json.NewDecoder(bytes.NewReader([]byte(text)))
	decoder.UseNumber()
	_ = decoder.Decode(&f)
	return f
}

func asJSON(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

// shakeHands makes this process a child.
func shakeHands() (p peer, handshake string) {
	p = peer{bufio.NewReader(os.Stdin), os.Stdout}
	handshake = p.text()
	p.send(`{"pid": %d}`, os.Getpid())
	return p, handshake
}

// eachTuple answers heartbeats, and hands over all other frames.
func (p peer) eachTuple(handle func(id string, tuple frame)) error {
	for text := p.text(); text != ""; text = p.text() {
		if f := parse(text); f["stream"] == "__heartbeat" {
			p.send(`{"command": "sync"}`)
		} else {
			handle(asJSON(f["id"]), f)
		}
	}
	return nil
}

func (p peer) emit(id string, values ...any) {
	p.send(`{"command": "emit", "anchors": [%s], "need_task_ids": false, "tuple": %s}`, id, asJSON(values))
}

func (p peer) ack(id string) { p.send(`{"command": "ack", "id": %s}`, id) }

func (f frame) first() string { return fmt.Sprint(f["tuple"].([]any)[0]) }

func numbered(n int) (values []string) {
	for i := range n {
		values = append(values, fmt.Sprint(i))
	}
	return values
}
