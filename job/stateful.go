package job

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/jobshape"
	"github.com/gale/gale/job/internal/keyed"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/txn"
)

// stateful is what is known of a bolt that keeps keyed state.
type stateful struct {
	columns  map[string]jobshape.Column // what its results are made from
	meaning  string
	grouping *grouping      // of a window or an aggregate
	sides    []*component   // of a join
	bounds   []record.Field // of a window: the start and the end
	running  bool           // it emits each change, and holds nothing back
	open     atomic.Int64   // the results of the run's provisional batch, or uncounted
}

const uncounted = -1

// keepsState goes by the settings alone, so it is known before anything is added.
func (c *component) keepsState() bool {
	switch s := c.own.(type) {
	case *windowSettings, *dedupeSettings, *joinSettings:
		return true
	case *aggregateSettings:
		return s.needWholeGroups() || c.oneOff && !s.Partial
	}
	return false
}

func (c *component) stateName() string { return cmp.Or(c.bolt.StateName, c.name) }

// beginStateful checks what all stateful bolts need. The function that it returns reports whether the bolt is still sound.
func (c *component) beginStateful(needsTime bool) (sound func() bool) {
	before := len(c.Mistakes)
	c.keyed = &stateful{columns: map[string]jobshape.Column{}}
	switch {
	case c.kafkaStore != nil:
		c.complain(nil, "Kafka cannot hold keyed state; make the job's state a SQLite file or a PostgreSQL URL")
	case c.parts:
		c.complain(nil, "its input is parts of an aggregate's totals, which it would take for whole rows; put a window in that aggregate's place")
	}
	for _, in := range c.inputs {
		if needsTime && !in.source.timed && !c.parts && !in.source.timeFaulty() {
			c.complain(&in.From, "the records of %q have no time; %s", in.From, in.source.timeHint())
		}
		if in.Grouping != "" || len(in.By) > 0 {
			c.complain(in.inputSettings, "a bolt with state groups its input by its own key; remove the grouping")
		}
	}
	for _, other := range c.all {
		if other != c && other.keyed != nil && other.stateName() == c.stateName() {
			c.complain(&c.bolt.StateName, "%q keeps its state under the name %q too; give one of them another", other.name, c.stateName())
		}
	}
	return func() bool { return len(c.Mistakes) == before && !c.blind && c.exact }
}

// needBounds refuses stored state that grows with the input, unless the job allows it.
func (c *component) needBounds(allowed bool, reason, remedy string) {
	if !allowed && !c.oneOff {
		c.complain(nil, `its state would grow without bound, since %s; %s, or allow it with "unbounded: true"`, reason, remedy)
	}
}

// trace says where a field of the input comes from.
func (c *component) trace(field string) jobshape.Column {
	if len(c.Mistakes) > 0 {
		return jobshape.Column{}
	}
	return newTracer().input(c, field)
}

// describe puts fields into words that change only if their values would.
func (c *component) describe(fields ...record.Field) string {
	var words []string
	for _, f := range fields {
		column := c.trace(f.Name)
		words = append(words, strings.Join(strings.Fields(fmt.Sprintln(f.Type, column.From, column.Every, column.Zone, column.Currency)), " "))
	}
	return strings.Join(words, " and ")
}

func (c *component) statefulBolt(meaning string) keyed.Bolt {
	var times []string
	for _, spout := range c.sources {
		if spout.clock != nil && c.timed {
			times = append(times, spout.clock.meaning)
		}
	}
	if slices.Sort(times); len(times) > 0 {
		meaning += ", at " + strings.Join(slices.Compact(times), " or ")
	}
	return keyed.Bolt{Topology: c.t, Name: c.name, StateName: c.stateName(), Meaning: strings.TrimPrefix(meaning, ", "), Parallelism: c.parallelism()}
}

func (c *component) keyedInput(keys *keyed.Keys) keyed.Input {
	return keyed.Input{Records: c.input(keys.Group), Keys: keys, Packer: keyed.NewPacker(c.in)}
}

