package txnrun

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/jobshape"
)

// rebuildSuffix ends the topology's name in the lanes that read the input again.
const rebuildSuffix = " (rebuild)"

// Rebuilt is txn.Rebuilt.
type Rebuilt struct{ Kind, Name, Kept string }

// Rebuild is txn.Rebuild.
func Rebuild(ctx context.Context, run func(context.Context) error, names ...string) ([]Rebuilt, error) {
	b := &rebuild{forget: jobshape.NotesOf(ctx).ForgetLetters}
	err := survey(ctx, run, func(ctx context.Context, r *Results, plan gale.Plan) error {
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
	behind, again Pass
}

func (b *rebuild) choose(r *Results, plan gale.Plan, names []string) error {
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
func (b *rebuild) chooseWithState(r *Results) error {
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
	b.behind = Pass{spouts: map[string]bool{}, idle: map[string]bool{}, quiet: map[string]bool{}}
	b.again = Pass{spouts: map[string]bool{}, idle: map[string]bool{}, quiet: map[string]bool{}, rereads: true}
	for _, d := range b.chosen {
		b.behind.idle[d.task.Component], b.again.spouts[d.spout.Spout] = true, true
	}
	levels, _ := Levels(plan)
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
func (b *rebuild) begin(ctx context.Context, r *Results) error {
	for _, d := range b.chosen {
		d.Case.Result.Rebuild = jobshape.Begun
	}
	for _, d := range firstOfEachSpout(b.chosen) {
		err := d.store.Fence(ctx, d.spout)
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
			if err := d.store.Fence(ctx, laneOf(f.Name)); err != nil {
				return "", err
			}
		}
	}
	if err := d.oweOthers(ctx); err != nil {
		return "", err
	}
	return d.Clear(ctx)
}

func (b *rebuild) fill(ctx context.Context, run func(context.Context) error) error {
	if len(b.behind.spouts) == 0 {
		return b.again.run(ctx, run)
	}
	for before, rounds := int64(-1), 0; ; rounds++ {
		var batches int64
		err := b.behind.run(ctx, run)
		if err == nil {
			err = survey(ctx, run, func(_ context.Context, r *Results, _ gale.Plan) error {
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

func (b *rebuild) finish(ctx context.Context, r *Results, _ gale.Plan) error {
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

// statefulBolt is what a rebuild needs to know of one.
type statefulBolt struct {
	spout   string
	changed bool
}

// NoteState tells a rebuild of a stateful bolt.
func (r *Results) NoteState(component, spout string, changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stateful[component] = statefulBolt{spout, changed}
}

// StateChanged is txn.StateChanged. It returns nil in an ordinary run, which must be refused.
func (r *Results) StateChanged(task gale.Task, problem error) error {
	pass := PassOf(task.Context())
	switch spout := SpoutAbove(task).Spout; {
	case pass.survey == nil && pass.spouts == nil:
		return nil
	case pass.spouts[spout]:
		return problem
	default:
		r.NoteState(task.Component, spout, true)
		return ErrSurveyed
	}
}
