package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/kafka/read"
	"github.com/gale/gale/txn"
)

// worker is one process's run.
type worker struct {
	*layout
	topology   *gale.Topology
	connection conn.Settings
	ctx        context.Context // the one given to Run
	running    context.Context // lasts through the drain too
	member     *read.Worker
	state      *kafka.Store       // for the stages that cannot commit in the user's store
	owners     map[string]*owners // by bolt, for plain crossings

	// Nothing is made in Kafka until all the user's tasks are prepared and found fit.
	mu             sync.Mutex
	unprepared     map[taskName]bool
	longestTimeout time.Duration
	setUpDone      chan struct{}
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
		layout: l, topology: t, connection: conn.Settings(connection), state: kafka.NewStore(connection, app+".state"),
		member: &read.Worker{App: app, Group: l.groupOf, SessionTimeout: l.sessionTimeout},
		owners: map[string]*owners{}, unprepared: map[taskName]bool{}, setUpDone: make(chan struct{}),
	}
	for _, c := range l.plan.Components {
		for i := range c.Tasks {
			w.unprepared[taskName{c.Name, i}] = true
		}
	}
	undo := (*engine.Topology)(t).Checkpoint()
	w.rewire(t)
	return w, func() { undo(); rewired.Delete(t) }, nil
}

// prepared sees each new instance. The last of the user's sets the application up.
func (w *worker) prepared(task *engine.Task, instance any) error {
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
	if err := w.start(task); err != nil {
		if task.Context().Err() == nil {
			task.Abort(fmt.Errorf("cluster: %w", err)) // it is no fault of this task's
		}
		return context.Canceled
	}
	close(w.setUpDone)
	return nil
}

// start sets the application up, and begins to watch for what ends the run.
func (w *worker) start(task *engine.Task) error {
	client, err := w.connection.Dial(task.Context(), kgo.RequestRetries(5), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	if err := w.setUp(task, client); err != nil {
		client.Close()
		return err
	}
	w.watching.Go(func() {
		defer client.Close()
		if err := w.awaitSuccessor(w.running, client); err != nil {
			task.Abort(fmt.Errorf("cluster: %w", err))
		}
	})
	if patience := w.patience(); patience > 0 {
		w.watching.Go(func() { w.watch(task, patience) })
	}
	return nil
}

func (w *worker) checkSource(c gale.ComponentPlan, instance any) error {
	switch c.Kind {
	case gale.KindSpout:
		if _, shared := instance.(SharedSpout); !shared && !w.ownInput[c.Name] {
			return fmt.Errorf("cluster: every worker would read the same input and repeat the others; read it from Kafka or a Redis stream, or if each worker has input of its own add OwnInput(%q)", c.Name)
		}
	case gale.KindCoordinator:
		if _, shared := instance.(engine.Wrapper).Wrapped().(txn.Assigned); !shared {
			return errors.New("cluster: workers cannot share this source, and would fence each other; read the input with kafka.Source, or run one process without package cluster")
		}
	}
	return nil
}

func (w *worker) setUp(task *engine.Task, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(task.Context(), 2*time.Minute)
	defer cancel()
	if err := w.register(ctx, client, task.Logger); err != nil {
		return err
	}
	inKafka(w.state).SetLogger(task.Logger)
	for stage, store := range w.stores {
		var err error
		if spout := (txn.Lane{Topology: w.plan.Name, Spout: stage}); w.movesToKafka(stage) {
			err = w.moveToKafka(ctx, store, spout)
		} else if w.usesOutbox(stage) {
			err = noteOutbox(ctx, store, spout)
		}
		if err != nil {
			return fmt.Errorf("spout %q: %w", stage, err)
		}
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
	w.watching.Wait()
	w.member.Leave()
	_ = w.state.Close() // it has no error to give
}
