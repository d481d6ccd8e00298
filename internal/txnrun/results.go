package txnrun

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/jobshape"
)

// declaration is a Result in the light of the state.
type declaration struct {
	Result
	jobshape.Case
	task    gale.Task
	spout   Lane
	store   Shapes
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
	return d.Inspect(ctx, marker)
}

func (d *declaration) refusal() error {
	e := Change{Problem: d.problem.Text, Undo: d.problem.Undo, CanRebuild: d.Clear != nil}
	switch from := d.problem.From; {
	case from == nil:
	case from.Topology == d.spout.Topology:
		e.RenamedFrom = from.Spout
	default:
		e.RenamedFrom = from.Topology
	}
	return d.Refuse(e)
}

// Results is where a topology's committers and coordinators meet. All tasks are
// prepared before any lane starts, so a coordinator finds all declarations here.
type Results struct {
	topology *gale.Topology
	inputs   map[string][]string // by spout
	// shapesOf looks each time, since a cluster or a job may replace a spout's store. It returns nil for one that keeps no shapes.
	shapesOf func(spout string) Shapes

	mu       sync.Mutex
	declared map[string]*declaration // by committer
	stateful map[string]statefulBolt
}

// ResultsOf returns a topology's, which the first call makes.
func ResultsOf(t *gale.Topology, shapesOf func(spout string) Shapes) *Results {
	empty := &Results{topology: t, inputs: map[string][]string{}, shapesOf: shapesOf, declared: map[string]*declaration{}, stateful: map[string]statefulBolt{}}
	return engine.Slot[*Results]("").GetOrSet((*engine.Topology)(t), empty)
}

func nameOf(spout Lane) jobshape.Name {
	return jobshape.Name{Topology: spout.Topology, Spout: spout.Spout}
}
func laneOf(name jobshape.Name) Lane { return Lane{Topology: name.Topology, Spout: name.Spout} }

// readSpouts returns one spout, and all the others but those that rebuilds read in.
func readSpouts(ctx context.Context, store Shapes, spout Lane) (own jobshape.Spout, others []jobshape.Spout, err error) {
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

func (r *Results) compare(ctx context.Context, d *declaration) error {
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
func (r *Results) of(spout string) (all []*declaration) {
	for _, component := range slices.Sorted(maps.Keys(r.declared)) {
		if d := r.declared[component]; spout == "" || d.spout.Spout == spout {
			all = append(all, d)
		}
	}
	return all
}

// AddInputs notes what a source in a spout's lane reads.
func (r *Results) AddInputs(spout string, inputs []string) {
	r.inputs[spout] = slices.Concat(r.inputs[spout], inputs)
}

// start runs before a spout's lanes. It returns the topology's name in them, or "" if none is to run.
func (r *Results) start(ctx context.Context, task gale.Task, spout string, stopping <-chan struct{}) (topology string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch p := PassOf(ctx); {
	case p.survey != nil:
		return "", p.survey(ctx, r, task.Plan())
	case p.spouts == nil:
	case !p.spouts[spout]:
		return "", nil
	default:
		return p.Topology(task.Topology), nil
	}
	shapes := r.shapesOf(spout)
	if shapes == nil {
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
func (r *Results) record(ctx context.Context, store Shapes, spout Lane) error {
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
		if d.Marker == nil && d.Note != nil && (d.Contents == jobshape.Emptied || d.Recorded == nil) && err == nil {
			err = d.Note(ctx)
		}
	}
	if next := r.next(own).Encode(); err == nil && (own.Version == 0 || !bytes.Equal(next, own.Encode())) {
		return store.SaveShape(ctx, spout, next)
	}
	return err
}

// next is the shape that the declarations give a spout. It needs mu.
func (r *Results) next(own jobshape.Spout) jobshape.Shape {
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

// takesOnlyLetters reports whether all that reaches a bolt has come through a DeadLetters stream.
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
