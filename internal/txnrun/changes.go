package txnrun

import (
	"context"
	"fmt"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/jobshape"
)

// Accept is txn.Accept.
func Accept(ctx context.Context, run func(context.Context) error) (accepted []string, err error) {
	err = survey(ctx, run, func(ctx context.Context, r *Results, _ gale.Plan) error {
		all := r.of("")
		for _, d := range all {
			if d.problem == nil {
				continue
			}
			accepted = append(accepted, d.problem.Text)
			d.Case.Result.Shared = d.Case.Result.Shared || d.problem.Shared
			if d.Accept == nil {
				continue
			}
			if err := d.Accept(ctx, d.Case.Result.Marker); err != nil {
				return err
			}
		}
		for _, d := range firstOfEachSpout(all) {
			if err := r.record(ctx, d.store, d.spout); err != nil {
				return err
			}
		}
		return nil
	})
	return accepted, err
}

func firstOfEachSpout(all []*declaration) (first []*declaration) {
	for _, d := range all {
		if !slices.ContainsFunc(first, func(other *declaration) bool { return other.spout == d.spout }) {
			first = append(first, d)
		}
	}
	return first
}

// Rename is txn.Rename.
func Rename(ctx context.Context, run func(context.Context) error, from string) (renamed map[Lane]Lane, err error) {
	renamed = map[Lane]Lane{}
	err = survey(ctx, run, func(ctx context.Context, r *Results, plan gale.Plan) error {
		// Spouts that have kept their names go first, so that no other takes their progress.
		for _, sameName := range []bool{true, false} {
			for _, c := range plan.Components {
				store := r.shapesOf(c.Name)
				if store == nil || HostOf(r.topology, c.Name) != c.Name { // it moves with its lane
					continue
				}
				to := Lane{Topology: plan.Name, Spout: c.Name}
				old, err := r.formerSelf(ctx, store, to, plan, from, sameName)
				if err == nil && old != nil {
					renamed[laneOf(old.Name)], err = to, rename(ctx, store, *old, to)
				}
				if err != nil {
					return err
				}
			}
		}
		if len(renamed) == 0 {
			return fmt.Errorf("txn: no progress under the name %q can go to %q: there is none, or its spouts have their own", from, plan.Name)
		}
		return nil
	})
	return renamed, err
}

// formerSelf finds the progress that belongs to a spout which has none.
func (r *Results) formerSelf(ctx context.Context, store Shapes, spout Lane, plan gale.Plan, from string, sameName bool) (*jobshape.Spout, error) {
	own, others, err := readSpouts(ctx, store, spout)
	if err != nil || own.Batches > 0 {
		return nil, err
	}
	others = slices.DeleteFunc(others, func(old jobshape.Spout) bool {
		_, present := plan.Component(old.Spout)
		named := old.Topology == from && from != spout.Topology || old.Topology == spout.Topology && old.Spout == from && !present
		return !named || old.Batches == 0 || sameName && old.Spout != spout.Spout
	})
	if !sameName {
		others = jobshape.Likeliest(others, r.inputs[spout.Spout])
	}
	if len(others) > 1 {
		return nil, fmt.Errorf("txn: %q could be either %q or %q; rename the topology first, and then one spout at a time", spout, others[0].Name, others[1].Name)
	} else if len(others) == 0 {
		return nil, nil
	}
	return &others[0], nil
}

func rename(ctx context.Context, store Shapes, old jobshape.Spout, to Lane) error {
	if old.Version == 0 {
		if err := store.SaveShape(ctx, laneOf(old.Name), jobshape.Shape{Former: &old.Name}.Encode()); err != nil {
			return err
		}
	}
	return store.Rename(ctx, laneOf(old.Name), to)
}
