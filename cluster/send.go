package cluster

import (
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/kafkawrite"
)

// maxUnconfirmed is how many tuples of one task wait for the broker.
const maxUnconfirmed = 1 << 17

// sender is the bolt that writes a plain crossing's topic. It writes in rounds:
// what comes while the broker confirms one makes up the next. So a lone tuple
// leaves at once, and packs grow with the load.
type sender struct {
	producer *kafkawrite.Producer
	out      *gale.Output[gale.None] // safe for any goroutine
	bell     flow.Bell
	closing  chan struct{}
	closed   chan struct{}

	mu     sync.Mutex
	packer *packer // its packs are under mu
}

func (w *worker) newSender(task gale.Task, c *crossing) (*sender, error) {
	if err := w.awaitSetUp(task); err != nil {
		return nil, err
	}
	producer, err := kafkawrite.Open(task.Context(), kafkawrite.Config{
		Connection: w.connection, Topic: c.topic, MessageTimeout: task.MessageTimeout, SetOutage: task.SetOutage,
		Options: []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner())},
	})
	if err != nil {
		return nil, fmt.Errorf("cluster: %w", err)
	}
	s := &sender{producer: producer, packer: newPacker(c, task.Index), bell: flow.NewBell(), closing: make(chan struct{}), closed: make(chan struct{})}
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
	k := s.packer.add(partition, frame)
	k.anchors = append(k.anchors, in.Anchor)
	s.mu.Unlock()
	if first {
		s.bell.Ring()
	}
	return nil
}

func (s *sender) run(ctx context.Context) {
	defer close(s.closed)
	disconnect := sync.OnceFunc(s.producer.Close)
	defer disconnect()
	defer context.AfterFunc(ctx, disconnect)()
	for {
		select {
		case <-s.bell:
			s.round(ctx)
		case <-s.closing:
			s.round(ctx)
			return
		}
	}
}

func (s *sender) round(ctx context.Context) {
	s.mu.Lock()
	packs := s.packer.take()
	s.mu.Unlock()
	var unconfirmed sync.WaitGroup
	unconfirmed.Add(len(packs))
	outcomes := make([]error, len(packs))
	for i, k := range packs {
		s.producer.Send(ctx, s.packer.record(k), func(err error) {
			outcomes[i] = err
			unconfirmed.Done()
		})
	}
	unconfirmed.Wait()
	for i, k := range packs {
		for _, anchor := range k.anchors {
			if outcomes[i] == nil {
				s.out.Ack(anchor)
			} else {
				s.out.Fail(anchor, outcomes[i])
			}
		}
	}
}

func (s *sender) Close() error {
	close(s.closing)
	<-s.closed
	return nil
}
