package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/hook"
	"github.com/gale/gale/internal/kafkaconn"
	"github.com/gale/gale/internal/kafkaread"
	"github.com/gale/gale/internal/kafkatxn"
	"github.com/gale/gale/txn"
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
	return t.Run(context.WithValue(w.member.Into(ctx), hook.OneOwnerKey{}, w.oneOwner))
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

// worker is one process's run.
type worker struct {
	*layout
	topology   *gale.Topology
	connection kafkaconn.Settings
	ctx        context.Context
	member     *kafkaread.Worker
	state      *kafka.Store       // for the stages that are displaced from the user's store
	owners     map[string]*owners // by bolt, for plain crossings

	// Nothing is made in Kafka until all the user's tasks are prepared and found fit.
	mu             sync.Mutex
	unprepared     map[taskName]bool
	longestTimeout time.Duration
	setUpDone      chan struct{}
	ended          chan struct{}
	watching       sync.WaitGroup
}

type taskName struct {
	component string
	index     int
}

// rewired has the topologies that are in use.
var rewired sync.Map

// newWorker rewires the topology until restore is called.
func newWorker(t *gale.Topology, connection kafka.Connection, app string, options []Option) (w *worker, restore func(), err error) {
	if _, busy := rewired.LoadOrStore(t, true); busy {
		return nil, nil, fmt.Errorf("cluster: topology %q is already running; build one for each worker", t.Name())
	}
	l, err := newLayout(t, app, options)
	if err != nil {
		rewired.Delete(t)
		return nil, nil, err
	}
	w = &worker{
		layout: l, topology: t, connection: kafkaconn.Settings(connection), state: kafka.NewStore(connection, app+".state"),
		member: &kafkaread.Worker{Group: l.groupOf, SessionTimeout: l.sessionTimeout},
		owners: map[string]*owners{}, unprepared: map[taskName]bool{}, setUpDone: make(chan struct{}), ended: make(chan struct{}),
	}
	for _, c := range l.plan.Components {
		for i := range c.Tasks {
			w.unprepared[taskName{c.Name, i}] = true
		}
	}
	undo := hook.Checkpoint(t)
	w.rewire(t)
	return w, func() { undo(); rewired.Delete(t) }, nil
}

func (w *worker) rewire(t *gale.Topology) {
	for _, c := range w.crossings {
		inherited := hook.Heir(t, w.origins[c.bolt]...).(gale.SpoutOption)
		if c.batched {
			w.addBatchSenders(t, c)
			source := txn.Partitioned(func(task gale.Task) (*batchReceiver, error) { return w.newBatchReceiver(task, c) })
			c.splice(t, txn.AddSpout(t, c.receiver(), w.storeOf(c.receiver()), source, inherited, gale.Parallelism(1)))
			continue
		}
		w.owners[c.bolt] = newOwners(c)
		in, tasks := c.tap(t, func(edge) bool { return true })
		gale.AddBolt(t, c.bolt+"/send", in, func(task gale.Task) (*sender, error) { return w.newSender(task, c) }, tasks)
		c.splice(t, gale.AddSpout(t, c.receiver(), func(task gale.Task) (*receiver, error) { return w.newReceiver(task, c) }, inherited, gale.Parallelism(1)))
	}
	hook.Edit(t, func(h *hook.Topology) {
		for stage := range w.stores {
			h.Stores[stage] = w.storeOf(stage)
		}
		earlier := h.Prepared
		h.Prepared = func(task, instance any) error {
			if earlier != nil {
				if err := earlier(task, instance); err != nil {
					return err
				}
			}
			return w.prepared(task.(gale.Task), instance)
		}
	})
}

func (w *worker) storeOf(stage string) txn.Store {
	if w.displaced(stage) {
		return w.state
	}
	return w.stores[stage]
}

// addBatchSenders adds a committer to each stage that leads into the crossing.
func (w *worker) addBatchSenders(t *gale.Topology, c *crossing) {
	var stages []string
	for _, e := range c.edges {
		stage, name := w.stages[e.From], c.bolt+"/send"
		if slices.Contains(stages, stage) {
			continue
		}
		if stages = append(stages, stage); len(stages) > 1 {
			name = fmt.Sprint(name, "-", len(stages))
		}
		in, tasks := c.tap(t, func(e edge) bool { return w.stages[e.From] == stage })
		txn.AddCommitter(t, name, in, func(task gale.Task) (func(txn.Attempt) batchSender, error) {
			return w.newBatchSenders(task, c, kafkatxn.Inside(w.storeOf(stage)))
		}, tasks)
	}
}

// prepared sees each new instance. The last of the user's sets the application up.
func (w *worker) prepared(task gale.Task, instance any) error {
	c, theirs := w.plan.Component(task.Component)
	if !theirs {
		return nil
	}
	if err := w.checkSource(c, instance); err != nil {
		return err
	}
	if o := w.owners[c.Name]; o != nil {
		if err := o.prepared(task, instance); err != nil {
			return err
		}
	}
	w.mu.Lock()
	last := len(w.unprepared) == 1 && w.unprepared[taskName{c.Name, task.Index}]
	if len(w.unprepared) > 0 {
		w.longestTimeout = max(w.longestTimeout, task.MessageTimeout)
	}
	delete(w.unprepared, taskName{c.Name, task.Index})
	w.mu.Unlock()
	if !last {
		return nil
	}
	if err := w.setUp(task.Context()); err != nil {
		if task.Context().Err() == nil {
			hook.Abort(task, fmt.Errorf("cluster: %w", err)) // it is no fault of this task's
		}
		return context.Canceled
	}
	if patience := w.patience(); patience > 0 {
		w.watching.Go(func() { w.watch(task, patience) })
	}
	close(w.setUpDone)
	return nil
}

func (w *worker) checkSource(c gale.ComponentPlan, instance any) error {
	switch c.Kind {
	case gale.KindSpout:
		if _, shared := instance.(hook.Shared); !shared && !w.ownInput[c.Name] {
			return fmt.Errorf("cluster: every worker would read the same input and repeat the others; read it from Kafka or a Redis stream, or if each worker has input of its own add OwnInput(%q)", c.Name)
		}
	case gale.KindCoordinator:
		if _, shared := instance.(hook.Wrapper).Wrapped().(txn.Assigned); !shared {
			return errors.New("cluster: workers cannot share this source, and would fence each other; read the input with kafka.Source, or run one process without package cluster")
		}
	}
	return nil
}

func (w *worker) setUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	client, err := w.connection.Dial(ctx, kgo.RequestRetries(5), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := w.register(ctx, client); err != nil {
		return err
	}
	for _, c := range w.crossings {
		if err := kafkaconn.EnsureTopic(ctx, client, c.topic, c.partitions, keepAll, nil); err != nil {
			return err
		}
	}
	for stage, store := range w.stores {
		if !w.displaced(stage) {
			continue
		}
		positions, err := surrender(ctx, store, txn.Lane{Topology: w.plan.Name, Spout: stage}, w.app)
		if err != nil {
			return fmt.Errorf("spout %q: %w", stage, err)
		}
		kafkatxn.Inside(w.state).Inherit(w.plan.Name, stage, positions)
	}
	return nil
}

func (w *worker) awaitSetUp(task gale.Task) error {
	select {
	case <-w.setUpDone:
		return nil
	case <-task.Context().Done():
		return task.Context().Err()
	}
}

func (w *worker) finish() {
	close(w.ended)
	w.watching.Wait()
	w.member.Leave()
	_ = w.state.Close() // it has no error to give
}
