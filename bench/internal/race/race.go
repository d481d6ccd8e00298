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
	"runtime/pprof"
	"strings"
	"time"

	"github.com/gale/gale/bench/internal/work"
)

// The kinds of work.
const (
	// WordCount is lines, split, count, and Loop the same in one goroutine.
	WordCount = "wordcount"
	Loop      = "loop"
	// ExactCount is the word count in transactional batches. FileCount reads the variable "input", and writes to "db".
	ExactCount = "exact"
	FileCount  = "filecount"
	// Relay sends the numbers from 0 through Relays bolts. Its digest has their count, and how many were out of place.
	Relay = "relay"
	// LineSpout and Scanner read the Book. Their digest has the count of its lines, and of their bytes.
	LineSpout = "linespout"
	Scanner   = "scanner"
	// Job runs the Job file, or a peer's job of that Name, to its end.
	Job = "job"
	// Start starts a job that has no end, and replies at its first record. The reply to Stop covers the run.
	Start = "start"
	Stop  = "stop"
	// Nexmark runs the query with the Name.
	Nexmark = "nexmark"
	// Profiles updates the profiles of so many Keys.
	Profiles = "profiles"
	// KeyCount counts the lines of each key in the Book, into the variable "db". Its digest has each new count.
	KeyCount = "keycount"
)

// Request is one run.
type Request struct {
	Work     string `json:"work"`
	Name     string `json:"name"`
	Messages int64  `json:"messages"`
	// Book is a file. A word count holds its lines in memory, and emits them round and round.
	Book string `json:"book"`
	// PerSecond paces the messages, and asks for their latencies.
	PerSecond int               `json:"perSecond"`
	Relays    int               `json:"relays"`
	Keys      int64             `json:"keys"`
	TTL       int64             `json:"ttl,omitempty"` // of a key, in milliseconds; peers have none
	Job       string            `json:"job"`
	Variables map[string]string `json:"variables"`

	// Settings tune a peer. gale has none.
	Settings map[string]any `json:"settings"`
	// Profile, if set, is a file for the CPU profile of a runner in Go.
	Profile string `json:"profile"`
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
	Digest    work.Digest      `json:"digest"`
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
		if request.Profile != "" && request.Work != Stop {
			profile, err := os.Create(request.Profile)
			if err != nil {
				return err
			}
			if err := pprof.StartCPUProfile(profile); err != nil {
				return err
			}
		}
		reply, err := handle(request)
		if request.Work != Start {
			pprof.StopCPUProfile()
		}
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
