package multilang

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/multilang/internal/fields"
	"github.com/gale/gale/multilang/internal/wire"
)

// boltOutput takes what a child does with its tuples, each known by an anchor of type A.
// The zero anchor is that of a tick.
type boltOutput[A any] interface {
	Emit(e *emission, anchors []A) (tasks []int)
	Ack(A)
	Fail(A, error)
	Expired(A) bool
	Flush()
}

// boltHost feeds a task's tuples to whichever child is running.
type boltHost[A any] struct {
	*host
	out    boltOutput[A]
	inputs map[sourceStream]input
	tick   []byte // a tick's frame, after the id
	epoch  time.Time

	// For the task's goroutine.
	frame   []byte // reused
	waiting func() // if set, called often while send waits

	mu       sync.Mutex
	child    *boltChild[A] // nil between children
	deaths   int
	lastLoss error
}

// input is a stream that the bolt subscribes to.
type input struct {
	codec  *fields.Codec
	prefix []byte // of a frame, from the id to the task
}

func (b *boltHost[A]) setUp(task gale.Task, in reflect.Type, newHost func(gale.Task, []string, []CommandOption) (*host, error), command []string, options []CommandOption) (err error) {
	if b.host, err = newHost(task, command, options); err != nil {
		return err
	}
	if b.finite {
		return errors.New("multilang: Finite is for spouts; drop the option")
	}
	b.epoch = time.Now()
	return b.describeInputs(in)
}

func (b *boltHost[A]) tickEvery(period time.Duration) {
	if period > 0 {
		b.handshake.Conf[wire.ConfTickPeriod] = seconds(period)
		b.tick = fmt.Appendf(nil, `"comp":%q,"stream":%q,"task":-1,"tuple":[%s]}`, wire.SystemComponent, wire.TickStream, seconds(period))
	}
}

func (b *boltHost[A]) describeInputs(in reflect.Type) error {
	b.inputs = map[sourceStream]input{}
	for component, streams := range b.handshake.Context.Sources {
		for stream := range streams {
			names, ok := b.sourceFields[sourceStream{component, stream}]
			if !ok {
				names = b.inputFields
			}
			codec, err := fields.Writing(in, names)
			if err != nil {
				return fmt.Errorf("multilang: input from stream %q of %q: %w", stream, component, err)
			}
			prefix := wire.AppendString([]byte(`"comp":`), component)
			prefix = append(wire.AppendString(append(prefix, `,"stream":`...), stream), `,"task":`...)
			b.inputs[sourceStream{component, stream}] = input{codec, prefix}
			if codec.Names() != nil {
				setNested(b.handshake.Context.SourceFields, component, stream, codec.Names())
			}
		}
	}
	for source := range b.sourceFields {
		if _, ok := b.inputs[source]; !ok {
			return fmt.Errorf("multilang: SourceFields names stream %q of %q, to which the bolt does not subscribe", source.stream, source.component)
		}
	}
	return nil
}

// encode appends a tuple's frame, from after its id.
func (b *boltHost[A]) encode(to []byte, source gale.Source, value any) ([]byte, error) {
	from := b.inputs[sourceStream{source.Component, source.Stream}]
	body := strconv.AppendInt(append(to, from.prefix...), int64(source.Task), 10)
	body, err := from.codec.Append(append(body, `,"tuple":`...), value)
	const idSize = len(`{"id":"9223372036854775807",}`)
	if size := len(body) + idSize; err == nil && size > b.maxFrameSize {
		err = fmt.Errorf("it takes %d bytes, more than %d; raise multilang.MaxFrameSize", size, b.maxFrameSize)
	}
	if err != nil {
		return nil, fmt.Errorf("multilang: the tuple cannot be sent: %w", err)
	}
	return append(body, '}'), nil
}

// send waits until the child has room, and gives it a tuple, or with no anchor a tick.
func (b *boltHost[A]) send(ctx context.Context, body []byte, anchor *A) error {
	const firstProbe, lastProbe = time.Millisecond, 100 * time.Millisecond
	var probe *time.Timer
	b.mu.Lock()
	defer b.mu.Unlock()
	spared := b.deaths // a tuple outlives the child that is running, which it has not harmed
	if b.child != nil && anchor != nil {
		spared++
	}
	for wait := firstProbe; b.child == nil || !b.child.hasRoom(); {
		if probe == nil {
			probe = time.NewTimer(wait)
			defer probe.Stop()
		}
		probeDue := false
		b.mu.Unlock()
		select {
		case <-b.changed:
		case <-probe.C:
			wait, probeDue = min(2*wait, lastProbe), true
			probe.Reset(wait)
		case <-ctx.Done():
		}
		if b.waiting != nil {
			b.waiting()
		}
		b.mu.Lock()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case b.deaths > spared:
			return gale.Outage(b.lastLoss)
		case probeDue && b.child != nil:
			b.child.probe() // it may have read everything, and be waiting for more before it acks
		}
	}
	id := b.child.admit(anchor)
	b.frame = append(strconv.AppendInt(append(b.frame[:0], `{"id":"`...), id, 10), `",`...)
	b.frame = append(b.frame, body...)
	b.child.session.out.Send(b.frame)
	return nil
}

func (b *boltHost[A]) converse(s *session) error {
	const unreadWork = 50 * time.Millisecond
	budget := min(unreadWork, cmp.Or(b.task.MessageTimeout, defaultTimeout)/20)
	b.mu.Lock()
	c := newBoltChild(b, s, budget, b.deaths > 0)
	b.child = c
	b.mu.Unlock()
	ring(b.changed)
	s.heartbeat.Store(new(c.beat))
	return c.listen()
}

func (b *boltHost[A]) lost(cause error) (worked bool) {
	b.mu.Lock()
	c := b.child
	b.child, b.lastLoss = nil, cause
	b.deaths++
	b.mu.Unlock()
	if c != nil {
		c.failHeld(cause)
	}
	ring(b.changed)
	return c != nil && c.acked
}
