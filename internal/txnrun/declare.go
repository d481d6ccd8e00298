package txnrun

import (
	"context"
	"errors"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/jobshape"
	"github.com/gale/gale/internal/retry"
)

// Shapes is a txn.ShapeStore.
type Shapes interface {
	Spouts(ctx context.Context) ([]SpoutState, error)
	SaveShape(ctx context.Context, spout Lane, shape []byte) error
	Rename(ctx context.Context, from, to Lane) error
	Reset(ctx context.Context, topology string) error
	// Fence claims all of a spout's lanes.
	Fence(ctx context.Context, spout Lane) error
}

// SpoutState is txn.SpoutState.
type SpoutState struct {
	Spout   Lane
	Batches int64
	Shape   []byte
}

// Result is txn.Result.
type Result struct {
	Kind, Name string
	Columns    map[string]string
	Marker     func(spout Lane) string
	Inspect    func(ctx context.Context, marker string) (jobshape.Contents, error)
	// Accept takes the contents as right for what the spout's lanes have committed, and Note for no lane.
	Accept func(ctx context.Context, marker string) error
	Note   func(ctx context.Context) error
	Clear  func(ctx context.Context) (kept string, err error)
	Refuse func(Change) error
}

// Change is txn.ChangeError.
type Change struct {
	Problem, Undo, RenamedFrom string
	CanRebuild, OnlyRebuild    bool
}

// Standing is txn.Standing.
type Standing struct {
	Marker string
	Doubt  error
}

// ErrSurveyed cuts a bolt's prepare short.
var ErrSurveyed = errors.New("txn: this run only looks at the results")

// SpoutAbove returns the spout in whose lanes a task's bolt is.
func SpoutAbove(task gale.Task) Lane {
	levels, _ := Levels(task.Plan())
	return Lane{Topology: task.Topology, Spout: levels[task.Component].Spout}
}

// Declare is txn.Declare. The results are nil for a task made by hand.
func Declare(r *Results, task gale.Task, result Result) (Standing, error) {
	d := &declaration{Result: result, task: task, spout: SpoutAbove(task)}
	d.describe()
	pass := PassOf(task.Context())
	if r != nil && !takesOnlyLetters(task.Plan(), task.Component) && !pass.rereads {
		d.store = r.shapesOf(d.spout.Spout)
	}
	if d.store == nil {
		return Standing{Marker: d.Case.Result.Marker}, nil
	}
	if err := persistIn(task.Context(), task, func(ctx context.Context) error { return r.compare(ctx, d) }); err != nil {
		return Standing{}, err
	}
	standing := Standing{Marker: d.Case.Result.Marker}
	switch {
	case pass.survey != nil:
		return standing, ErrSurveyed
	case d.problem == nil:
	case d.problem.Doubt:
		standing.Doubt = d.refusal()
	default:
		return standing, d.refusal()
	}
	return standing, nil
}

func persistIn(ctx context.Context, task gale.Task, call func(context.Context) error) error {
	return retry.Outages(ctx, task.SetOutage, func() error { return InTime(ctx, task.MessageTimeout, call) })
}
