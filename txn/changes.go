package txn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/jobshape"
	"github.com/gale/gale/internal/txnrun"
)

// pass makes a run serve [Rename], [Accept] or [Rebuild]. The zero value is an ordinary run.
type pass struct {
	// survey is called, in place of any lane, once all results are declared.
	survey func(context.Context, *results, gale.Plan) error

	spouts  map[string]bool // those that read
	rereads bool            // from the start, in lanes of their own
	idle    map[string]bool // committers that write nothing
	quiet   map[string]bool // components whose dead letters the other pass makes
}

type passKey struct{}

func passOf(ctx context.Context) pass {
	p, _ := ctx.Value(passKey{}).(pass)
	return p
}

func (p pass) run(ctx context.Context, run func(context.Context) error) error {
	return run(context.WithValue(ctx, passKey{}, p))
}

// survey prepares a topology, and calls f while the committers are connected. Nothing is read.
func survey(ctx context.Context, run func(context.Context) error, f func(context.Context, *results, gale.Plan) error) error {
	var once sync.Once
	outcome := errors.New("txn: the topology has no batch spout, and so no state")
	err := pass{survey: func(ctx context.Context, r *results, plan gale.Plan) error {
		once.Do(func() { outcome = f(ctx, r, plan) })
		return nil
	}}.run(ctx, run)
	if err != nil {
		return err
	}
	return outcome
}

// Accept records the topology as it is now, and takes its results as they are: what a
// [*ChangeError] has said is so, and is wanted. It returns the problems that it has
// accepted. Run is the topology's Run method; it is called, and reads nothing.
func Accept(ctx context.Context, run func(context.Context) error) (accepted []string, err error) {
	err = survey(ctx, run, func(ctx context.Context, r *results, _ gale.Plan) error {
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
			lanes, err := lanesOf(ctx, d.store, d.spout)
			if err == nil {
				err = d.Accept(ctx, d.Case.Result.Marker, lanes)
			}
			if err != nil {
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

func lanesOf(ctx context.Context, store Store, spout Lane) ([]LaneState, error) {
	lanes, err := store.Lanes(ctx, spout.Topology)
	return slices.DeleteFunc(lanes, func(l LaneState) bool { return l.Lane.Spout != spout.Spout }), err
}

func firstOfEachSpout(all []*declaration) (first []*declaration) {
	for _, d := range all {
		if !slices.ContainsFunc(first, func(other *declaration) bool { return other.spout == d.spout }) {
			first = append(first, d)
		}
	}
	return first
}

// Rename carries progress over to a topology that has been renamed, or one of whose spouts
// has. From is the old name of the topology or of the spout. It returns the new name of
// each spout by its old one. Run is the topology's Run method; it is called, and reads nothing.
func Rename(ctx context.Context, run func(context.Context) error, from string) (renamed map[Lane]Lane, err error) {
	renamed = map[Lane]Lane{}
	err = survey(ctx, run, func(ctx context.Context, r *results, plan gale.Plan) error {
		// Spouts that have kept their names go first, so that no other takes their progress.
		for _, sameName := range []bool{true, false} {
			for _, c := range plan.Components {
				store, ok := engine.Slot[Store](c.Name).Get((*engine.Topology)(r.topology)).(ShapeStore)
				if !ok || txnrun.HostOf(r.topology, c.Name) != c.Name { // it moves with its lane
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
func (r *results) formerSelf(ctx context.Context, store ShapeStore, spout Lane, plan gale.Plan, from string, sameName bool) (*jobshape.Spout, error) {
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

func rename(ctx context.Context, store ShapeStore, old jobshape.Spout, to Lane) error {
	if old.Version == 0 {
		if err := store.SaveShape(ctx, laneOf(old.Name), jobshape.Shape{Former: &old.Name}.Encode()); err != nil {
			return err
		}
	}
	return store.Rename(ctx, laneOf(old.Name), to)
}
