package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/formula"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
	"github.com/gale/gale/job/internal/suggest"
	"github.com/gale/gale/txn"
)

// component is a spout or a bolt of the file, while it is added to the topology.
type component struct {
	*builder
	name  string
	line  int
	spout *spoutSettings // one of these two is set
	bolt  *boltSettings
	kind  *kind
	own   any // points to the settings of its kind

	visited bool
	stage   string // the spout, or the crossing, whose batches it takes
	inputs  []input
	in      record.Schema
	// blind says that a mistake upstream hides its fields, so that none is complained of.
	blind   bool
	outlets map[string]*outlet // by stream; empty after a mistake
	sink    bool
	totals  bool // it is, or is below, an aggregate that emits at the end of the input
}

// complain notes a mistake at the setting behind a pointer, or else at the component.
func (c *component) complain(at any, format string, arguments ...any) {
	sort := "bolt"
	if c.spout != nil {
		sort = "spout"
	}
	c.ComplainAt(cmp.Or(c.Line(at), c.Line(c.own), c.line), "%s %q: %s", sort, c.name, fmt.Sprintf(format, arguments...))
}

// needsAtLeastOnce refuses the component in an exactly-once job.
func (c *component) needsAtLeastOnce(at any, reason string) {
	if c.exact {
		c.complain(at, "it cannot be exactly-once: %s, or make the guarantee at-least-once", reason)
	}
}

// refuse complains of those settings that were given, by their names and pointers.
func (c *component) refuse(reason string, given map[string]any) {
	for name, pointer := range given {
		if c.Line(pointer) > 0 {
			c.complain(pointer, "%s %s", name, reason)
		}
	}
}

// field finds the input's field that a setting names.
func (c *component) field(name *string) (record.Field, bool) {
	f, ok := c.in.Find(*name)
	if !ok && !c.blind {
		c.complain(name, "its input has no field %q; %s", *name, suggest.Hint(*name, c.in.Names()))
	}
	return f, ok
}

// fields finds several fields, or with no names all of them.
func (c *component) fields(names []string) (fields []record.Field) {
	if len(names) == 0 {
		return c.in.Fields
	}
	for i := range names {
		if _, twice := (record.Schema{Fields: fields}).Find(names[i]); twice {
			c.complain(&names[i], "the field %q is named twice", names[i])
		} else if f, ok := c.field(&names[i]); ok {
			fields = append(fields, f)
		}
	}
	return fields
}

// textField finds the field to take apart. It need not be named if it is the only one.
func (c *component) textField(name *string) (f record.Field, ok bool) {
	switch {
	case *name != "":
		f, ok = c.field(name)
	case len(c.in.Fields) == 1:
		f, ok = c.in.Fields[0], true
	case !c.blind:
		c.complain(nil, `it needs "field", since its input has several: %q`, c.in.Names())
	}
	if ok && !f.Type.Textual() {
		c.complain(name, "the field %q is %v, want text", f.Name, f.Type)
	}
	return f, ok
}

func (c *component) compile(source *settings.Expression, schema record.Schema) (formula.Formula, bool) {
	f, err := formula.Compile(string(*source), formula.Scope{Schema: schema, Variable: c.Variable})
	if err != nil && (!c.blind || !errors.Is(err, formula.ErrUnknownField)) {
		c.complain(source, "%v", err)
	}
	return f, err == nil
}

func (c *component) parallelism() gale.Option {
	if c.spout != nil {
		return gale.Parallelism(max(c.spout.Parallelism, 1))
	}
	return gale.Parallelism(max(c.bolt.Parallelism, 1))
}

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
		return gale.AddSpout(c.t, c.name, f.plain, append(options, gale.MaxPending(s.MaxPending), gale.DeadLetters(func(ctx context.Context, letter gale.DeadLetter) error {
			letter.Value = f.letter(letter.Value)
			return c.handle(ctx, letter)
		}))...)
	}
	c.refuse("is for at-least-once jobs; use batch_size and max_open_batches", map[string]any{"max_pending": &s.MaxPending})
	if s.BatchInterval != nil {
		options = append(options, txn.BatchInterval(*s.BatchInterval))
	}
	if s.MaxOpenBatches > 0 {
		options = append(options, txn.MaxOpen(s.MaxOpenBatches))
	}
	stream := txn.AddSpout(c.t, c.name, c.store, f.batches, append(options, txn.BatchSize(s.BatchSize))...)
	c.collectRejects(stream, record.Schema{})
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
	if c.exact {
		c.collectRejects(txn.AddCommitter(c.t, c.name, in, committer, c.parallelism()), c.in)
	} else {
		gale.AddBolt(c.t, c.name, in, plain, c.parallelism())
	}
}

type emitter = gale.Emitter[record.Record]

// addTransform adds a bolt that works the same under both guarantees.
func addTransform[B gale.BasicBolt[record.Record, record.Record]](c *component, out record.Schema, newBolt func() B) {
	stream := gale.AddBasicBolt(c.t, c.name, c.input(nil), func(gale.Task) (B, error) { return newBolt(), nil }, c.parallelism())
	if c.collectRejects(stream, c.in); !c.blind {
		c.outlets[gale.DefaultStream] = recordOutlet(stream, out)
	}
}

// reject makes a dead letter of a record: in a batch the record itself, and otherwise the message that it came from.
func reject(ctx context.Context, out gale.AnyEmitter, schema record.Schema, r record.Record, cause error) error {
	if _, inBatch := txn.AttemptOf(ctx); inBatch {
		value := record.Named{Fields: schema.Fields, Record: r}.Letter()
		return txn.Reject(ctx, out, gale.DeadLetter{Stream: gale.DefaultStream, Origin: r.Origin.String(), Value: value, Cause: cause})
	}
	return gale.Permanent(cause)
}
