// Package race is what the benchmark and a runner say to each other. A runner
// is a process with one system in it. It answers each Request on stdin with a
// Reply on stdout, as lines of JSON. runners/java/common is the same in Java.
package race

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/gale/gale/bench/internal/work"
)

// The kinds of work.
const (
	// WordCount is lines, split, Relays, count.
	WordCount = "wordcount"
	// Loop is the word count in one goroutine.
	Loop = "loop"
	// Relay is spout, relay, sink, with the numbers from 0. The runner checks their order.
	Relay = "relay"
	// ExactCount is the word count in transactional batches.
	ExactCount = "exact"
	// StartKafka starts an exactly-once word count from the topic Input to the
	// topic App, and replies at the first line. The reply to Stop covers the run.
	StartKafka = "kafka"
	Stop       = "stop"
)

// Partitions is how many each topic has, one for each core of a small machine.
const Partitions = 2

// Request is one run.
type Request struct {
	Work string `json:"work"`
	// Book is a file. Its lines are held in memory, and emitted round and round.
	Book     string `json:"book"`
	Messages int64  `json:"messages"`
	// PerSecond paces the messages, and asks for their latencies.
	PerSecond int `json:"perSecond"`
	Tasks     int `json:"tasks"`  // for each bolt; 0 leaves it to the system's settings
	Relays    int `json:"relays"` // bolts between split and count

	Broker string `json:"broker"`
	Input  string `json:"input"`
	App    string `json:"app"`

	// Settings tune a peer. gale has none.
	Settings map[string]any `json:"settings"`
}

// Reply is the outcome of a run. Moments are microseconds since 1970.
type Reply struct {
	Began       int64   `json:"began"`
	FirstResult int64   `json:"firstResult"`
	Seconds     float64 `json:"seconds"`
	CPUSeconds  float64 `json:"cpuSeconds"`
	// PeakBytes is the most that the process has had resident, or 0 if that is unknown.
	PeakBytes int64 `json:"peakBytes"`

	Counts    map[string]int64 `json:"counts"`
	Relayed   int64            `json:"relayed"`   // numbers that reached the sink in their place
	Latencies []float64        `json:"latencies"` // from emit to ack, in milliseconds
	Commits   int64            `json:"commits"`   // batches or checkpoints
}

// Lines reads the request's book.
func (r Request) Lines() ([]string, error) {
	file, err := os.Open(r.Book)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var book strings.Builder
	if info, err := file.Stat(); err == nil {
		book.Grow(int(info.Size()))
	}
	_, err = io.Copy(&book, file)
	return strings.Split(strings.TrimSuffix(book.String(), "\n"), "\n"), err
}

// Meter measures this process from a moment on.
type Meter struct {
	began time.Time
	cpu   time.Duration
}

// StartMeter starts measuring.
func StartMeter() Meter { return Meter{time.Now(), work.CPUTime()} }

// Reading returns a reply with the figures so far.
func (m Meter) Reading() Reply {
	reply := Reply{Began: m.began.UnixMicro(), Seconds: time.Since(m.began).Seconds(), CPUSeconds: (work.CPUTime() - m.cpu).Seconds()}
	status, _ := os.ReadFile("/proc/self/status") // only Linux has it
	if _, rest, ok := strings.Cut(string(status), "VmHWM:"); ok {
		var kilobytes int64
		_, _ = fmt.Sscan(rest, &kilobytes)
		reply.PeakBytes = kilobytes << 10
	}
	return reply
}

// Serve answers requests until stdin closes. An error ends the process.
func Serve(handlers map[string]func(Request) (Reply, error)) {
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	answer := func() error {
		var request Request
		if err := requests.Decode(&request); err != nil {
			return err
		}
		handle, ok := handlers[request.Work]
		if !ok {
			return fmt.Errorf("no work is named %q", request.Work)
		}
		reply, err := handle(request)
		if err != nil {
			return err
		}
		return replies.Encode(reply)
	}
	for {
		if err := answer(); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
}
