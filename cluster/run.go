package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/kafka/read"
	"github.com/gale/gale/internal/txnrun"
)

// Run is [gale.Topology.Run] for one worker among any number that run the same
// topology under the same application name. The topics and groups that gale
// creates have names that start with app and a dot.
//
// What would mean something else with several processes is refused before the
// start, with the remedy. So is a wrong address; after the start, outages are
// waited out. When ctx ends, the worker finishes what is open and hands its
// partitions over. A topology with a crossing runs until then, even if its input ends.
//
// During the run, the plan and the stats of t include the crossings. Do not add to
// it meanwhile. Afterwards it is wired as before.
func Run(ctx context.Context, t *gale.Topology, connection kafka.Connection, app string, options ...Option) error {
	w, restore, err := newWorker(t, connection, app, options)
	if err != nil {
		return err
	}
	defer restore()
	if _, err = w.connection.Options(); err != nil {
		err = fmt.Errorf("cluster: %w", err)
	}
	if err := errors.Join(err, w.checkStores()); err != nil {
		return err
	}
	w.ctx = ctx
	defer w.finish()
	var ended func()
	w.running, ended = context.WithCancel(context.WithoutCancel(ctx))
	defer ended()
	ctx = context.WithValue(w.member.Into(ctx), txnrun.OneOwnerKey{}, w.oneOwner)
	return t.Run(context.WithValue(ctx, txnrun.StagesKey{}, w.describeStages()))
}

// Plan checks a topology as [Run] does, and returns the plan that it would run,
// without touching a broker or preparing a task. What it cannot tell is whether
// workers can share the sources and the stores, and whether a committer needs one owner per key.
func Plan(t *gale.Topology, app string, options ...Option) (gale.Plan, error) {
	_, restore, err := newWorker(t, kafka.Connection{}, app, options)
	if err != nil {
		return gale.Plan{}, err
	}
	defer restore()
	return t.Plan()
}

// SharedSpout is a spout whose copies in several workers share its input out among
// them, as the Kafka and Redis spouts do. Any other needs [OwnInput]. A batch source
// says the same by being a txn.Assigned.
type SharedSpout interface{ SharedByWorkers() }

// Application returns the name given to [Run], from a task's context, and false in a
// run that is one process. A source can name its group after it.
func Application(ctx context.Context) (string, bool) {
	if w := read.WorkerOf(ctx); w != nil {
		return w.App, true
	}
	return "", false
}
