package enginemodel

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
)

// lag bounds, under fake time, how long an emit or ack may take to reach the spout.
const lag = 30 * time.Millisecond

// moment is a time since the start of the run, plus one so that zero means not yet.
type moment struct{ atomic.Int64 }

func (m *moment) set(now time.Duration) { m.Store(int64(now) + 1) }
func (m *moment) isSet() bool           { return m.Load() != 0 }
func (m *moment) at() time.Duration     { return time.Duration(m.Load() - 1) }

// tuple is one emit, and the value that travels through the engine.
type tuple struct {
	roots    []*message
	copies   []*delivery
	key      int
	stream   *stream
	sender   int // task id
	writer   *writer
	sequence int
	sent     moment // when Emit returned
	// droppable is for a child of an asynchronous bolt's tuple, which the engine may have taken away.
	droppable bool
}

// delivery is one copy of a tuple that some task of a bolt is due.
type delivery struct {
	*tuple
	edge    *edge
	task    int // index, or anyTask
	arrived atomic.Bool
	acked   moment
	// mayReturn is set for a failed tuple with no open message. It is retried if it came from a Drain, or hung.
	mayReturn atomic.Bool
}

const anyTask = -1

// message is the root of an explicit tree.
type message struct {
	number  int
	owner   *spout
	emitted time.Duration
	replays int

	mu       sync.Mutex
	tree     []*delivery
	extended []time.Duration
	faults   []fault
	ended    bool
}

// fault is a reason for a message to fail.
type fault struct {
	bolt string
	task int
	err  error
	at   time.Duration
}

func (m *message) String() string { return fmt.Sprintf("message %d of %s", m.number, m.owner.name) }

func (d *delivery) eachRoot(f func(*message)) {
	for _, m := range d.roots {
		m.mu.Lock()
		if !m.ended {
			f(m)
		}
		m.mu.Unlock()
	}
}

// finishedAt returns when the tree's last tuple was acked, or a tuple that is not.
func (m *message) finishedAt() (last time.Duration, unacked *delivery) {
	last = m.emitted
	for _, d := range m.tree {
		if !d.acked.isSet() {
			return 0, d
		}
		last = max(last, d.acked.at())
	}
	return last, nil
}

// end checks a spout's Ack, for a nil cause, or its Fail.
func (w *world) end(m *message, heardBy *spout, cause error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended {
		w.violate("%v ended twice, the second time with cause %v", m, cause)
		return
	}
	defer func() { m.ended, m.tree = true, nil }()
	w.open.Add(-1)
	if heardBy != m.owner {
		w.violate("%v ended on another task than emitted it", m)
	}

	now := w.now()
	finished, unacked := m.finishedAt()
	if w.fakeTime && unacked == nil && now-finished > lag {
		w.violate("%v was fully acked at %v, and ended only at %v, with cause %v", m, finished, now, cause)
	}
	for _, f := range m.faults {
		if w.fakeTime && now > f.at {
			w.violate("%v was failed by %s at %v, and ended only at %v, with cause %v", m, f.bolt, f.at, now, cause)
		}
	}

	failure, isFailure := errors.AsType[*gale.BoltError](cause)
	timeout, isTimeout := errors.AsType[*gale.TimeoutError](cause)
	switch {
	case cause == nil:
		w.count(sawAck)
		if unacked != nil {
			w.violate("%v was acked while %s had not acked a tuple (arrived: %v)", m, unacked.edge.to.name, unacked.arrived.Load())
		}
	case isFailure:
		w.count(sawFail)
		if !slices.ContainsFunc(m.faults, func(f fault) bool {
			return f.bolt == failure.Bolt && f.task == failure.Task && (errors.Is(cause, f.err) || isTimeout) // a hang hides the error
		}) {
			w.violate("%v failed with %v on task %d, but its faults are %v", m, cause, failure.Task, m.faults)
		}
	case isTimeout:
		w.count(sawTimeout)
		w.checkDeadline(m, now)
		w.checkHolders(m, now, timeout.Holders)
	case errors.Is(cause, gale.ErrStopped) && w.stopAfter > 0:
		w.count(sawStop)
	default:
		w.violate("%v failed with %v", m, cause)
	}
}

func (w *world) checkDeadline(m *message, now time.Duration) {
	timeout, since := m.owner.timeout, m.emitted
	for _, at := range m.extended {
		if w.fakeTime && at < now { // otherwise the timeout may have come first
			since = max(since, at)
		}
	}
	if age := now - since; timeout == 0 || age < timeout || w.fakeTime && age > timeout+timeout/10 {
		w.violate("%v timed out after %v, with a timeout of %v", m, age, timeout)
	}
}

