package multilang

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/txn"
)

// BatchBolt is [Bolt] for [txn.AddBatchBolt]. The subprocess gets one batch at a
// time, which waits for its acks. What it emits for a tuple counts only if it then
// acks that tuple, and leaves in the order of the input. A tuple that it fails is
// sent again, under the topology's [gale.Retry] policy, and then goes to [txn.Reject].
//
// Every emit needs an anchor, and its answer names no tasks. The subprocess sees
// a batch again in a replay, so what it emits must depend on its input alone.
func BatchBolt[In, Out any](command []string, options ...CommandOption) func(gale.Task) (func(txn.Attempt) txn.BatchBolt[In, Out], error) {
	return func(task gale.Task) (func(txn.Attempt) txn.BatchBolt[In, Out], error) {
		b := &batchHost{settled: make(chan struct{}, 1)}
		if err := b.setUp(task, reflect.TypeFor[In](), newHost[Out], command, options); err != nil {
			return nil, err
		}
		b.policy, b.out = gale.RetryPolicy(engine.TaskOf(task).RetryPolicy()), b
		b.tickEvery(b.tickPeriod)
		b.start(&b.boltHost)
		txn.OnClose(task, b.Close)
		return func(txn.Attempt) txn.BatchBolt[In, Out] { return &batchBolt[In, Out]{host: b} }, nil
	}
}

// batchBolt keeps an attempt's tuples until it has them all. Were two batches in
// the child at once, an emit with several anchors could belong to both.
type batchBolt[In, Out any] struct {
	host   *batchHost
	values []In
	tuples []*batchTuple
}

type batchTuple struct {
	body     []byte
	stream   string
	failures int
	last     *sending
}

// sending is one try at one tuple. It is guarded by its host's outcomes.
type sending struct {
	emits  []*emission
	shared bool // an emit is anchored to it and to another
	ended  bool
	cause  error // nil if it was acked
}

func (b *batchBolt[In, Out]) Execute(ctx context.Context, in In, out *gale.Emitter[Out]) error {
	source := out.Source()
	body, err := b.host.encode(nil, source, in)
	if err != nil {
		return txn.Reject(ctx, out, gale.DeadLetter{Stream: source.Stream, Value: in, Cause: err})
	}
	b.values, b.tuples = append(b.values, in), append(b.tuples, &batchTuple{body: body, stream: source.Stream})
	return nil
}

func (b *batchBolt[In, Out]) FinishBatch(ctx context.Context, out *gale.Emitter[Out]) error {
	if err := b.host.process(ctx, b.tuples, out.Extend); err != nil {
		return err
	}
	for i, t := range b.tuples {
		if t.last.cause != nil {
			if err := txn.Reject(ctx, out, gale.DeadLetter{Stream: t.stream, Value: b.values[i], Cause: t.last.cause, Attempts: t.failures}); err != nil {
				return err
			}
			continue
		}
		for _, e := range t.last.emits {
			e.stream.emitFromBatch(out, e)
		}
		if i%1024 == 0 {
			out.Extend()
		}
	}
	return nil
}

// batchHost is a boltHost that is its own output: it keeps what the child says of each tuple.
type batchHost struct {
	boltHost[*sending]
	policy  gale.RetryPolicy
	settled chan struct{}

	outcomes sync.Mutex
	open     int
	heard    time.Time // when a tuple was last sent or settled
}

