package multilang

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/multilang/internal/wire"
)

// This file is a spoutHost's conversation with its child, on a goroutine of its own.

// maxQueuedEmits is where we stop reading from a spout that emits much in one turn.
const maxQueuedEmits = 1024

var (
	nextCommand       = []byte(`{"command":"next","id":""}`)
	activateCommand   = []byte(`{"command":"activate","id":""}`)
	deactivateCommand = []byte(`{"command":"deactivate","id":""}`)
)

func isAck(command []byte) bool { return bytes.HasPrefix(command, []byte(`{"command":"ack"`)) }

// chooseCommand begins a turn, or returns nil if there is nothing to say.
func (s *spoutHost) chooseCommand(mayPoll bool) (command []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.telling = nil
	switch {
	case s.told != s.active:
		if s.told, command = s.active, deactivateCommand; s.active {
			command = activateCommand
		}
	case len(s.outcomes) > 0:
		s.telling, s.outcomes[0] = new(s.outcomes[0]), outcome{}
		command, s.outcomes = s.telling.command(), s.outcomes[1:]
	case mayPoll && s.active && len(s.emits) < s.room:
		command = nextCommand
	}
	if s.talking, s.inTurn = true, command != nil; !s.active {
		ring(s.changed)
	}
	return command
}

func (s *spoutHost) converse(child *session) error {
	var pollAgain <-chan time.Time // nil unless the child had nothing just now
	for empty := 0; ; {
		command := s.chooseCommand(pollAgain == nil)
		if command == nil {
			select {
			case <-s.wakeTalk:
			case <-pollAgain:
				pollAgain = nil
			case <-child.process.Exited():
				return io.EOF
			case <-s.closing.Done():
				return io.EOF
			}
			continue
		}
		child.out.Send(command)
		emitted, err := s.listen(child)
		switch {
		case err != nil:
			return err
		case emitted || !bytes.Equal(command, nextCommand):
			empty, pollAgain = 0, nil
			s.worked = s.worked || isAck(command)
		default:
			empty++
			pollAgain = time.After(backoff.Delay(empty, time.Millisecond, 100*time.Millisecond))
		}
	}
}

// listen carries out the child's commands until its turn ends.
func (s *spoutHost) listen(child *session) (emitted bool, err error) {
	for {
		m, err := child.read()
		switch {
		case err != nil:
			return emitted, err
		case m.Command == "sync":
			return emitted, nil
		case m.Command == "emit":
			emitted, child.lastError = true, ""
			if err := s.queueEmit(child, m); err != nil {
				return true, err
			}
		case !child.note(m):
			return emitted, fmt.Errorf("it sent the command %.100q, which is not one of a spout's", m.Command)
		}
	}
}

func (s *spoutHost) queueEmit(child *session, m *wire.Message) error {
	e := spoutEmit{tuple: m.Tuple}
	if e.emission, e.unfit = s.emissionOf(m); e.emission == nil {
		return e.unfit
	}
	if m.ID != nil {
		e.id = &ID{json: string(m.ID), child: s.child, emission: e.emission}
		if id := new(bytes.Buffer); json.Compact(id, m.ID) == nil { // it fails only for a NaN
			e.id.json = id.String()
		}
	}
	if e.wantsTasks {
		e.targets = make(chan []int, 1)
	}
	queued, err := s.enqueue(e)
	if err != nil || !e.wantsTasks {
		return err
	}
	var tasks []int
	if queued {
		select {
		case tasks = <-e.targets:
		case <-s.closing.Done():
			return io.EOF
		}
	}
	return child.answerEmit(tasks)
}

// enqueue waits for a place for e, or drops it if the spout has stopped.
func (s *spoutHost) enqueue(e spoutEmit) (queued bool, err error) {
	for {
		s.mu.Lock()
		stopped := s.stopped
		if queued = !stopped && len(s.emits) < maxQueuedEmits; queued {
			s.emits = append(s.emits, e)
		}
		s.mu.Unlock()
		if ring(s.changed); queued || stopped {
			return queued, nil
		}
		select {
		case <-s.wakeTalk:
		case <-s.closing.Done():
			return false, io.EOF
		}
	}
}

func (s *spoutHost) lost(error) (worked bool) {
	s.update(func() {
		s.child++
		if s.telling != nil {
			s.settle(*s.telling)
		}
		for _, o := range s.outcomes {
			s.settle(o)
		}
		s.outcomes, s.telling, s.told, s.talking, s.inTurn = nil, nil, false, false, false
	})
	worked, s.worked = s.worked, false
	return worked
}
