package job

import (
	"context"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/txn"
)

// needsAtLeastOnce refuses the component in an exactly-once job.
func (c *component) needsAtLeastOnce(at any, reason string) {
	if c.raisedBy != nil && c.raisedBy.keepsState() {
		c.complain(at, "the bolt %q keeps state, which must take each record once, and %s", c.raisedBy.name, reason)
	} else if c.raisedBy != nil && c.raisedBy.relays {
		c.complain(at, "the bolt %q must send each record under one key, after a crash too, and %s", c.raisedBy.name, reason)
	} else if c.raisedBy != nil {
		c.complain(at, "the bolt %q adds to stored totals, where a replay or a second run must not count again, and %s, or write the totals to a file", c.raisedBy.name, reason)
	} else if c.exact {
		c.complain(at, "it cannot be exactly-once: %s, or make the guarantee at-least-once", reason)
	}
}

// promisesExact reports whether the job asks for exactly-once of all its sinks. A raised job asks only for its totals.
func (b *builder) promisesExact() bool { return b.exact && b.raisedBy == nil }

// feed is a connector's source, in its form for each guarantee.
type feed[T, ID any] struct {
	plain   func(gale.Task) (gale.Spout[T, ID], error)
	batches txn.Source[T]
	// letter says how to show a message in a dead letter.
	letter func(any) any
}

// addSpout adds the form of a source that the job's guarantee calls for.
func addSpout[T, ID any](c *component, f feed[T, ID]) gale.Stream[T] {
	s, options := c.spout, []gale.SpoutOption{c.parallelism()}
	if f.letter == nil {
		f.letter = func(value any) any { return value }
	}
	if !c.exact {
		if c.settings.Guarantee != "" {
			c.refuse("is for exactly-once jobs", map[string]any{"batch_size": &s.BatchSize, "batch_interval": &s.BatchInterval, "max_open_batches": &s.MaxOpenBatches})
		}
		options = append(options, gale.MaxPending(s.MaxPending), gale.DeadLetters(func(ctx context.Context, dead gale.DeadLetter) error {
			return c.bury(ctx, dead, f.letter)
		}))
		if c.replay != nil {
			return gale.AddSpout(c.t, c.name, newLetterSpout[T](c), options...)
		}
		return gale.AddSpout(c.t, c.name, f.plain, options...)
	}
	return addBatchSpout(c, f.batches, record.Schema{})
}

// addBatchSpout takes the schema of the records that the source may refuse as late.
func addBatchSpout[T any](c *component, source txn.Source[T], late record.Schema) gale.Stream[T] {
	s, options := c.spout, append(c.laneOptions(), c.parallelism())
	if c.promisesExact() {
		c.refuse("is for at-least-once jobs; use batch_size and max_open_batches", map[string]any{"max_pending": &s.MaxPending})
	}
	if s.BatchInterval != nil {
		options = append(options, txn.BatchInterval(*s.BatchInterval))
	}
	if c.replay != nil {
		options = append(options, txn.MaxOpen(1), txn.BatchInterval(0))
	} else if s.MaxOpenBatches > 0 {
		options = append(options, txn.MaxOpen(s.MaxOpenBatches))
	}
	stream := txn.AddSpout(c.t, c.name, c.store, withLetters(c, source), append(options, txn.BatchSize(s.BatchSize))...)
	c.collectRejects(stream, late)
	return stream
}

// continues notes that a later run does not read the spout's input again, and whether that input ends.
func (c *component) continues(ends bool) {
	c.incremental, c.job.info.Finite = c.name, c.job.info.Finite && ends
}

// addSink adds the form of a sink that the job's guarantee calls for.
func addSink[T any](c *component, in gale.Input[T], where string,
	plain func(gale.Task) (gale.Bolt[T, gale.None], error),
	committer func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error),
) {
	c.sink, c.job.info.Results = true, append(c.job.info.Results, where)
	if c.commits = c.exact; c.exact {
		c.noteOpen(where)
		c.collectRejects(txn.AddCommitter(c.t, c.name, in, committer, c.parallelism()), c.in)
	} else {
		gale.AddBolt(c.t, c.name, in, plain, c.parallelism())
	}
}

type emitter = gale.Emitter[record.Record]

// addTransform adds a bolt that works the same under both guarantees.
func addTransform[B gale.BasicBolt[record.Record, record.Record]](c *component, out record.Schema, newBolt func() B) {
	stream := gale.AddBasicBolt(c.t, c.name, c.input(nil), func(gale.Task) (B, error) { return newBolt(), nil }, c.parallelism())
	c.publishTransform(stream, out, stepOf(newBolt))
}

func (c *component) publishTransform(stream gale.Stream[record.Record], out record.Schema, newStep func() step) {
	if c.collectRejects(stream, c.in); !c.blind {
		o := recordOutlet(stream, out)
		c.outlets[gale.DefaultStream], o.step = o, newStep
	}
}

func (c *component) needsExactlyOnce() {
	if !c.exact && c.settings.Guarantee != "" {
		c.complain(nil, "this kind works in batches; make the guarantee exactly-once")
	}
}
