package txn

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/jobshape"
	"github.com/gale/gale/internal/retry"
	"github.com/gale/gale/internal/txnrun"
)

// Result describes what a committer writes, for [Declare]. Only Kind and Name are needed.
type Result struct {
	Kind, Name string // such as "table" and the table's name
	// Columns says how each column combines: "key", or a word such as "sum". It is empty if rows are only appended.
	Columns map[string]string
	// Marker names the record that the committer keeps of a spout's batches, outside the store.
	// The first name is kept when the topology, the spout or the bolt is renamed.
	Marker func(spout Lane) string

	// Inspect says what the result holds, or if it has a marker, whether that is [Missing].
	Inspect func(ctx context.Context, marker string) (Contents, error)
	// Accept takes the contents as right for the batches that the lanes have committed.
	Accept func(ctx context.Context, marker string, lanes []LaneState) error
	// Clear empties the result for [Rebuild], and says where it has kept what was in it, if anything.
	Clear func(ctx context.Context) (kept string, err error)
}

// Contents is what a [Result] holds.
type Contents int

// The contents.
const (
	Unknown = Contents(jobshape.Unknown) // it exists, or cannot be looked into
	Missing = Contents(jobshape.Missing) // it does not exist, and is not known to have held anything
	Empty   = Contents(jobshape.Empty)   // it has never held anything
	Emptied = Contents(jobshape.Emptied) // it has held something, and now is empty or gone
	Filled  = Contents(jobshape.Filled)
)

// Standing is what the state says of a [Result].
type Standing struct {
	// Marker is the name to use.
	Marker string
	// Doubt, if set, is the error to return if a lane's first batch would add to a value that exists.
	Doubt error
}

// ChangeError refuses a run that would count input twice, leave it out of a result, or mix
// two meanings in one. Nothing was read or written. [Accept] always lets the run go on.
type ChangeError struct {
	Problem string
	// Undo is the setting that keeps the stored meaning, where that is not simply the old one.
	Undo string
	// RenamedFrom, if set, is the name to give to [Rename].
	RenamedFrom string
	// CanRebuild says that [Rebuild] mends it.
	CanRebuild bool
}

func (e *ChangeError) Error() string {
	var ways []string
	if e.RenamedFrom != "" {
		ways = append(ways, fmt.Sprintf("if it was renamed, carry its progress over with txn.Rename from %q", e.RenamedFrom))
	}
	if e.Undo != "" {
		ways = append(ways, e.Undo)
	}
	if e.CanRebuild {
		ways = append(ways, "count the input again with txn.Rebuild")
	} else {
		ways = append(ways, "delete the results and reset the state to count again")
	}
	return fmt.Sprintf("%s; %s, or go on with the results as they are with txn.Accept", e.Problem, strings.Join(ways, ", or "))
}

// Declare, called in a committer's prepare before that changes anything, compares what it
// writes with what the state has recorded. Return its error, which is usually a [*ChangeError].
// The ready committers call it. It compares nothing unless the store is a [ShapeStore], and
// nothing for a committer of dead letters.
func Declare(task gale.Task, result Result) (Standing, error) {
	d := &declaration{Result: result, task: task}
	levels, _ := txnrun.Levels(task.Plan())
	d.spout = Lane{Topology: task.Topology, Spout: levels[task.Component].Spout}
	d.describe()
	p := preparationOf(task)
	if p == nil || takesOnlyLetters(task.Plan(), task.Component) || passOf(task.Context()).rereads {
		return Standing{Marker: d.Case.Result.Marker}, nil
	}
	if d.store, _ = p.results.storeOf(d.spout.Spout).(ShapeStore); d.store == nil {
		return Standing{Marker: d.Case.Result.Marker}, nil
	}
	if err := persistIn(task.Context(), task, func(ctx context.Context) error { return p.results.compare(ctx, d) }); err != nil {
		return Standing{}, err
	}
	standing := Standing{Marker: d.Case.Result.Marker}
	switch {
	case passOf(task.Context()).survey != nil:
		p.surveyed = true
		return standing, errSurveyed
	case d.problem == nil:
	case d.problem.Doubt:
		standing.Doubt = d.refusal()
	default:
		return standing, d.refusal()
	}
	return standing, nil
}

var errSurveyed = errors.New("txn: this run only looks at the results")

func persistIn(ctx context.Context, task gale.Task, call func(context.Context) error) error {
	return retry.Outages(ctx, task.SetOutage, func() error { return txnrun.InTime(ctx, task.MessageTimeout, call) })
}

// declaration is a Result in the light of the state.
type declaration struct {
	Result
	jobshape.Case
	task    gale.Task
	spout   Lane
	store   ShapeStore
	problem *jobshape.Problem
}

