package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/ledger"
)

// abandonAfter is how long each component gets, past the drain deadline, to
// return from a call whose context has ended and to clean up.
const abandonAfter = time.Second

// Run resolves the topology and runs it, as gale.Topology.Run describes.
func (t *Topology) Run(ctx context.Context) error {
	g, err := t.resolve()
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	r := newRun(ctx, g)
	defer r.cancel()
	if last := t.latest.Load(); last != nil && last.ended.Load() == nil || !t.latest.CompareAndSwap(last, r) {
		return fmt.Errorf("gale: topology %q is already running; wait for Run to return", t.name)
	}
	defer func() { r.ended.Store(new(r.clock())) }()
	r.result = r.supervise(ctx)
	return r.result
}

// run is one execution of a graph.
type run struct {
	*graph
	started     time.Time
	mailboxes   []*flow.Mailbox       // by root owner
	failedRoots []*ledger.FailedRoots // by root owner
	owners      []*Task               // likewise
	contexts    sync.Map              // root of a coordinator's signal -> context.Context

	hasSpareCores bool // there is one for every task

	// ctx ends when the run gives up waiting.
	ctx    context.Context
	cancel context.CancelFunc

	_        flow.Pad
	failures atomic.Uint64 // messages failed; every bolt reads it for each run of tuples
	_        flow.Pad

	prepared    chan struct{} // gets one value from each task
	begin       chan struct{} // closed when all are prepared
	stopping    chan struct{}
	stopOnce    sync.Once
	drainBell   flow.Bell
	handlerTurn chan struct{} // held during a call to a dead-letter handler
	unfinished  atomic.Int64  // messages failed at the deadline
	ended       atomic.Pointer[time.Duration]
	result      error // set before ended

	mu      sync.Mutex
	errs    []error
	history statsHistory
}

// nodeState is what a node has only while it runs.
type nodeState struct {
	run     *run
	tasks   []*Task
	newSink func(*flow.Outbox, flow.Link) flow.AnySink // bolts only

	drains      atomic.Bool // the bolt is a Drainer
	errors      errorLog
	timedOut    atomic.Uint64
	deadLetters atomic.Uint64
}

func newRun(ctx context.Context, g *graph) *run {
	r := &run{
		graph: g, started: time.Now(),
		begin: make(chan struct{}), stopping: make(chan struct{}),
		drainBell: flow.NewBell(), handlerTurn: make(chan struct{}, 1),
	}
	r.ctx, r.cancel = context.WithCancel(context.WithoutCancel(ctx))
	g.traceReach()
	g.planChains()
	for _, n := range g.nodes { // spouts come first, so bolts find all the mailboxes
		n.run = r
		n.newTasks(n)
	}
	tasks := r.allTasks()
	r.prepared, r.hasSpareCores = make(chan struct{}, len(tasks)), len(tasks) <= runtime.GOMAXPROCS(0)
	for _, t := range tasks {
		t.connect()
	}
	return r
}

func (r *run) allTasks() (all []*Task) {
	for _, n := range r.nodes {
		all = append(all, n.tasks...)
	}
	return all
}

func (r *run) clock() time.Duration { return time.Since(r.started) }

// hasDeadline reports whether a spout's timeout runs from the emit, whatever a message's progress.
func (n *node) hasDeadline() bool { return n.effective.MessageTimeout != nil }

func (n *node) messageTimeout() (shortest time.Duration) {
	if n.isSpout() {
		return valueOr(n.effective.MessageTimeout, defaultMessageTimeout)
	}
	for _, spout := range n.origins {
		if d := spout.messageTimeout(); d > 0 && (shortest == 0 || d < shortest) {
			shortest = d
		}
	}
	return shortest
}

func (r *run) supervise(ctx context.Context) error {
	tasks := r.allTasks()
	for _, t := range tasks {
		t.start()
	}
	r.awaitPrepared(ctx, len(tasks))

	var helpers sync.WaitGroup
	over := make(chan struct{})
	cancelled := false
	helpers.Go(func() { cancelled = r.enforceDeadline(ctx, over) })
	spoutsDone, passesDone := make(chan struct{}), make(chan struct{})
	helpers.Go(func() {
		r.sendDrainPasses(spoutsDone)
		close(passesDone)
	})

	r.finish(r.spouts...)
	close(spoutsDone)
	<-passesDone
	for _, bolt := range r.bolts {
		r.finish(bolt)
	}
	close(over)
	helpers.Wait()

	if n := r.unfinished.Load(); n > 0 {
		r.record(fmt.Errorf("%w with %d messages unfinished, which were failed", ErrStopped, n))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.errs) == 0 && (cancelled || !delivers(r.begin)) {
		return ctx.Err()
	}
	return errors.Join(r.errs...)
}

