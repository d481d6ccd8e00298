package multilang

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/ledger"
	"github.com/gale/gale/multilang/internal/fields"
	"github.com/gale/gale/multilang/internal/wire"
)

// maxReadAhead is how many bytes of tuples a served bolt reads before it needs
// them. Reading ahead is what lets a heartbeat overtake them.
const maxReadAhead = 4 << 20

// boltServer is the spout of a served bolt's topology. Each tuple from Storm is a
// message of its own, so it is acked when the bolt has acked it. The bolt's emits
// are written as they are made, and so always come before that.
type boltServer[In any] struct {
	*server
	codecs   map[sourceStream]*fields.Codec // for the listening goroutine
	arrived  chan struct{}
	readMore chan struct{}
	answers  chan []int

	frame  []byte // for whoever emits
	answer func() []int

	mu          sync.Mutex
	queue       []*received[In]
	queuedBytes int
	last, begun int64 // numbers of the last tuple queued, and the last that the bolt came to
	asking      bool  // an emit waits for its answer, which may be behind any number of tuples
	// ids has Storm's id of each tuple that the bolt has begun and Storm still knows.
	ids map[ledger.Root][]byte
}

// received is a tuple from Storm.
type received[In any] struct {
	value  In
	id     []byte
	source engine.Source
	size   int
	number int64
	root   ledger.Root
	ended  bool // Storm has had its ack or fail
}

func (r *received[In]) String() string { return string(r.id) }

func serveBolt[In any](options []ServeOption, add func(*boltServer[In], *gale.Topology, gale.Input[*received[In]])) error {
	return serve(options, func(base *server) error {
		if base.spoutOptions != nil {
			return errors.New("multilang: SpoutOptions is for spouts; drop the option")
		}
		s := &boltServer[In]{
			server: base, codecs: map[sourceStream]*fields.Codec{}, ids: map[ledger.Root][]byte{},
			arrived: make(chan struct{}, 1), readMore: make(chan struct{}, 1), answers: make(chan []int, 1),
		}
		for component, streams := range s.Context.Sources { // SourceFields also has streams that it does not take
			for stream := range streams {
				if _, err := s.codec(sourceStream{component, stream}); err != nil {
					return err
				}
			}
		}
		// Storm does not say when it has given up on a tuple, but by twice its timeout it has.
		settings := []gale.TopologyOption{gale.MessageTimeout(2 * s.messageTimeout())}
		if period := s.period(wire.ConfTickPeriod); period > 0 {
			settings = append(settings, gale.TickEvery(period))
		}
		t := s.newTopology(settings...)
		add(s, t, gale.AddSpout(t, s.standIn(), func(gale.Task) (*boltServer[In], error) { return s, nil }).Shuffle())
		context.AfterFunc(s.input, func() { ring(s.arrived) })
		go s.listen(s.handle)
		return s.run(t, lastWork)
	})
}

func (s *boltServer[In]) codec(from sourceStream) (codec *fields.Codec, err error) {
	if s.codecs[from] == nil {
		s.codecs[from], err = fields.Reading(reflect.TypeFor[In](), s.Context.SourceFields[from.component][from.stream])
	}
	if err != nil {
		return nil, fmt.Errorf("multilang: input from stream %q of %q: %w", from.stream, from.component, err)
	}
	return s.codecs[from], nil
}

func (s *boltServer[In]) handle(m *wire.Message, size int) {
	switch {
	case m.Tasks != nil:
		select {
		case s.answers <- m.Tasks:
		default: // nobody asked
		}
	case m.Stream == wire.HeartbeatStream:
		s.sync()
	case m.ID == nil:
		s.endInput(errors.New(`a tuple has no "id"`))
	case m.Stream == wire.TickStream || m.Component == wire.SystemComponent: // a tick, of which the engine makes its own
		s.settle("ack", m.ID)
	default:
		tuple := &received[In]{id: m.ID, source: engine.Source{Component: m.Component, Stream: m.Stream, Task: m.Task}, size: size}
		codec, err := s.codec(sourceStream{m.Component, m.Stream})
		if err == nil {
			err = codec.Decode(m.Tuple, &tuple.value)
		}
		if err != nil {
			s.report(fmt.Errorf("multilang: a tuple from %q: %w", m.Component, err))
			s.settle("fail", m.ID)
			return
		}
		s.enqueue(tuple)
	}
}