// describe puts the committer's account together with the job file's.
func (d *declaration) describe() {
	notes := jobshape.NotesOf(d.task.Context())
	d.Stateless = notes.Stateless[d.spout.Spout]
	r := jobshape.Result{Kind: d.Kind, Name: d.Name, Component: d.task.Component}
	if d.Marker != nil {
		r.Marker = d.Marker(d.spout)
	}
	if meaning := notes.Meanings[r.Component]; d.Marker != nil {
		r.Records, r.Columns = meaning.Records, meaning.Columns
	} else if len(d.Columns) > 0 {
		r.Records, r.Columns = meaning.Records, map[string]jobshape.Column{}
		for name, how := range d.Columns {
			column := meaning.Columns[name]
			column.How = how
			r.Columns[name] = column
		}
	}
	d.Case.Result = r
}

func (d *declaration) inspect(ctx context.Context, marker string) (jobshape.Contents, error) {
	if d.Inspect == nil {
		return jobshape.Unknown, nil
	}
	contents, err := d.Inspect(ctx, marker)
	return jobshape.Contents(contents), err
}

func (d *declaration) refusal() *ChangeError {
	e := &ChangeError{Problem: d.problem.Text, Undo: d.problem.Undo, CanRebuild: d.Clear != nil}
	switch from := d.problem.From; {
	case from == nil:
	case from.Topology == d.spout.Topology:
		e.RenamedFrom = from.Spout
	default:
		e.RenamedFrom = from.Topology
	}
	return e
}

// results is where a topology's committers and coordinators meet. All tasks are
// prepared before any lane starts, so a coordinator finds all declarations here.
type results struct {
	topology *gale.Topology
	inputs   map[string][]string // by spout

	mu       sync.Mutex
	declared map[string]*declaration // by committer
}

func resultsOf(t *gale.Topology) *results {
	empty := &results{topology: t, inputs: map[string][]string{}, declared: map[string]*declaration{}}
	return engine.Slot[*results]("").GetOrSet((*engine.Topology)(t), empty)
}

func nameOf(spout Lane) jobshape.Name {
	return jobshape.Name{Topology: spout.Topology, Spout: spout.Spout}
}
func laneOf(name jobshape.Name) Lane { return Lane{Topology: name.Topology, Spout: name.Spout} }

// readSpouts returns one spout, and all the others but those that rebuilds read in.
func readSpouts(ctx context.Context, store ShapeStore, spout Lane) (own jobshape.Spout, others []jobshape.Spout, err error) {
	own.Name = nameOf(spout)
	states, err := store.Spouts(ctx)
	for _, state := range states {
		s := jobshape.Spout{Name: nameOf(state.Spout), Batches: state.Batches}
		if s.Shape, err = jobshape.Decode(s.Name, state.Shape); err != nil {
			break
		}
		if s.Name == own.Name {
			own = s
		} else if !strings.HasSuffix(s.Topology, rebuildSuffix) {
			others = append(others, s)
		}
	}
	return own, others, err
}

func (r *results) compare(ctx context.Context, d *declaration) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	own, others, err := readSpouts(ctx, d.store, d.spout)
	if err != nil {
		return err
	}
	plan, result := d.task.Plan(), &d.Case.Result
	present := func(component string) bool { _, ok := plan.Component(component); return ok }
	d.Spout, d.Inputs, d.Feeders = own, r.inputs[own.Spout], nil
	d.Recorded = own.Match(*result, present, func(component string) bool {
		return slices.ContainsFunc(r.of(d.spout.Spout), func(other *declaration) bool {
			return other.task.Component != result.Component && other.Recorded != nil && other.Recorded.Component == component &&
				(result.Marker != "" || other.Recorded.SamePlace(*result))
		})
	})
	if d.Recorded != nil {
		result.Marker, result.Shared = d.Recorded.Marker, d.Recorded.Shared
	} else if own.Former != nil && d.Marker != nil {
		result.Marker = d.Marker(laneOf(*own.Former))
	} else if d.Marker != nil {
		result.Marker = jobshape.FreeMarker(d.Marker(d.spout), append(others, own))
	}
	if d.Contents, err = d.inspect(ctx, result.Marker); err != nil {
		return err
	}
	for _, other := range others {
		if err := d.addFeeder(ctx, jobshape.Feeder{Spout: other, Present: other.Topology == own.Topology && present(other.Spout)}); err != nil {
			return err
		}
	}
	d.problem = d.Problem()
	r.declared[result.Component] = d
	return nil
}

// addFeeder notes a spout if it writes to the same place, or nothing says where it writes.
func (d *declaration) addFeeder(ctx context.Context, f jobshape.Feeder) error {
	add := func(result *jobshape.Result, same bool, marker func() string) error {
		if d.Marker != nil {
			contents, err := d.inspect(ctx, marker())
			if same = contents != jobshape.Missing; err != nil {
				return err
			}
		}
		if f.Result = result; same {
			d.Feeders = append(d.Feeders, f)
		}
		return nil
	}
	if f.Unrecorded() {
		return add(nil, true, func() string { return d.Marker(laneOf(*cmp.Or(f.Former, &f.Name))) })
	}
	for i, result := range f.Results {
		if result.Kind == d.Kind {
			if err := add(&f.Results[i], result.Name == d.Name, func() string { return result.Marker }); err != nil {
				return err
			}
		}
	}
	return nil
}