// process sends the tuples until each is acked or has failed for good. It judges
// the child's silence itself, so it keeps the batch from timing out with extend.
func (b *batchHost) process(ctx context.Context, tuples []*batchTuple, extend func()) error {
	var extended time.Time
	b.waiting = func() {
		if time.Since(extended) > b.patience()/8 {
			extended = time.Now()
			extend()
		}
	}
	healthy := false
	for round := 1; len(tuples) > 0; round++ {
		if err := b.sendAll(ctx, tuples); err != nil {
			return err
		}
		// If later tuples pass, a failure is the tuple's own, and time will not mend it.
		healthy = healthy || tuples[len(tuples)-1].last.cause == nil
		var again []*batchTuple
		for _, t := range tuples {
			switch cause := t.last.cause; {
			case cause == nil:
			case t.last.shared: // an emit cannot be taken back for one anchor alone
				return cause
			case errors.Is(cause, gale.ErrOutage):
				again = append(again, t)
			default:
				if t.failures++; t.failures != b.policy.Attempts && !errors.Is(cause, gale.ErrPermanent) {
					again = append(again, t)
				}
			}
		}
		if tuples = again; len(tuples) > 0 && (!healthy || b.policy.Attempts < 0) {
			extend()
			if err := backoff.Sleep(ctx, backoff.Delay(round, b.policy.Backoff, min(b.policy.MaxBackoff, b.patience()/2))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *batchHost) patience() time.Duration { return cmp.Or(b.task.MessageTimeout, defaultTimeout) }

// sendAll returns when each tuple has ended.
func (b *batchHost) sendAll(ctx context.Context, tuples []*batchTuple) (err error) {
	var sent []*sending
	endRest := func(cause error) {
		for _, s := range sent {
			b.Fail(s, cause)
		}
	}
	defer endRest(context.Canceled)
	var lost error
	for _, t := range tuples {
		t.last = new(sending)
		sent = append(sent, t.last)
		b.outcomes.Lock()
		b.open++
		b.outcomes.Unlock()
		if b.waiting(); lost == nil {
			lost = b.send(ctx, t.body, &t.last)
		}
		if lost != nil {
			b.Fail(t.last, lost)
		}
	}
	began := time.Now()
	look := time.NewTicker(b.patience() / 8)
	defer look.Stop()
	var ticks <-chan time.Time
	if b.tickPeriod > 0 {
		ticks = time.Tick(b.tickPeriod)
	}
	for ctx.Err() == nil {
		b.outcomes.Lock()
		open, silence := b.open, min(time.Since(b.heard), time.Since(began))
		b.outcomes.Unlock()
		if open == 0 {
			return nil
		}
		if timeout := b.task.MessageTimeout; timeout > 0 && silence >= timeout {
			endRest(fmt.Errorf("multilang: the subprocess neither acked nor failed the tuple in %v", timeout))
		}
		select {
		case <-b.settled:
		case <-look.C:
			b.waiting()
		case <-ticks:
			_ = b.send(ctx, b.tick, nil) // a tick that finds no child is dropped
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// Emit keeps an emission with its first anchor.
func (b *batchHost) Emit(e *emission, anchors []*sending) []int {
	anchors = slices.DeleteFunc(anchors, func(s *sending) bool { return s == nil }) // ticks
	b.outcomes.Lock()
	defer b.outcomes.Unlock()
	switch {
	case len(anchors) == 0:
		b.abort(errors.New("it emitted with no anchor, so the tuple belongs to no batch; anchor each emit to an input"))
	case slices.ContainsFunc(anchors, func(s *sending) bool { return s.ended && s.cause == nil }):
		b.abort(gale.ErrEmitAfterAck)
	case slices.ContainsFunc(anchors, func(s *sending) bool { return s.ended }):
		for _, s := range anchors {
			b.end(s, gale.Outage(errors.New("multilang: the subprocess joined the tuple with one that has failed")))
		}
	default:
		anchors[0].emits = append(anchors[0].emits, e)
		for _, s := range anchors {
			s.shared = s.shared || len(anchors) > 1
		}
	}
	return nil
}

func (b *batchHost) Ack(s *sending) { b.Fail(s, nil) }

func (b *batchHost) Fail(s *sending, cause error) {
	b.outcomes.Lock()
	defer b.outcomes.Unlock()
	b.end(s, cause)
}

func (b *batchHost) end(s *sending, cause error) {
	if s.ended {
		return
	}
	s.ended, s.cause, b.heard = true, cause, time.Now()
	if b.open--; b.open == 0 {
		ring(b.settled)
	}
}

func (b *batchHost) Expired(s *sending) bool {
	b.outcomes.Lock()
	defer b.outcomes.Unlock()
	return s.ended
}

func (*batchHost) Flush() {}
