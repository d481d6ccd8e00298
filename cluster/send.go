package cluster

import (
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/read"
	"github.com/gale/gale/internal/kafka/write"
)

// maxUnconfirmed is how many tuples of one task wait for the broker.
const maxUnconfirmed = 1 << 17

// sender is the bolt that writes a plain crossing's topic. It writes in rounds:
// what comes while the broker confirms one makes up the next. So a lone tuple
// leaves at once, and packs grow with the load.
type sender struct {
	producer *write.Producer
	out      *gale.Output[gale.None] // safe for any goroutine
	wake     read.Signal
	closing  chan struct{}
	closed   chan struct{}

	mu     sync.Mutex
	packer *packer // its packs are under mu
	packed []packed
}

// packed is a tuple that waits for the broker. They are acked in the order they came, which the engine does fastest.
type packed struct {
	anchor gale.Anchor
	pack   *pack
}

func (w *worker) newSender(task gale.Task, c *crossing) (*sender, error) {
	if err := w.awaitSetUp(task); err != nil {
		return nil, err
	}
	producer, err := write.Open(task.Context(), write.Config{
		Connection: w.connection, Topic: c.topic, MessageTimeout: task.MessageTimeout, SetOutage: task.SetOutage,
		Options: []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner())},
	})
	if err != nil {
		return nil, fmt.Errorf("cluster: %w", err)
	}
	s := &sender{producer: producer, packer: newPacker(c, producer.Limit, task.Index), wake: read.NewSignal(), closing: make(chan struct{}), closed: make(chan struct{})}
	go s.run(task.Context())
	return s, nil
}

func (s *sender) Execute(_ context.Context, in gale.Tuple[departure], out *gale.Output[gale.None]) error {
	if s.out == nil {
		s.out = out.Async(maxUnconfirmed)
	}
	partition, frame, err := s.packer.encode(in.Value)
	if err != nil {
		return err
	}
	s.mu.Lock()
	first := len(s.packer.packs) == 0
	s.packed = append(s.packed, packed{in.Anchor, s.packer.add(partition, frame)})
	s.mu.Unlock()
	if first {
		s.wake.Send()
	}
	return nil
}

func (s *sender) run(ctx context.Context) {
	defer close(s.closed)
	disconnect := sync.OnceFunc(s.producer.Close)
	defer disconnect()
	defer context.AfterFunc(ctx, disconnect)()
	for spare := []packed(nil); ; {
		select {
		case <-s.wake:
			spare = s.round(ctx, spare)
		case <-s.closing:
			s.round(ctx, spare)
			return
		}
	}
}

// round swaps an empty list for the tuples that wait, writes those, and returns their list empty.
func (s *sender) round(ctx context.Context, tuples []packed) []packed {
	s.mu.Lock()
	packs := s.packer.take()
	tuples, s.packed = s.packed, tuples
	s.mu.Unlock()
	var unconfirmed sync.WaitGroup
	unconfirmed.Add(len(packs))
	for _, k := range packs {
		s.producer.Send(ctx, s.packer.record(k), func(err error) {
			k.err = err
			unconfirmed.Done()
		})
	}
	unconfirmed.Wait()
	for _, t := range tuples {
		if t.pack.err == nil {
			s.out.Ack(t.anchor)
		} else {
			s.out.Fail(t.anchor, t.pack.err)
		}
	}
	clear(tuples)
	return tuples[:0]
}

func (s *sender) Close() error {
	close(s.closing)
	<-s.closed
	return nil
}
