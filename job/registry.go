package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
	"github.com/gale/gale/job/internal/suggest"
	"github.com/gale/gale/txn"
)

// Registry has a program's own kinds of spout and bolt. The zero value is empty.
// Fill it before it is given to [Using].
//
// Each kind has a struct S for its settings, which is filled from the file and
// checked like the built-in ones. A setting is named by the tag `job:"name"`, or
// `job:"name,required"`, or else is its field's name in lower case. The tag doc
// describes it, and enum lists its values between spaces.
//
// Tuples are structs too. A field is named by its json tag, or else is its name
// in lower case. Its type is string, int, int64, bool, time.Time, shopspring's
// decimal.Decimal, or a pointer to one of those if it may be null. A bolt's input
// has just the fields that it needs. A sink's output is [gale.None].
//
// The function that is registered is called by [Load], and must touch nothing:
// that is for the prepare function that it returns. Its error is shown as a
// mistake in the file. A kind takes the place of a built-in one of the same name, so
// that a new built-in kind breaks no program. Registering panics if the name was
// registered before or is a setting's, or if a type does not fit.
type Registry struct {
	spouts, bolts []kind
}

func (r *Registry) kinds() (spouts, bolts []kind) {
	if r == nil {
		r = new(Registry)
	}
	return withOwn(builtInSpouts(), r.spouts), withOwn(builtInBolts(), r.bolts)
}

func withOwn(kinds, own []kind) []kind {
	for _, k := range own {
		if at := slices.IndexFunc(kinds, func(other kind) bool { return other.key == k.key }); at >= 0 {
			k.name = "own " + k.key
			kinds = slices.Delete(kinds, at, at+1)
		}
		kinds = append(kinds, k)
	}
	return kinds
}

func register[S, P any](list *[]kind, name string, build func(S) (P, error), add func(*component, P)) {
	taken := slices.ContainsFunc(*list, func(k kind) bool { return k.key == name })
	common := append(settings.Names[spoutSettings](), settings.Names[boltSettings]()...)
	if taken || slices.Contains(common, name) || !validName.MatchString(name) {
		panic(fmt.Sprintf("job: the name %q is taken, or is not of letters, digits and _ . -", name))
	}
	*list = append(*list, kindOf(name, "", func(c *component, s *S) {
		if prepare, err := build(*s); err != nil {
			c.complain(nil, "%v", err)
		} else {
			add(c, prepare)
		}
	}))
}

// RegisterSpout adds a kind of spout for at-least-once jobs.
func RegisterSpout[S, T, ID any, P gale.Spout[T, ID]](r *Registry, name string, build func(S) (func(gale.Task) (P, error), error)) {
	out := record.MustMap[T]()
	register(&r.spouts, name, build, func(c *component, prepare func(gale.Task) (P, error)) {
		c.needsAtLeastOnce(nil, "this kind of spout cannot repeat a batch; use another")
		c.continues(false)
		plain := func(task gale.Task) (gale.Spout[T, ID], error) { return prepare(task) }
		publish(c, addSpout(c, feed[T, ID]{plain: plain}), out)
	})
}

// RegisterSource adds a kind of spout for exactly-once jobs.
func RegisterSource[S, T any](r *Registry, name string, build func(S) (txn.Source[T], error)) {
	out := record.MustMap[T]()
	register(&r.spouts, name, build, func(c *component, source txn.Source[T]) {
		c.needsExactlyOnce()
		c.continues(false)
		c.outlets[gale.DefaultStream] = spoutOutlet(c, feed[T, int]{batches: source}, out.Schema, out.Record)
	})
}

// RegisterBolt adds a kind of bolt. An error marked with [gale.Permanent] makes a
// dead letter, and any other a retry. In an exactly-once job the bolt must have
// no effect but its emits, so there a sink is refused: see [RegisterCommitter].
func RegisterBolt[S, In, Out any, B gale.BasicBolt[In, Out]](r *Registry, name string, build func(S) (func(gale.Task) (B, error), error)) {
	in, out := record.MustMap[In](), record.MustMap[Out]()
	register(&r.bolts, name, build, func(c *component, prepare func(gale.Task) (B, error)) {
		if !c.exact {
			publish(c, gale.AddBasicBolt(c.t, c.name, structInput(c, in), prepare, c.parallelism()), out)
			return
		}
		if len(out.Schema.Fields) == 0 && c.promisesExact() {
			c.needsAtLeastOnce(nil, "this kind of sink writes outside the batch's commit; use another")
		}
		stream := gale.AddBasicBolt(c.t, c.name, structInput(c, in), func(task gale.Task) (rejecting[In, Out], error) {
			bolt, err := prepare(task)
			return rejecting[In, Out]{bolt}, err
		}, c.parallelism())
		c.collectRejects(stream, record.Schema{})
		publish(c, stream, out)
	})
}

// RegisterCommitter adds a kind of bolt that writes in the commit phase of
// exactly-once jobs. It sets a bad record aside with [txn.Reject].
func RegisterCommitter[S, In, Out any, B txn.BatchBolt[In, Out]](r *Registry, name string, build func(S) (func(gale.Task) (func(txn.Attempt) B, error), error)) {
	in, out := record.MustMap[In](), record.MustMap[Out]()
	register(&r.bolts, name, build, func(c *component, prepare func(gale.Task) (func(txn.Attempt) B, error)) {
		c.needsExactlyOnce()
		c.commits = true
		stream := txn.AddCommitter(c.t, c.name, structInput(c, in), prepare, c.parallelism())
		c.collectRejects(stream, record.Schema{})
		publish(c, stream, out)
	})
}

func publish[T any](c *component, stream gale.Stream[T], m *record.Mapping[T]) {
	if c.sink = len(m.Schema.Fields) == 0; !c.sink {
		c.outlets[gale.DefaultStream] = convertedOutlet(stream, m.Schema, m.Record)
	}
}

func structInput[T any](c *component, m *record.Mapping[T]) gale.Input[T] {
	c.refusePartial()
	slots := make([]int, len(m.Schema.Fields))
	for i, want := range m.Schema.Fields {
		have, ok := c.in.Find(want.Name)
		switch slots[i] = have.Slot; {
		case c.blind:
		case !ok:
			c.complain(nil, "it needs the field %q, which its input does not have; %s", want.Name, suggest.Hint(want.Name, c.in.Names()))
		case have.Type != want.Type && want.Type != record.Text && (have.Type != record.Int || want.Type != record.Decimal):
			c.complain(nil, "it needs the field %q as %v, and gets it as %v; give it that type where it is read", want.Name, want.Type, have.Type)
		case have.Optional && !want.Optional:
			c.complain(nil, `it needs the field %q never to be null; give it a type without "?" where it is read, or a default with ?? in a map`, want.Name)
		}
	}
	return gale.Convert(c.input(nil), func(r record.Record) T { return m.Struct(r, slots) })
}

// rejecting makes a dead letter of a permanent error, which in a batch would end the run.
type rejecting[In, Out any] struct{ bolt gale.BasicBolt[In, Out] }

func (r rejecting[In, Out]) Execute(ctx context.Context, in In, out *gale.Emitter[Out]) error {
	err := r.bolt.Execute(ctx, in, out)
	if errors.Is(err, gale.ErrPermanent) {
		return txn.Reject(ctx, out, gale.DeadLetter{Stream: out.Source().Stream, Value: in, Cause: err})
	}
	return err
}

func (r rejecting[In, Out]) Close() error {
	if closer, ok := r.bolt.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
