package txn

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/txnrun"
)

// NeedOneOwner, called in a batch bolt's prepare, says that all tuples with the
// same key must reach one task, as they must for writes that do not commute.
// Return its error: it explains what in the wiring, or in a run on several
// processes, breaks that. Nothing else brings a key's tuples together when an
// [Assigned] source makes a lane of each partition, so the bolt's first such batch
// ends the run.
func NeedOneOwner(task gale.Task) error {
	if txnrun.SharesKeys(task) {
		return errors.New("txn: it needs one owner per key, and several of its tasks may get the same key; group its input with ByKey or Global, or give it one task")
	}
	if check, clustered := task.Context().Value(txnrun.OneOwnerKey{}).(func(string) error); clustered {
		return check(task.Component)
	}
	if p := preparationOf(task); p != nil {
		p.oneLane.Store(true)
	}
	return nil
}

// OnClose, called in a batch bolt's prepare, has f called when the task is closed,
// after its last attempt, or at once if prepare fails. It is for what the attempts
// share, such as a connection. Later calls come first, and an error is returned by Run.
func OnClose(task gale.Task, f func() error) {
	if p := preparationOf(task); p != nil {
		p.closers = append(p.closers, f)
	} else { // a task made by hand
		context.AfterFunc(task.Context(), func() { task.ReportError(f()) })
	}
}

// preparation is what a batch bolt's prepare has said of it.
type preparation struct {
	topology *gale.Topology
	results  *txnrun.Results
	oneLane  atomic.Bool // it needs one owner per key, and nothing gives it one across lanes
	surveyed bool        // Declare has cut it short
	closers  []func() error
}

// note passes on an error that prepare is to return, and remembers one that only cuts it short.
func (p *preparation) note(err error) error {
	p.surveyed = p.surveyed || errors.Is(err, txnrun.ErrSurveyed)
	return err
}

func (p *preparation) close() (err error) {
	for _, f := range slices.Backward(p.closers) {
		err = errors.Join(err, f())
	}
	return err
}

// preparationKey is in the context of the task that a batch bolt's prepare is given.
type preparationKey struct{}

func preparationOf(task gale.Task) *preparation {
	p, _ := task.Context().Value(preparationKey{}).(*preparation)
	return p
}

// prepareBolt runs a task's prepare, unless the run's pass leaves the bolt out.
func prepareBolt[In, Out any, B BatchBolt[In, Out]](p *preparation, task gale.Task, prepare func(gale.Task) (func(Attempt) B, error)) (func(txnrun.Info, txnrun.Role) txnrun.Bolt[In, Out], error) {
	pass := txnrun.PassOf(task.Context())
	if pass.Idles(task.Component) {
		return txnrun.Adapt[In, Out](pass, task, nil), nil
	}
	switch newBolt, err := prepare(engine.WithValue(task, preparationKey{}, p)); {
	case p.surveyed:
		return txnrun.Adapt[In, Out](pass, task, nil), nil
	case err != nil:
		return nil, err
	case newBolt == nil:
		return nil, errors.New("it returned nil; return a function or an error")
	default:
		return txnrun.Adapt(pass, task, func(info txnrun.Info, role txnrun.Role) txnrun.Bolt[In, Out] { return newBolt(newAttempt(info, role)) }), nil
	}
}
