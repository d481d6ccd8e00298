package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// Job is a job file that has been loaded and found sound.
type Job struct {
	topology *gale.Topology
	plan     gale.Plan
	run      func(context.Context) error
	// resources are opened in order before a run. One that needs no closing returns nil.
	resources []func(context.Context) (io.Closer, error)
	openStore func(context.Context, Access) (Store, error)
	// untracked are the bolts below an aggregate's totals, whose failures nothing replays.
	untracked []string
	running   atomic.Bool

	endless, stdin, stdout bool
	results                []string
	deadLetters, state     string
}

// Topology returns the job's topology, for its stats, a dashboard and pausing. Run it with [Job.Run].
func (j *Job) Topology() *gale.Topology { return j.topology }

// Plan describes the topology as it will run, with its crossings if it runs on Kafka.
func (j *Job) Plan() gale.Plan { return j.plan }

// ExactlyOnce reports the job's guarantee.
func (j *Job) ExactlyOnce() bool { return j.openStore != nil }

// Finite reports whether the job ends by itself.
func (j *Job) Finite() bool { return !j.endless }

// ReadsStdin reports whether the job reads standard input.
func (j *Job) ReadsStdin() bool { return j.stdin }

// WritesStdout reports whether the job writes data to standard output.
func (j *Job) WritesStdout() bool { return j.stdout }

// Results says in words where each sink writes. Like every text of a Job, they hold no secret.
func (j *Job) Results() []string { return slices.Clone(j.results) }

// DeadLetters says in words where bad records go.
func (j *Job) DeadLetters() string { return j.deadLetters }

// State says in words where the job keeps its progress. It is empty for an at-least-once job.
func (j *Job) State() string { return j.state }

// Run opens what the job uses, runs it as [gale.Topology.Run] does, and closes
// it all. A job can be run again once Run has returned.
func (j *Job) Run(ctx context.Context) (err error) {
	if !j.running.CompareAndSwap(false, true) {
		return errors.New("job: it is running already")
	}
	defer j.running.Store(false)
	for _, open := range j.resources {
		resource, openErr := open(ctx)
		if openErr != nil {
			return openErr
		}
		if resource != nil {
			defer func() {
				if closeErr := resource.Close(); closeErr != nil {
					err = errors.Join(err, closeErr)
				}
			}()
		}
	}
	if err := j.run(ctx); err != nil {
		return err
	}
	stats := j.topology.Stats()
	for _, name := range j.untracked {
		if c := stats.Component(name); c.Failed > 0 {
			cause := "see the log"
			if len(c.Errors) > 0 {
				cause = c.Errors[len(c.Errors)-1].Message
			}
			return fmt.Errorf("job: bolt %q failed %d of the totals, which are missing from the results: %s", name, c.Failed, cause)
		}
	}
	return nil
}

// Store is where an exactly-once job keeps its progress, under the name of its topology.
type Store interface {
	txn.Store
	io.Closer
}

// Access says what a [Store] is opened for.
type Access int

// The kinds of access.
const (
	ReadOnly Access = iota
	ReadWrite
)

// ErrNoState is the error of [Job.OpenStore] for an at-least-once job.
var ErrNoState = errors.New("job: an at-least-once job keeps no transaction state")

// OpenStore opens the job's state, and creates nothing. The error for a SQLite
// file that is missing matches [os.ErrNotExist].
func (j *Job) OpenStore(ctx context.Context, access Access) (Store, error) {
	if j.openStore == nil {
		return nil, ErrNoState
	}
	return j.openStore(ctx, access)
}