// checkHolders is exact but for what happened within the last lag. Real time
// has no such bound, so there a holder need only have been sent a tuple.
func (w *world) checkHolders(m *message, now time.Duration, named []string) {
	must, may := map[string]bool{}, map[string]bool{}
	for _, d := range m.tree {
		bolt := d.edge.to.name
		if !w.fakeTime || !d.acked.isSet() || now-d.acked.at() <= lag {
			may[bolt] = true
		}
		if w.fakeTime && !d.acked.isSet() && d.sent.isSet() && now-d.sent.at() > lag {
			must[bolt] = true
		}
	}
	right := len(named) > 0
	for _, bolt := range named {
		right = right && may[bolt]
	}
	for bolt := range must {
		right = right && slices.Contains(named, bolt)
	}
	if !right {
		w.violate("%v timed out at %v held by %v, want all of %v and only of %v", m, now, named, slices.Sorted(maps.Keys(must)), slices.Sorted(maps.Keys(may)))
	}
	if len(named) > 1 {
		w.count(sawSeveralHolders)
	}
}

// writer is a goroutine that emits. Its tuples must reach each task in order.
type writer struct {
	emitted int
	mu      sync.Mutex
	latest  map[int]*tuple // by receiving task, whatever the stream
}

// newTuple enters an emit in the trees of its roots. For a direct stream it also chooses the task.
func (w *world) newTuple(from *actor, by *writer, s *stream, roots []*message) (t *tuple, target int) {
	by.emitted++
	t = &tuple{roots: roots, key: from.IntN(50), stream: s, sender: from.task.ID, writer: by, sequence: by.emitted}
	edges := s.edges
	if s.direct {
		edges = edges[t.key%len(edges):][:1]
		bolt := edges[0].to
		target = w.firstTask[bolt.name] + t.key%bolt.tasks
	}
	for _, e := range edges {
		for _, task := range e.receivers(t.key) {
			t.copies = append(t.copies, &delivery{tuple: t, edge: e, task: task})
		}
	}
	w.deliveries.Add(int64(len(t.copies)) + 1)
	(&delivery{tuple: t}).eachRoot(func(m *message) { m.tree = append(m.tree, t.copies...) })
	if len(roots) == 0 {
		w.mu.Lock()
		w.untracked = append(w.untracked, t)
		w.mu.Unlock()
	}
	return t, target
}

// arrive checks that a task is due a tuple, and returns its copy.
func (w *world) arrive(to *actor, t *tuple, source gale.Source) *delivery {
	if want := (gale.Source{Component: t.stream.from.name, Stream: t.stream.name, Task: t.sender}); source != want {
		w.violate("%s got a tuple with source %v, want %v", to.name, source, want)
	}
	for _, d := range t.copies {
		if d.edge.to == to.component && (d.task == anyTask || d.task == to.task.Index) && d.mayReturn.Swap(false) {
			return d
		}
	}
	t.writer.mu.Lock()
	if last := t.writer.latest[to.task.ID]; last != nil && last.sequence >= t.sequence {
		w.violate("%s got emit %d of task %d (stream %s) after emit %d (stream %s)", to.name, t.sequence, t.sender, t.stream.name, last.sequence, last.stream.name)
	}
	if t.writer.latest == nil {
		t.writer.latest = map[int]*tuple{}
	}
	t.writer.latest[to.task.ID] = t
	t.writer.mu.Unlock()

	for _, d := range t.copies {
		if d.edge.to == to.component && (d.task == anyTask || d.task == to.task.Index) && !d.arrived.Swap(true) {
			if d.edge.grouping == gale.GroupingPartialKey && d.edge.tasksOfKey(t.key, to.task.Index) > 2 {
				w.violate("%s got one partial key on more than two tasks", to.name)
			}
			return d
		}
	}
	w.violate("task %d of %s got a tuple from %v that was not due to it, or got it twice", to.task.Index, to.name, source)
	return &delivery{tuple: t}
}

// checkEnd is for after the run.
func (w *world) checkEnd() {
	if n := w.open.Load(); n != 0 {
		w.violate("%d messages got neither Ack nor Fail", n)
	}
	if w.stopAfter > 0 {
		return
	}
	for _, t := range w.untracked {
		for _, d := range t.copies {
			if !d.arrived.Load() && !t.droppable {
				w.violate("an untracked tuple from %s never reached %s", t.stream.from.name, d.edge.to.name)
			}
		}
	}
}
