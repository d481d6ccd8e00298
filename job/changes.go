package job

import (
	"context"
	"errors"
	"os"

	"github.com/gale/gale/internal/jobshape"
	"github.com/gale/gale/txn"
)

// shape is what a job adds to the shape that its committers declare.
type shape struct {
	meanings map[string]jobshape.Meaning
	// positions has, for each file spout of a raised job, the file in which it once kept its place, or "".
	positions map[string]string
	// takesOver says that a raised job's spouts start from a positions file or a group.
	takesOver    bool
	letterTable  bool
	crossesKafka bool
}

// setShape follows a sound build.
func (b *builder) setShape() {
	if !b.exact || b.oneOff {
		return
	}
	j := b.job
	_, inTable := j.letters.(letterTable)
	_, copied := j.letters.(copiedLetters)
	j.shape = shape{meanings: b.meanings(), positions: map[string]string{}, letterTable: inTable || copied}
	for _, c := range b.all {
		if b.raisedBy == nil {
			break
		}
		switch s := c.own.(type) {
		case *fileSpoutSettings:
			j.shape.positions[c.name], j.shape.takesOver = string(s.Positions), j.shape.takesOver || s.Positions != ""
		case *kafkaSpoutSettings:
			j.shape.takesOver = j.shape.takesOver || !s.StartAtEnd
		case *redisSpoutSettings:
			j.shape.takesOver = true
		}
	}
	if own, _ := b.t.Plan(); len(j.plan.Components) > len(own.Components) {
		j.shape.crossesKafka = true
	}
}

func (j *Job) withShape(ctx context.Context) context.Context {
	notes := jobshape.Notes{Meanings: j.shape.meanings, Stateless: map[string]bool{}}
	for spout, path := range j.shape.positions {
		_, missing := os.Stat(path)
		notes.Stateless[spout] = missing != nil
	}
	if j.shape.letterTable {
		notes.ForgetLetters = j.forgetLetters
	}
	return jobshape.WithNotes(ctx, notes)
}

// forReading is withShape for a run that reads input, which must know of a reset.
func (j *Job) forReading(ctx context.Context) (_ context.Context, err error) {
	notes := jobshape.NotesOf(j.withShape(ctx))
	if j.shape.takesOver {
		err = j.withStore(ctx, readOnly, func(s store) error {
			return j.eachShape(ctx, s, func(_ txn.Lane, shape jobshape.Shape) error {
				notes.FromStart = notes.FromStart || shape.FromStart
				return nil
			})
		})
	}
	return jobshape.WithNotes(ctx, notes), err
}

// resetIn has the next run start from the beginning, and not from an old positions file or group.
func (j *Job) resetIn(ctx context.Context, s store) error {
	if j.shape.takesOver {
		err := j.eachShape(ctx, s, func(spout txn.Lane, shape jobshape.Shape) error {
			shape.FromStart = true
			return s.SaveShape(ctx, spout, shape.Encode())
		})
		if err != nil {
			return err
		}
	}
	return s.Reset(ctx, j.topology.Name())
}

func (j *Job) eachShape(ctx context.Context, s store, f func(txn.Lane, jobshape.Shape) error) error {
	spouts, err := s.Spouts(ctx)
	for _, state := range spouts {
		if err == nil && state.Spout.Topology == j.topology.Name() {
			var shape jobshape.Shape
			if shape, err = jobshape.Decode(jobshape.Name{Topology: state.Spout.Topology, Spout: state.Spout.Spout}, state.Shape); err == nil {
				err = f(state.Spout, shape)
			}
		}
	}
	return err
}

var errNoState = errors.New("job: an at-least-once job keeps no transaction state")

// mend calls one of package txn's ways forward, with the function that runs the job for it.
func (j *Job) mend(ctx context.Context, way func(context.Context, func(context.Context) error) error) error {
	if j.openStore == nil {
		return errNoState
	}
	if !j.running.CompareAndSwap(false, true) {
		return errRunning
	}
	defer j.running.Store(false)
	if !j.shape.crossesKafka { // without a crossing, one process can stand in for all workers
		defer func(run func(context.Context) error) { j.run = run }(j.run)
		j.run = j.topology.Run
	}
	ctx, err := j.forReading(ctx)
	if err != nil {
		return err
	}
	retried := false
	return way(ctx, func(ctx context.Context) error {
		// A rebuild starts with the spouts' own lanes, if those run at all. Letters are tried again
		// only then: later it would look like new input. The notes would hide which pass this is.
		if reading := txn.ReadingOf(jobshape.WithNotes(ctx, jobshape.Notes{})); reading.ToEnd && !reading.FromStart && !retried {
			retried = true
			return j.runWithLetters(ctx)
		}
		return j.runOnce(ctx)
	})
}

// Accept lets a job go on that a [*txn.ChangeError] has stopped, with its results
// as they are, and returns the problems that it has accepted. Stop the job first.
func (j *Job) Accept(ctx context.Context) (accepted []string, err error) {
	err = j.mend(ctx, func(ctx context.Context, run func(context.Context) error) error {
		accepted, err = txn.Accept(ctx, run)
		return err
	})
	return accepted, err
}

// RenameFrom carries progress and dead letters over from the job's old name, or from
// that of one of its spouts, and returns each new name by the old. Stop the job first.
func (j *Job) RenameFrom(ctx context.Context, old string) (renamed map[txn.Lane]txn.Lane, err error) {
	if j.shape.crossesKafka {
		return nil, errors.New("job: the topics of a job with a crossing carry its names, so those cannot change; give it the old ones again")
	}
	err = j.mend(ctx, func(ctx context.Context, run func(context.Context) error) error {
		renamed, err = txn.Rename(ctx, run, old)
		return err
	})
	if len(renamed) == 0 {
		return nil, err
	}
	for from := range renamed {
		old = from.Topology
	}
	return renamed, errors.Join(err, j.letters.rename(ctx, old, j.topology.Name()))
}

// Rebuild makes tables anew from all the input that is still there, as [txn.Rebuild] does:
// those for which a run is refused, and any more that are named. It ends with the input,
// also if the job follows that. Stop the job first.
func (j *Job) Rebuild(ctx context.Context, tables ...string) (rebuilt []txn.Rebuilt, err error) {
	if j.shape.crossesKafka {
		return nil, errors.New("job: a table behind a crossing cannot be rebuilt in place; fill a new table with a job of another name")
	}
	err = j.mend(ctx, func(ctx context.Context, run func(context.Context) error) error {
		rebuilt, err = txn.Rebuild(ctx, run, tables...)
		return err
	})
	return rebuilt, err
}
