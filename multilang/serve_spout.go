package multilang

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/inflight"
	"github.com/gale/gale/internal/ledger"
	"github.com/gale/gale/multilang/internal/wire"
)

const (
	// emitsPerTurn is how far a served spout runs ahead of Storm's "next".
	emitsPerTurn = 128
	// turnWait is how long a "next" waits for an emit. Acks wait behind it.
	turnWait = 2 * time.Millisecond
)

// ServeSpout runs a spout as one task of a Storm ShellSpout, or of a [Spout], as
// [ServeBolt] runs a bolt. After its last message the spout stays idle until
// stdin closes, since Storm's spouts never end.
//
// Storm does not say why a message failed, so the cause is always the same.
func ServeSpout[T, ID any, S gale.Spout[T, ID]](prepare func(gale.Task) (S, error), options ...ServeOption) error {
	return serve(options, func(base *server) error {
		if prepare == nil {
			return errors.New("multilang: prepare is nil; pass a function that returns an instance")
		}
		s := &spoutServer{server: base, open: map[ledger.Root]bool{}, queued: make(chan struct{}, 1), answered: make(chan struct{}, 1)}
		pending := cmp.Or(min(int(s.number(wire.ConfMaxPending)), inflight.Ceiling), inflight.Ceiling)
		s.topology = s.newTopology(gale.MaxPending(pending))
		messages := gale.AddSpout(s.topology, s.componentName(), func(task gale.Task) (spout S, err error) {
			s.mu.Lock()
			s.task = &task
			s.mu.Unlock()
			served, err := attach[T](s.server, task, &engine.Remote{Open: s.openStream, Targets: s.targets, Room: s.room})
			if err != nil {
				return spout, err
			}
			return prepare(served)
		}, slices.Concat(s.spoutOptions, []gale.SpoutOption{gale.Parallelism(1), gale.MessageTimeout(0)})...)
		// It gets no tuples. The engine books what is open in Storm under its name.
		gale.AddBasicBolt(s.topology, s.standIn(), messages.Shuffle(), gale.Func(
			func(context.Context, T, *gale.Emitter[gale.None]) error { return nil }))
		s.topology.Pause()
		go s.listen(s.handle)
		return s.run(s.topology, 0)
	})
}

// spoutServer keeps a served spout's emits for Storm's next turn. Their ids are the engine's roots.
type spoutServer struct {
	*server
	topology         *gale.Topology
	queued, answered chan struct{}
	activated        bool // for the listening goroutine

	// For the spout's goroutine.
	asked       int   // emits that Storm is to answer
	lastTargets []int // of the last emit, if it is not one of those

	mu      sync.Mutex
	task    *gale.Task // nil until the spout is being prepared
	frames  [][]byte
	open    map[ledger.Root]bool
	answers int
	answer  []int
}

var errFailedInStorm = errors.New("a bolt failed the message, or it timed out")

func (s *spoutServer) handle(m *wire.Message, _ int) {
	if m.Tasks != nil {
		s.mu.Lock()
		s.answers, s.answer = s.answers+1, m.Tasks
		s.mu.Unlock()
		ring(s.answered)
		return
	}
	switch m.Command {
	case "activate":
		s.setActive(true)
	case "deactivate":
		s.setActive(false)
	case "next":
		s.setActive(true) // older hosts send no "activate"
		s.next()
	case "ack":
		s.settle(m.ID, nil)
	case "fail":
		s.settle(m.ID, &gale.BoltError{Bolt: s.standIn(), Err: errFailedInStorm})
	case "":
		s.endInput(errors.New("a tuple came, but this component is a spout; run it as one"))
		return
	}
	s.out.Send([]byte(`{"command":"sync"}`))
}

func (s *spoutServer) setActive(active bool) {
	if active && !s.activated {
		s.topology.Resume()
	} else if !active {
		s.topology.Pause()
	}
	s.activated = active
}

func (s *spoutServer) next() {
	frames, task := s.takeFrames()
	if len(frames) == 0 {
		select {
		case <-s.queued:
		case <-time.After(turnWait):
		}
		frames, task = s.takeFrames()
	}
	for _, frame := range frames {
		s.out.Send(frame)
	}
	if len(frames) > 0 {
		engine.TaskOf(*task).Wake()
	}
}

func (s *spoutServer) takeFrames() (frames [][]byte, task *gale.Task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.queued:
	default:
	}
	frames, s.frames = s.frames, nil
	return frames, s.task
}

// settle ignores an id that is not open, such as one of an earlier process.
func (s *spoutServer) settle(id []byte, cause error) {
	number, _ := strconv.ParseUint(string(bytes.Trim(id, `"`)), 10, 64)
	s.mu.Lock()
	defer s.mu.Unlock()
	if root := ledger.Root(number); s.open[root] {
		delete(s.open, root)
		engine.TaskOf(*s.task).Settle(root, cause)
	}
}

func (s *spoutServer) room() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return emitsPerTurn - len(s.frames)
}

// openStream's emits all ask for their targets, as a spout says only afterwards that it wants them.
func (s *spoutServer) openStream(stream string, of reflect.Type, task int) (engine.Send, error) {
	encode, err := s.emitEncoder(stream, of, task)
	return func(v any, roots []ledger.Root, _ bool) error {
		s.lastTargets = []int{}
		frame, err := encode(nil, v)
		if err != nil {
			return err
		}
		if task != 0 {
			s.lastTargets = []int{task}
		} else {
			s.lastTargets = nil
			s.asked++
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(roots) > 0 {
			s.open[roots[0]] = true
			frame = fmt.Appendf(frame, `,"id":"%d"`, roots[0])
		}
		s.frames = append(s.frames, append(frame, '}'))
		ring(s.queued)
		return nil
	}, err
}

func (s *spoutServer) targets() []int {
	for s.lastTargets == nil {
		s.mu.Lock()
		if s.answers >= s.asked {
			s.lastTargets = append([]int{}, s.answer...)
		}
		s.mu.Unlock()
		if s.lastTargets == nil {
			select {
			case <-s.answered:
			case <-s.input.Done():
				return nil
			}
		}
	}
	return s.lastTargets
}
