package txn

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/jobshape"
	"github.com/gale/gale/internal/txnrun"
)

// rebuildSuffix ends the topology's name in the lanes that read the input again.
const rebuildSuffix = " (rebuild)"

// Reading is what a [Rebuild], [Timed] or a job that was reset asks of a source, over its own settings.
type Reading struct {
	ToEnd     bool // end at the input that is there now
	FromStart bool // with no stored position, start at the beginning
	Timed     bool // say what time needs in each [Part]; known only from the context of a Read or a Reread
}

// ReadingOf takes the context of a source's task, or of a call to it.
func ReadingOf(ctx context.Context) Reading {
	p := passOf(ctx)
	return Reading{ToEnd: p.spouts != nil, FromStart: p.rereads || jobshape.NotesOf(ctx).FromStart, Timed: txnrun.IsTimed(ctx)}
}

// Rebuilt is a result that [Rebuild] has made anew.
type Rebuilt struct {
	Kind, Name string
	Kept       string // where its former contents are, if it had any
}

// Rebuild empties the results that a [*ChangeError] would name, and any more that are named
// here, and fills them from all the input that is still there. Other results get only new
// input, once. Run is the topology's Run method; it is called several times, and each source
// must end: see [ReadingOf]. If there are other results, it returns only once no input has come during a pass.
//
// After an error, call it again: until it has finished, the topology refuses to run.
func Rebuild(ctx context.Context, run func(context.Context) error, names ...string) ([]Rebuilt, error) {
	b := &rebuild{forget: jobshape.NotesOf(ctx).ForgetLetters}
	err := survey(ctx, run, func(ctx context.Context, r *results, plan gale.Plan) error {
		if err := b.choose(r, plan, names); err != nil {
			return err
		}
		return b.begin(ctx, r)
	})
	if err != nil || len(b.chosen) == 0 {
		return nil, err
	}
	if err := b.fill(ctx, run); err != nil {
		return nil, err
	}
	// The stores are those of a run, so this needs one too.
	return b.rebuilt, survey(ctx, run, b.finish)
}

// rebuild reads the input again in lanes of its own, which feed only the chosen results.
//
// Where those are all of a spout's results, the new lanes then take the place of the old.
// Otherwise the old go on feeding the rest, and both must end at the same place. Positions
// cannot be compared, so they take turns at reading to the end until the old find nothing new.
type rebuild struct {
	forget  func(ctx context.Context, components []string) error
	chosen  []*declaration
	rebuilt []Rebuilt
	// behind runs the spouts' own lanes, and again the new ones.
	behind, again pass
}

func (b *rebuild) choose(r *results, plan gale.Plan, names []string) error {
	all := r.of("")
	for _, name := range names {
		if !slices.ContainsFunc(all, func(d *declaration) bool { return d.Name == name && d.Clear != nil }) {
			return fmt.Errorf("txn: %q writes no table %q", plan.Name, name)
		}
	}
	for _, d := range all {
		if d.problem != nil && !d.problem.Doubt && d.Clear == nil {
			return d.refusal()
		}
		if d.Clear != nil && slices.ContainsFunc(all, func(other *declaration) bool {
			return other.Case.Result.SamePlace(d.Case.Result) && (other.problem != nil || slices.Contains(names, other.Name))
		}) {
			b.chosen = append(b.chosen, d)
		}
	}
	if err := b.chooseWithState(r); err != nil {
		return err
	}
	return b.divide(plan, r.stateful)
}

// chooseWithState adds all the results of a lane whose keyed state must be made anew. That
// cannot be done for some of them alone, since the lane that goes on needs the state that is its own.
func (b *rebuild) chooseWithState(r *results) error {
	for _, component := range slices.Sorted(maps.Keys(r.stateful)) {
		bolt := r.stateful[component]
		below := r.of(bolt.spout)
		if !bolt.changed && !slices.ContainsFunc(below, func(d *declaration) bool { return slices.Contains(b.chosen, d) }) {
			continue
		}
		if len(below) == 0 || slices.ContainsFunc(below, func(d *declaration) bool { return d.Clear == nil }) {
			return fmt.Errorf("txn: the state of %q can be made anew only with all the results of %q, and those are not all tables; delete them and reset the state", component, bolt.spout)
		}
		for _, d := range below {
			if !slices.Contains(b.chosen, d) {
				b.chosen = append(b.chosen, d)
			}
		}
	}
	return nil
}