// of returns the declarations below a spout, or with "" below all, by committer. It needs mu.
func (r *results) of(spout string) (all []*declaration) {
	for _, component := range slices.Sorted(maps.Keys(r.declared)) {
		if d := r.declared[component]; spout == "" || d.spout.Spout == spout {
			all = append(all, d)
		}
	}
	return all
}

// storeOf looks each time, since a cluster or a job may replace a spout's store.
func (r *results) storeOf(spout string) Store {
	store := engine.Slot[Store](spout).Get((*engine.Topology)(r.topology))
	return store
}

// start runs before a spout's lanes. It returns the topology's name in them, or "" if none is to run.
func (r *results) start(ctx context.Context, task gale.Task, spout string, stopping <-chan struct{}) (topology string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch p := passOf(ctx); {
	case p.survey != nil:
		return "", p.survey(ctx, r, task.Plan())
	case p.spouts == nil:
	case !p.spouts[spout]:
		return "", nil
	case p.rereads:
		return task.Topology + rebuildSuffix, nil
	default:
		return task.Topology, nil
	}
	shapes, ok := r.storeOf(spout).(ShapeStore)
	if !ok {
		return task.Topology, nil
	}
	err = persistIn(ctx, task, func(ctx context.Context) error {
		select {
		case <-stopping: // a run that is stopped meanwhile need not sit out an outage
			topology = ""
			return nil
		default:
			topology = task.Topology
			return r.record(ctx, shapes, Lane{Topology: topology, Spout: spout})
		}
	})
	return topology, err
}

// record saves a spout's shape, if that has changed. It needs mu.
func (r *results) record(ctx context.Context, store ShapeStore, spout Lane) error {
	own, _, err := readSpouts(ctx, store, spout)
	if err != nil {
		return err
	}
	declared := r.of(spout.Spout)
	for _, d := range declared {
		if d.Contents == jobshape.Emptied {
			err = cmp.Or(err, d.oweOthers(ctx))
		}
		// What it holds is noted now, or emptying it before the next batch would not show.
		if d.Marker == nil && d.Accept != nil && (d.Contents == jobshape.Emptied || d.Recorded == nil) && err == nil {
			err = d.Accept(ctx, "", nil)
		}
	}
	if next := r.next(own).Encode(); err == nil && (own.Version == 0 || !bytes.Equal(next, own.Encode())) {
		return store.SaveShape(ctx, spout, next)
	}
	return err
}

// next is the shape that the declarations give a spout. It needs mu.
func (r *results) next(own jobshape.Spout) jobshape.Shape {
	declared := r.of(own.Spout)
	var results []jobshape.Result
	for _, d := range declared {
		results = append(results, d.Case.Result)
	}
	return own.Next(r.inputs[own.Spout], results, func(old jobshape.Result) bool {
		is := func(other *jobshape.Result) bool {
			return other != nil && other.Component == old.Component && other.SamePlace(old)
		}
		return slices.ContainsFunc(declared, func(d *declaration) bool { return is(d.Recorded) || is(&d.Case.Result) })
	})
}

// oweOthers tells the other topologies that feed a result that their share of it is gone.
func (d *declaration) oweOthers(ctx context.Context) error {
	for _, f := range d.Feeders {
		if f.Result == nil || f.Batches == 0 || f.Present && f.Result.Left == nil {
			continue
		}
		other, _, err := readSpouts(ctx, d.store, laneOf(f.Name))
		if err != nil {
			return err
		}
		for i := range other.Results {
			if other.Results[i].SamePlace(d.Case.Result) {
				other.Results[i].Rebuild = jobshape.Owed
			}
		}
		if err := d.store.SaveShape(ctx, laneOf(f.Name), other.Encode()); err != nil {
			return err
		}
	}
	return nil
}

// takesOnlyLetters reports whether all that reaches a bolt has come through a [DeadLetters] stream.
func takesOnlyLetters(plan gale.Plan, bolt string) bool {
	letters := map[string]bool{}
	for _, c := range plan.Components {
		inputs, others := 0, 0
		for _, e := range plan.Edges {
			if e.To == c.Name && e.Grouping != gale.GroupingControl {
				if inputs++; e.Stream != string(DeadLetters) && !letters[e.From] {
					others++
				}
			}
		}
		if letters[c.Name] = inputs > 0 && others == 0; c.Name == bolt {
			break
		}
	}
	return letters[bolt]
}