// addResults puts the bolt that makes its records behind a stateful one.
func (c *component) addResults(added keyed.Added, out record.Schema, r ranking) {
	model, state := results{ranking: r, schema: out}, c.keyed
	stream := txn.AddBatchBolt(c.t, c.name+"/results", added.Outcomes, func(gale.Task) (func(txn.Attempt) *results, error) {
		state.open.Store(uncounted)
		return func(a txn.Attempt) *results {
			bolt := model
			if a.Time.Provisional {
				state.open.Store(0)
				bolt.count = &state.open
			}
			return &bolt
		}, nil
	})
	if state.sides != nil {
		c.outlets[string(unmatched)] = recordOutlet(unmatched.Of(stream), state.sides[0].in.WithoutRoles())
	}
	packers := []*keyed.Packer{keyed.NewPacker(c.taker(0).in), keyed.NewPacker(c.taker(len(c.inputs) - 1).in)}
	c.refused = func(value any) any {
		switch v := value.(type) {
		case keyed.Held:
			return packers[0].Unpack(v)
		case keyed.Side:
			if v.IsRight {
				return shownOnly{state.sides[1].in.Fields, packers[1].Unpack(v.Right)}
			}
			return shownOnly{state.sides[0].in.Fields, packers[0].Unpack(v.Left)}
		}
		return value
	}
	c.collectRejects(added.Stream, c.in)
	c.collectRejects(stream, out)
	state.meaning, c.unplaced = added.Meaning, false
	c.outlets[gale.DefaultStream] = recordOutlet(c.rankAcrossLanes(stream, out, r), out)
}

// checkState follows the adding of a component.
func (c *component) checkState() {
	if c.bolt != nil && c.keyed == nil {
		c.refuse("is for a bolt that keeps state, such as a window", map[string]any{"state_name": &c.bolt.StateName})
	}
	if above := c.holdsBack(); c.sink && !c.commits && !c.oneOff && len(above) > 0 {
		c.complain(nil, "it writes outside the batch's commit, and would get results of %q that a later run takes back; write them to a table, a file or a topic", above[0].name)
	}
}

// inJobTerms has the refusals of package state name the setting of a job file.
func inJobTerms(err error) error {
	switch e := err.(type) { //nolint:errorlint // it visits each error of the tree
	case *txn.ChangeError:
		e.Problem = renamedBolt.ReplaceAllString(e.Problem, `give it "state_name: $1"`)
	case interface{ Unwrap() []error }:
		for _, part := range e.Unwrap() {
			_ = inJobTerms(part)
		}
	case interface{ Unwrap() error }:
		_ = inJobTerms(e.Unwrap())
	}
	return err
}

var renamedBolt = regexp.MustCompile(`set Name to "([^"]*)" in its Func`)

// shownOnly is the value of a letter that cannot be replayed, since it is no input of its bolt's.
type shownOnly struct {
	fields []record.Field
	record record.Record
}

// holdsBack lists the bolts above a sink that may have results open when the input ends.
func (c *component) holdsBack() []*component {
	return slices.DeleteFunc(slices.Clone(c.belowState), func(bolt *component) bool { return bolt.keyed.running })
}

// noteOpen has the summary say what a sink lacks that cannot be corrected later.
func (c *component) noteOpen(where string) {
	above := c.holdsBack()
	if len(above) == 0 || c.oneOff || c.final || c.kind.name == "sql" {
		return
	}
	c.job.notes = append(c.job.notes, func() string {
		var counts []string
		for _, bolt := range above {
			if n := bolt.keyed.open.Load(); n > 0 {
				counts = append(counts, fmt.Sprintf("%d of %q", n, bolt.name))
			} else if n == uncounted && c.endedProvisionally() {
				counts = append(counts, fmt.Sprintf("the last of %q", bolt.name))
			}
		}
		if len(counts) == 0 {
			return ""
		}
		return fmt.Sprintf(`Results that more input could change are still open, and not in %s: %s. If no more will come, "gale run --final" closes them for good.`, where, strings.Join(counts, ", "))
	})
}

// endedProvisionally is for a run with no new input, which counts no open results.
func (c *component) endedProvisionally() bool {
	lanes, _ := c.job.Lanes(context.Background()) // the run has reported any fault of the store
	return slices.ContainsFunc(lanes, func(lane txn.LaneState) bool {
		t, _ := lane.Time()
		return lane.Lane.Spout == c.stage && t.Provisional
	})
}

// undoable is a wrapper around a committer that can undo a provisional batch.
type undoable[T any] struct {
	txn.Committer[T, gale.None]
	contained bool
}

func (undoable[T]) CanUndo()          {}
func (u undoable[T]) Contained() bool { return u.contained }

// asUndoable lets a wrapper take the provisional batches that the committer inside it would.
func asUndoable[T any](wrapper, inner txn.Committer[T, gale.None]) txn.Committer[T, gale.None] {
	if _, ok := inner.(txn.Undoable); ok {
		c, ok := inner.(txn.Contained)
		return undoable[T]{wrapper, ok && c.Contained()}
	}
	return wrapper
}