// divide says what each of the two passes runs.
func (b *rebuild) divide(plan gale.Plan, stateful map[string]statefulBolt) error {
	b.behind = pass{spouts: map[string]bool{}, idle: map[string]bool{}, quiet: map[string]bool{}}
	b.again = pass{spouts: map[string]bool{}, idle: map[string]bool{}, quiet: map[string]bool{}, rereads: true}
	for _, d := range b.chosen {
		b.behind.idle[d.task.Component], b.again.spouts[d.spout.Spout] = true, true
	}
	levels, _ := txnrun.Levels(plan)
	feedsChosen, feedsOthers := maps.Clone(b.behind.idle), map[string]bool{}
	for _, c := range slices.Backward(plan.Components) {
		chosen, letters := b.behind.idle[c.Name], takesOnlyLetters(plan, c.Name)
		for _, e := range plan.Edges {
			if e.From == c.Name && e.Grouping != gale.GroupingControl && e.Stream != string(DeadLetters) {
				feedsChosen[c.Name] = feedsChosen[c.Name] || feedsChosen[e.To]
				feedsOthers[c.Name] = feedsOthers[c.Name] || feedsOthers[e.To]
			}
		}
		if _, keyed := stateful[c.Name]; c.Kind == gale.KindCommitter && !keyed {
			if feedsChosen[c.Name] && !chosen {
				return fmt.Errorf("txn: what is to be rebuilt is fed by the committer %q, which cannot run twice; delete all results and reset the state", c.Name)
			}
			feedsOthers[c.Name] = feedsOthers[c.Name] || !chosen
			b.again.idle[c.Name] = !chosen && (!letters || b.forget == nil)
			spout := levels[c.Name].Spout
			switch keyed := slices.ContainsFunc(slices.Collect(maps.Values(stateful)), func(s statefulBolt) bool { return s.spout == spout }); {
			case !b.again.idle[c.Name] || !b.again.spouts[spout]:
			case !keyed:
				b.behind.spouts[spout] = true
			case !letters:
				return fmt.Errorf("txn: keyed state is to be made anew, and the committer %q cannot run twice; delete all results and reset the state", c.Name)
			}
		}
		if own := feedsChosen[c.Name] && !feedsOthers[c.Name]; !own {
			b.again.quiet[c.Name] = true
		} else if b.forget != nil {
			b.behind.quiet[c.Name] = true
		}
	}
	return nil
}

// begin stops all who write the chosen results, notes that those are not whole, and empties them.
func (b *rebuild) begin(ctx context.Context, r *results) error {
	for _, d := range b.chosen {
		d.Case.Result.Rebuild = jobshape.Begun
	}
	for _, d := range firstOfEachSpout(b.chosen) {
		err := fence(ctx, d.store, d.spout)
		if err == nil {
			err = d.store.Reset(ctx, d.spout.Topology+rebuildSuffix)
		}
		if err == nil {
			err = d.store.SaveShape(ctx, d.spout, r.next(d.Spout).Encode())
		}
		if err != nil {
			return err
		}
	}
	for _, d := range b.chosen {
		if !slices.ContainsFunc(b.rebuilt, func(done Rebuilt) bool { return done.Name == d.Name }) {
			kept, err := d.empty(ctx)
			if b.rebuilt = append(b.rebuilt, Rebuilt{d.Kind, d.Name, kept}); err != nil {
				return err
			}
		}
	}
	if len(b.behind.quiet) == 0 {
		return nil
	}
	return b.forget(ctx, slices.Sorted(maps.Keys(b.behind.quiet)))
}

func (d *declaration) empty(ctx context.Context) (kept string, err error) {
	// Another topology has emptied it, and may have put its own share back.
	if d.Recorded != nil && d.Recorded.Rebuild == jobshape.Owed && !d.problem.Shared && d.Mixed() == nil {
		return "", nil
	}
	for _, f := range d.Feeders {
		if f.Result != nil {
			if err := fence(ctx, d.store, laneOf(f.Name)); err != nil {
				return "", err
			}
		}
	}
	if err := d.oweOthers(ctx); err != nil {
		return "", err
	}
	return d.Clear(ctx)
}

