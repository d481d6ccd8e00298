// Package stormtest runs topologies on real Apache Storm, for tests and the
// benchmark. Its own tests compare Storm's answers with gale's, and run Go
// components inside Storm.
package stormtest

import (
	"embed"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/gale/gale/internal/test/testservice"
)

//go:embed java
var sources embed.FS

// Topology runs until its feeds' messages have all ended and its bolts have had what they wait for.
type Topology struct {
	Name       string         `json:"name"`
	Conf       map[string]any `json:"conf"`
	Components []Component    `json:"components"`
}

// The kinds of component.
const (
	// Feed is a spout that emits Values as tracked messages. If its stream has a
	// second field, that is the message's name: the feed's, a colon and the value.
	Feed = "feed"
	// Shell is Storm's ShellBolt, or with no inputs its ShellSpout, running Command.
	Shell = "shell"
	// Count is a bolt that counts tuples by their values, joined with spaces.
	Count = "count"
	// Scripted is a bolt that follows a Script, and counts its tuples under its own name.
	Scripted = "script"
)

// Component is a spout or bolt.
type Component struct {
	Name  string `json:"name"`
	Kind  string `json:"kind"`
	Tasks int    `json:"tasks"`
	// Streams has each stream's fields. One named "direct" is direct.
	Streams map[string][]string `json:"streams,omitempty"`
	Inputs  []Input             `json:"inputs,omitempty"`

	Command []string `json:"command,omitempty"`
	Values  []string `json:"values,omitempty"`
	Replay  bool     `json:"replay"` // a Feed emits a message again until it is acked
	Until   int      `json:"until"`  // how many tuples a Count waits for
	Script  *Script  `json:"script,omitempty"`
}

// Input is a subscription. Grouping is a gale.Grouping, "none" or
// "local-or-shuffle". The key is the stream's first field.
type Input struct {
	From     string `json:"from"`
	Stream   string `json:"stream,omitempty"`
	Grouping string `json:"grouping"`
}

// Script says what a bolt does with tuples of the fields key and path. A hash
// of the path chooses the action, so that timing has no say.
type Script struct {
	Actions []Action `json:"actions"`
	// ByTask adds the task's index to the path, and to the name that tuples are counted under.
	ByTask bool `json:"byTask"`
	// Join holds each tuple until another has the same key, and then acts on both.
	Join bool `json:"join"`
	// Direct names bolts of which one task gets each emit, on the stream "direct".
	Direct []string `json:"direct,omitempty"`
}

// Action is what is done with one tuple.
type Action struct {
	SleepMillis int `json:"sleepMillis"`
	// Steps are "emit", "emit unanchored", "emit anchored twice", "ack" and "fail".
	Steps []string `json:"steps,omitempty"`
}

// Result is what became of a topology.
type Result struct {
	// Outcomes has "acked", "failed" or "timed out" by the name of each message that is not replayed.
	Outcomes map[string]string
	Counts   map[string]int64
	Replays  int
	// Elapsed is from the feeds' first ack to their last.
	Elapsed time.Duration
}

// Cluster is Storm's LocalCluster.
type Cluster struct {
	*testservice.Responder
	dir string
}

// Start starts a cluster. Of the config only Benchmark counts.
func Start(config testservice.Config) (_ *Cluster, err error) {
	options := []string{"-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}
	if config.Benchmark {
		options = []string{"-Xms2g", "-Xmx2g", "-XX:+UseParallelGC"}
	}
	java, err := fs.Sub(sources, "java")
	if err != nil {
		return nil, err
	}
	c := new(Cluster)
	if c.dir, err = os.MkdirTemp("", "gale-storm-"); err != nil {
		return nil, err
	}
	command, err := testservice.JavaProgram{System: "storm", Sources: []fs.FS{java}, Main: "Harness"}.Compile(c.dir)
	if err == nil {
		c.Responder, err = testservice.StartResponder(command(options...))
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	return c, nil
}

// Close ends the cluster and removes its files.
func (c *Cluster) Close() error { return errors.Join(c.Responder.Close(), os.RemoveAll(c.dir)) }

// Run runs a topology to its end, and kills it.
func (c *Cluster) Run(t Topology) (result Result, err error) {
	err = c.Call(t, &result, 4*time.Minute)
	return result, err
}