func (r *run) awaitPrepared(ctx context.Context, tasks int) {
	for range tasks {
		select {
		case <-r.prepared:
		case <-r.ctx.Done():
			return
		case <-ctx.Done():
			r.abort(nil)
			return
		}
	}
	close(r.begin)
}

// awaitStart holds a prepared task until all are, and reports whether the run goes ahead.
func (r *run) awaitStart(t *Task) bool {
	r.prepared <- struct{}{}
	t.rests.Start()
	defer t.rests.Stop()
	select {
	case <-r.begin:
		return true
	case <-r.ctx.Done():
		return false
	}
}

// enforceDeadline reports whether ctx stopped the run.
func (r *run) enforceDeadline(ctx context.Context, over <-chan struct{}) (cancelled bool) {
	select {
	case <-ctx.Done():
		cancelled = true
		r.stop(nil)
	case <-r.stopping:
	case <-over:
		return false
	}
	timeout := valueOr(r.topology.settings.DrainTimeout, defaultDrainTimeout)
	deadline := time.NewTimer(timeout)
	defer deadline.Stop()
	select {
	case <-deadline.C:
		r.abort(r.undrained(timeout))
	case <-r.ctx.Done():
	case <-over:
	}
	return cancelled
}

// undrained names the bolts that still have tuples, or returns nil.
func (r *run) undrained(timeout time.Duration) error {
	var names []string
	for _, bolt := range r.bolts {
		if slices.ContainsFunc(bolt.tasks, func(t *Task) bool { return t.hasWork() || t.pending.Load() > 0 }) {
			names = append(names, bolt.Name)
		}
	}
	if names == nil {
		return nil
	}
	return Mark(fmt.Errorf("gale: after draining for %v, tuples were left in %s; a longer gale.DrainTimeout gives them more time", timeout, QuoteAll(names)), ErrStopped)
}

// finish lets the tasks of the nodes end, and waits for them.
func (r *run) finish(nodes ...*node) {
	var tasks []*Task
	for _, n := range nodes {
		tasks = append(tasks, n.tasks...)
	}
	for _, t := range tasks {
		close(t.turn)
	}
	var grace context.Context
	for _, t := range tasks {
		select {
		case <-t.finished:
			continue
		case <-r.ctx.Done():
		}
		if grace == nil {
			var cancel context.CancelFunc
			grace, cancel = context.WithTimeout(context.Background(), abandonAfter)
			defer cancel()
		}
		select {
		case <-t.finished:
		case <-grace.Done():
		}
		if !delivers(t.finished) {
			r.record(t.errorIn(t.calling.Load(), errors.New("the call did not return when the run stopped, and was abandoned; make it return when its context ends")))
		}
	}
}

// record adds err, if any, to what Run returns.
func (r *run) record(err error) {
	if err == nil {
		return
	}
	const most = 20
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.errs) < most && !slices.ContainsFunc(r.errs, func(seen error) bool { return seen.Error() == err.Error() }) {
		r.errs = append(r.errs, err)
	}
}

// stop stops the spouts and starts the drain.
func (r *run) stop(cause error) {
	r.record(cause)
	r.stopOnce.Do(func() { close(r.stopping) })
	r.wakeSpouts()
}

// abort ends the run without waiting for open messages.
func (r *run) abort(cause error) {
	r.stop(cause)
	r.cancel()
	for _, t := range r.allTasks() {
		t.box.Stop()
		if t.queue != nil {
			t.queue.Shut()
		}
		t.bell.Ring()
	}
}

func (r *run) aborted() bool { return r.ctx.Err() != nil }

func (r *run) wakeSpouts() {
	for _, m := range r.mailboxes {
		m.Bell.Ring()
	}
}

func (r *run) extend(roots []ledger.Root) {
	for _, root := range roots {
		r.mailboxes[root.Owner()].Extend(root)
	}
}

// allFailed is false for an untracked tuple.
func (r *run) allFailed(roots []ledger.Root) bool {
	for _, root := range roots {
		if !r.failedRoots[root.Owner()].Has(root) {
			return false
		}
	}
	return len(roots) > 0
}

func (n *node) wasDownSince(then time.Duration) bool {
	return slices.ContainsFunc(n.tasks, func(t *Task) bool { return t.wasDownSince(then) })
}