func fence(ctx context.Context, store Store, spout Lane) error {
	lanes, err := lanesOf(ctx, store, spout)
	for _, lane := range lanes {
		if err == nil {
			_, err = store.Claim(ctx, lane.Lane)
		}
	}
	return err
}

func (b *rebuild) fill(ctx context.Context, run func(context.Context) error) error {
	if len(b.behind.spouts) == 0 {
		return b.again.run(ctx, run)
	}
	for before, rounds := int64(-1), 0; ; rounds++ {
		var batches int64
		err := b.behind.run(ctx, run)
		if err == nil {
			err = survey(ctx, run, func(_ context.Context, r *results, _ gale.Plan) error {
				for _, d := range firstOfEachSpout(r.of("")) {
					batches += d.Spout.Batches
				}
				return nil
			})
		}
		if err != nil || batches == before {
			return err
		}
		if before = batches; rounds == 3 {
			b.chosen[0].task.Logger.Warn("all results are up to date, and the rebuild ends at the first pause in the input")
		}
		if err := b.again.run(ctx, run); err != nil {
			return err
		}
	}
}

func (b *rebuild) finish(ctx context.Context, r *results, _ gale.Plan) error {
	for _, d := range firstOfEachSpout(r.of("")) {
		if !b.again.spouts[d.spout.Spout] {
			continue
		}
		var err error
		shape, again := r.next(d.Spout), Lane{Topology: d.spout.Topology + rebuildSuffix, Spout: d.spout.Spout}
		if b.behind.spouts[d.spout.Spout] {
			err = d.store.SaveShape(ctx, d.spout, shape.Encode())
		} else if err = d.store.SaveShape(ctx, again, shape.Restarted().Encode()); err == nil {
			err = d.store.Rename(ctx, again, d.spout)
		}
		if err != nil {
			return err
		}
	}
	for _, d := range firstOfEachSpout(r.of("")) {
		if err := d.store.Reset(ctx, d.spout.Topology+rebuildSuffix); err != nil {
			return err
		}
	}
	return nil
}

// adapt returns a bolt's instance as the pass wants it. An idle one has no newBolt.
func adapt[In, Out any](p pass, task gale.Task, newBolt func(Attempt) BatchBolt[In, Out]) func(Attempt) BatchBolt[In, Out] {
	if newBolt == nil {
		newBolt = func(Attempt) BatchBolt[In, Out] { return idleBolt[In, Out]{task} }
	}
	if len(p.quiet) == 0 || !takesOnlyLetters(task.Plan(), task.Component) {
		return newBolt
	}
	return func(a Attempt) BatchBolt[In, Out] { return quietBolt[In, Out]{newBolt(a), p.quiet} }
}

// quietBolt passes over the dead letters of some components.
type quietBolt[In, Out any] struct {
	BatchBolt[In, Out]
	quiet map[string]bool
}

func (b quietBolt[In, Out]) Execute(ctx context.Context, in In, out *gale.Emitter[Out]) error {
	if b.quiet[out.Source().Component] {
		return nil
	}
	return b.BatchBolt.Execute(ctx, in, out)
}

func (b quietBolt[In, Out]) Contained() bool {
	inner, ok := b.BatchBolt.(Contained)
	return ok && inner.Contained()
}

// idleBolt stands in for a committer that this pass leaves out.
type idleBolt[In, Out any] struct{ task gale.Task }

func (b idleBolt[In, Out]) Execute(_ context.Context, in In, _ *gale.Emitter[Out]) error {
	if letter, ok := any(in).(gale.DeadLetter); ok {
		b.task.Logger.Warn("the rebuild leaves out a bad record", "component", letter.Component, "origin", letter.Origin, "cause", letter.Cause)
	}
	return nil
}

func (idleBolt[In, Out]) Contained() bool { return true }

func (idleBolt[In, Out]) FinishBatch(context.Context, *gale.Emitter[Out]) error { return nil }