func (s *boltServer[In]) sync() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.begun < s.last {
		s.out.Send([]byte(`{"command":"sync","busy":true}`))
	} else {
		s.out.Send([]byte(`{"command":"sync"}`))
	}
}

func (s *boltServer[In]) settle(command string, id []byte) {
	s.out.Send(fmt.Appendf(nil, `{"command":%q,"id":%s}`, command, id))
}

// enqueue holds up the reading while the queue is full. Heartbeats wait in the
// pipe meanwhile, so it answers them unseen.
func (s *boltServer[In]) enqueue(tuple *received[In]) {
	s.mu.Lock()
	s.last++
	tuple.number = s.last
	s.queue, s.queuedBytes = append(s.queue, tuple), s.queuedBytes+tuple.size
	s.mu.Unlock()
	if ring(s.arrived); !s.full() {
		return
	}
	heartbeats := time.NewTicker(time.Second / 4)
	defer heartbeats.Stop()
	for s.full() && s.input.Err() == nil {
		select {
		case <-s.readMore:
		case <-heartbeats.C:
			s.sync()
		}
	}
}

func (s *boltServer[In]) full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queuedBytes >= maxReadAhead && !s.asking
}

func (s *boltServer[In]) Next(_ context.Context, out *gale.SpoutOutput[*received[In], *received[In]]) error {
	ended := s.input.Err() != nil // looked at first, so that the last tuples are taken
	s.mu.Lock()
	n := min(len(s.queue), out.Room())
	tuples := s.queue[:n]
	s.queue = s.queue[n:]
	for _, tuple := range tuples {
		s.queuedBytes -= tuple.size
	}
	s.mu.Unlock()
	for _, tuple := range tuples {
		out.Emit(tuple, tuple)
	}
	clear(tuples)
	switch {
	case n > 0:
		ring(s.readMore)
	case ended:
		return io.EOF
	default:
		out.WakeOn(s.arrived)
	}
	return nil
}

func (s *boltServer[In]) Ack(tuple *received[In]) { s.end("ack", tuple) }

func (s *boltServer[In]) Fail(tuple *received[In], _ error) { s.end("fail", tuple) }

func (s *boltServer[In]) end(command string, tuple *received[In]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.ids, tuple.root)
	s.begun = max(s.begun, tuple.number)
	s.settle(command, tuple.id)
	tuple.ended = true
}

// begin is called as the bolt comes to a tuple.
func (s *boltServer[In]) begin(tuple *received[In], root ledger.Root) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.begun = max(s.begun, tuple.number); !tuple.ended {
		tuple.root, s.ids[root] = root, tuple.id
	}
}

func (s *boltServer[In]) remote() *engine.Remote {
	return &engine.Remote{Open: s.open, Targets: func() []int { return s.answer() }}
}

func (s *boltServer[In]) open(stream string, of reflect.Type, task int) (engine.Send, error) {
	encode, err := s.emitEncoder(stream, of, task)
	noTasks, thatTask := func() []int { return []int{} }, func() []int { return []int{task} }
	return func(v any, roots []ledger.Root, asking bool) error {
		s.answer = noTasks
		frame, err := encode(s.frame[:0], v)
		if err != nil {
			return err
		}
		s.out.WaitBelow(maxUnsent)
		switch sent := s.sendEmit(frame, roots, asking && task == 0); {
		case sent && task != 0:
			s.answer = thatTask
		case sent && asking:
			s.answer = s.awaitAnswer
		}
		return nil
	}, err
}

// sendEmit anchors an emit and sends it, unless its anchors have all ended. The
// lock keeps it from following the fail of one, which would kill Storm's worker.
func (s *boltServer[In]) sendEmit(frame []byte, roots []ledger.Root, asking bool) (sent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	frame = append(frame, `,"anchors":[`...)
	anchored := false
	for _, root := range roots {
		if id, ok := s.ids[root]; ok {
			if anchored {
				frame = append(frame, ',')
			}
			frame, anchored = append(frame, id...), true
		}
	}
	if len(roots) > 0 && !anchored {
		return false
	}
	if s.asking = asking; asking {
		s.frame = append(frame, "]}"...)
		ring(s.readMore)
	} else {
		s.frame = append(frame, `],"need_task_ids":false}`...)
	}
	s.out.Send(s.frame)
	return true
}

func (s *boltServer[In]) awaitAnswer() (tasks []int) {
	select {
	case tasks = <-s.answers:
	case <-s.input.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asking = false
	return tasks
}
