package multilang

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gale/gale"
)

// deactivateWait is how long Deactivate waits for the child to answer.
const deactivateWait = time.Second

// ID is the id that a subprocess gave a message. It prints as JSON.
type ID struct {
	json string
	// child counts restarts. A new child may reuse an id, so it must not hear of an old one's.
	child int
	// For a replay after that child has gone. The emission is nil once it is a dead letter.
	emission          *emission
	replays, failures int
}

func (id ID) String() string { return id.json }

// Spout returns a spout that runs command, a program and its arguments, once for
// each task. No shell is involved. As in Storm, replaying a failed message is up
// to the subprocess, unless the spout is given [gale.Retry].
//
// A subprocess that exits, hangs or writes anything but the protocol is killed and
// restarted with backoff. The new one is not told of the old one's messages:
// if one of those fails, the spout emits it again itself.
func Spout[T any](command []string, options ...CommandOption) func(gale.Task) (gale.Spout[T, ID], error) {
	return func(task gale.Task) (gale.Spout[T, ID], error) {
		h, err := newHost[T](task, command, options)
		if err != nil {
			return nil, err
		}
		if h.inputFields != nil || len(h.sourceFields) > 0 {
			return nil, errors.New("multilang: a spout has no input; drop InputFields and SourceFields")
		}
		s := &spout[T]{spoutHost{host: h, wakeTalk: make(chan struct{}, 1)}}
		h.start(&s.spoutHost)
		return s, nil
	}
}

// spoutHost stands between the task, which may not block, and the conversation
// with the child, which is in lockstep and has a goroutine of its own.
type spoutHost struct {
	*host
	wakeTalk chan struct{}

	mu       sync.Mutex
	emits    []spoutEmit
	room     int       // how long emits may be before the child is asked for no more
	outcomes []outcome // for the child, oldest first
	telling  *outcome  // the one whose turn it is
	orphans  []orphan
	child    int
	active   bool // what the engine wants
	told     bool // what the child has been told
	talking  bool // there is a child
	inTurn   bool
	stopped  bool // nothing more will be emitted

	worked bool // for the conversation only
}

// outcome is the ack of a message, or with a cause its fail.
type outcome struct {
	id    ID
	cause error
}

func (o outcome) failed() bool { return o.cause != nil }

func (o outcome) command() []byte {
	name := "ack"
	if o.failed() {
		name = "fail"
	}
	return fmt.Appendf(nil, `{"command":%q,"id":%s}`, name, o.id.json)
}

type spoutEmit struct {
	*emission
	id      *ID
	unfit   error
	tuple   []json.RawMessage
	targets chan []int // if the child waits for them
}

type spout[T any] struct{ spoutHost }

func (s *spout[T]) Next(_ context.Context, out *gale.SpoutOutput[T, ID]) error {
	finished := isClosed(s.done) // looked at first, so that its last emits are taken
	s.mu.Lock()
	defer s.mu.Unlock()
	s.emitQueued(out)
	nextOrphan := s.replayOrphans(out, false)
	if i := slices.IndexFunc(s.outcomes, outcome.failed); finished && i >= 0 {
		return fmt.Errorf("multilang: the subprocess exited before it was sent %.200s; make it wait for its acks, or give the spout gale.Retry", s.outcomes[i].command())
	}
	if finished && nextOrphan == 0 {
		return io.EOF
	}
	if s.room = out.Room(); s.room == 0 {
		out.WakeAfter(0) // which is as soon as there is room
	} else if out.WakeOn(s.changed); nextOrphan > 0 {
		out.WakeAfter(nextOrphan)
	}
	ring(s.wakeTalk)
	return nil
}

func (s *spout[T]) emitQueued(out *gale.SpoutOutput[T, ID]) {
	emits := s.emits
	s.emits = nil
	for _, e := range emits {
		var tasks []int
		switch {
		case e.unfit != nil && e.id != nil:
			values := make([]string, len(e.tuple))
			for i, value := range e.tuple {
				values[i] = string(value)
			}
			e.id.emission = nil
			out.Reject("["+strings.Join(values, ",")+"]", *e.id, e.unfit)
		case e.unfit != nil:
			s.task.ReportError(e.unfit)
		case !e.stream.unwired:
			tasks = e.stream.emitFromSpout(s.task, e.emission, e.id)
		case e.id != nil:
			s.settle(outcome{id: *e.id})
		}
		if e.targets != nil {
			e.targets <- tasks
		}
	}
}

func (s *spout[T]) Activate(context.Context, *gale.SpoutOutput[T, ID]) error {
	s.update(func() { s.active = true })
	return nil
}

// Deactivate takes what the child emits until it has been told, since Next will not.
func (s *spout[T]) Deactivate(ctx context.Context, out *gale.SpoutOutput[T, ID]) error {
	ctx, cancel := context.WithTimeout(ctx, deactivateWait)
	defer cancel()
	s.await(ctx, func() bool {
		s.active = false
		s.emitQueued(out)
		s.replayOrphans(out, true)
		return !s.told && !s.inTurn
	})
	return nil
}

func (s *spoutHost) Ack(id ID) { s.update(func() { s.settle(outcome{id: id}) }) }

func (s *spoutHost) Fail(id ID, cause error) { s.update(func() { s.settle(outcome{id, cause}) }) }

// Close lets the child hear of the last acks and fails before it ends.
func (s *spoutHost) Close() error {
	s.await(s.task.Context(), func() bool {
		for _, e := range s.emits { // never acked, as when a Storm worker stops
			if e.targets != nil {
				e.targets <- nil
			}
		}
		s.emits, s.active, s.stopped = nil, false, true
		return len(s.outcomes) == 0 && !s.inTurn
	})
	return errors.Join(s.host.Close(), s.orphansLeft())
}

func (s *spoutHost) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	ring(s.wakeTalk)
	ring(s.changed) // an ack makes room, which Next must pass on
}

// await calls step under the lock, whenever something has changed, until it reports true or there is no child.
func (s *spoutHost) await(ctx context.Context, step func() bool) {
	for {
		s.mu.Lock()
		done := step() || !s.talking
		s.mu.Unlock()
		if ring(s.wakeTalk); done {
			return
		}
		select {
		case <-s.changed:
		case <-s.done:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (s *spoutHost) settle(o outcome) {
	if o.id.child == s.child {
		s.outcomes = append(s.outcomes, o)
	} else if o.failed() {
		s.adopt(o.id, o.cause)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
