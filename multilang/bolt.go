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
	"github.com/gale/gale/internal/hook"
	"github.com/gale/gale/internal/window"
	"github.com/gale/gale/multilang/internal/fields"
	"github.com/gale/gale/multilang/internal/wire"
)

// Bolt returns a bolt that runs command, a program and its arguments, once for
// each task. No shell is involved. The subprocess gets tick tuples only if the
// bolt is given [gale.TickEvery].
//
// A subprocess that exits, hangs or writes anything but the protocol is killed and
// restarted with backoff. Its tuples fail, with the end of its stderr in the cause.
func Bolt[In, Out any](command []string, options ...CommandOption) func(gale.Task) (gale.Bolt[In, Out], error) {
	return func(task gale.Task) (gale.Bolt[In, Out], error) {
		h, err := newHost[Out](task, command, options)
		if err != nil {
			return nil, err
		}
		if h.finite {
			return nil, errors.New("multilang: Finite is for spouts; drop the option")
		}
		b := &bolt[In, Out]{boltHost: boltHost{host: h, epoch: time.Now()}}
		if err := b.describeInputs(reflect.TypeFor[In]()); err != nil {
			return nil, err
		}
		task.SetDefault(gale.TickEvery(0))
		if period := hook.TickPeriod(task); period > 0 {
			h.handshake.Conf[wire.ConfTickPeriod] = seconds(period)
			b.tick = fmt.Appendf(nil, `"comp":%q,"stream":%q,"task":-1,"tuple":[%s]}`, wire.SystemComponent, wire.TickStream, seconds(period))
		}
		// Taken before any tuple comes, since a child may emit as it starts. What
		// limits the tuples is the child's pacer: it may hold as many as a spout has open.
		b.out = hook.OutputOf(task, (*gale.Output[Out])(nil), gale.DefaultStream).(*gale.Output[Out]).Async(window.Ceiling)
		h.start(&b.boltHost)
		return b, nil
	}
}

// boltOutput is a gale.Output of any type.
type boltOutput interface {
	gale.AnyOutput
	Ack(gale.Anchor)
	Fail(gale.Anchor, error)
	Expired(gale.Anchor) bool
	Flush()
}

// boltHost feeds a task's tuples to whichever child is running.
type boltHost struct {
	*host
	out    boltOutput
	inputs map[sourceStream]input
	tick   []byte // a tick's frame, after the id
	epoch  time.Time

	body, frame []byte // reused by the task's goroutine

	mu       sync.Mutex
	child    *boltChild // nil between children
	deaths   int
	lastLoss error
}

// input is a stream that the bolt subscribes to.
type input struct {
	codec  *fields.Codec
	prefix []byte // of a frame, from the id to the task
}

func (b *boltHost) describeInputs(in reflect.Type) error {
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

type bolt[In, Out any] struct{ boltHost }

func (b *bolt[In, Out]) Execute(ctx context.Context, in gale.Tuple[In], _ *gale.Output[Out]) error {
	source := in.Source()
	from := b.inputs[sourceStream{source.Component, source.Stream}]
	body := strconv.AppendInt(append(b.body[:0], from.prefix...), int64(source.Task), 10)
	body, err := from.codec.Append(append(body, `,"tuple":`...), in.Value)
	const idSize = len(`{"id":"9223372036854775807",}`)
	if size := len(body) + idSize; err == nil && size > b.maxFrameSize {
		err = fmt.Errorf("it takes %d bytes, more than %d; raise multilang.MaxFrameSize", size, b.maxFrameSize)
	}
	if err != nil {
		return gale.Permanent(fmt.Errorf("multilang: the tuple cannot be sent: %w", err))
	}
	b.body = append(body, '}')
	return b.send(ctx, b.body, &in.Anchor)
}

func (b *bolt[In, Out]) Tick(ctx context.Context, _ *gale.Output[Out]) error {
	_ = b.send(ctx, b.tick, nil) // a tick that finds no child is dropped, like any missed tick
	return nil
}

// send waits until the child has room, and gives it a tuple, or with no anchor a tick.
func (b *boltHost) send(ctx context.Context, body []byte, anchor *gale.Anchor) error {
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

func (b *boltHost) converse(s *session) error {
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

func (b *boltHost) lost(cause error) (worked bool) {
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
