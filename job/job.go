package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// Job is a job file that has been loaded and found sound.
type Job struct {
	topology *gale.Topology
	plan     gale.Plan
	info     Info
	run      func(context.Context) error
	// resources are opened in order before a run. One that needs no closing returns nil.
	resources []func(context.Context) (io.Closer, error)
	// openStore creates nothing, and returns nil for a store that does not exist yet.
	openStore func(context.Context, access) (store, error)
	shape     shape
	builder   *builder
	letters   letterPlace
	// edition differs after any change to the file or its variables.
	edition string
	// build makes the job again, for a replay of its letters.
	build func(*replay) (*Job, error)
	// untracked are the bolts below an aggregate's totals, whose failures nothing replays.
	untracked []string
	// notes say what a run has found to add to the summary, or "".
	notes    []func() string
	runNotes atomic.Pointer[[]string]
	running  atomic.Bool
}

// Info is what a job file says of its job. The texts are for people: they hold no
// secret, and their wording may change.
type Info struct {
	ExactlyOnce  bool // it commits in batches, as an at-least-once job does too if it adds to stored totals
	Finite       bool // it ends by itself
	ReadsStdin   bool
	WritesStdout bool
	Results      []string // where each sink writes
	DeadLetters  string   // where bad records go
	State        string   // where it keeps its progress; empty if it is at least once
	Notes        []string // what else the run's summary should say, a sentence each
}

// Topology returns the job's topology, for its stats, a dashboard and pausing. Run it with [Job.Run].
func (j *Job) Topology() *gale.Topology { return j.topology }

// Plan describes the topology as it will run, with its crossings if it runs on Kafka.
func (j *Job) Plan() gale.Plan { return j.plan }

// Info describes the job.
func (j *Job) Info() Info {
	info := j.info
	info.Results, info.Notes = slices.Clone(info.Results), slices.Clone(info.Notes)
	if notes := j.runNotes.Load(); notes != nil {
		info.Notes = append(info.Notes, *notes...)
	}
	return info
}

// Run opens what the job uses, runs it as [gale.Topology.Run] does, and closes
// it all. A job can be run again once Run has returned.
//
// If the job has changed since it made a dead letter, it first tries that again, as [Job.Replay] does.
// It returns a [*txn.ChangeError] if the job no longer agrees with what its state has recorded.
func (j *Job) Run(ctx context.Context) error {
	if !j.running.CompareAndSwap(false, true) {
		return errRunning
	}
	defer j.running.Store(false)
	ctx, err := j.forReading(ctx)
	if err != nil {
		return err
	}
	return j.runWithLetters(ctx)
}

var errRunning = errors.New("job: it is running already")

func (j *Job) runWithLetters(ctx context.Context) error {
	return j.withResources(ctx, func() error {
		note, err := j.retryLetters(ctx)
		if err != nil {
			return err
		}
		start := time.Now().Truncate(time.Microsecond)
		if err = j.runTopology(ctx, note); err == nil {
			j.dropReread(ctx, start)
		}
		return err
	})
}

func (j *Job) runOnce(ctx context.Context) error {
	return j.withResources(ctx, func() error { return j.runTopology(ctx, "") })
}

func (j *Job) withResources(ctx context.Context, use func() error) (err error) {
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
	return use()
}

func (j *Job) runTopology(ctx context.Context, note string) error {
	defer j.gatherNotes(note)
	if err := j.run(ctx); err != nil {
		return inJobTerms(err)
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

func (j *Job) gatherNotes(more string) {
	var notes []string
	for _, note := range append(slices.Clip(j.notes), func() string { return more }) {
		if text := note(); text != "" && !slices.Contains(notes, text) {
			notes = append(notes, text)
		}
	}
	j.runNotes.Store(&notes)
}

// Lanes returns how far an exactly-once job has come, and nothing if it has never
// run. It creates and changes nothing, so it is safe while the job runs.
func (j *Job) Lanes(ctx context.Context) (lanes []txn.LaneState, err error) {
	err = j.withStore(ctx, readOnly, func(s store) error {
		lanes, err = s.Lanes(ctx, j.topology.Name())
		return err
	})
	return lanes, err
}

// Reset makes an exactly-once job forget its txids, positions and dead letters, so that its next
// run starts from the beginning. Its results are kept. Stop the job first.
func (j *Job) Reset(ctx context.Context) error {
	if j.openStore == nil {
		return errNoState
	}
	// Letters must not outlive the positions. Those in a file with an open batch can only go afterwards.
	if err := j.forgetLetters(ctx, nil); err != nil && !errors.Is(err, gale.ErrOutage) {
		return err
	}
	if err := j.withStore(ctx, readWrite, func(s store) error { return j.resetIn(ctx, s) }); err != nil {
		return err
	}
	return j.forgetLetters(ctx, nil)
}

// withStore calls use, unless the store does not exist yet.
func (j *Job) withStore(ctx context.Context, mode access, use func(store) error) error {
	if j.openStore == nil {
		return errNoState
	}
	s, err := j.openStore(ctx, mode)
	if s == nil || err != nil {
		return err
	}
	return errors.Join(use(s), s.Close())
}
