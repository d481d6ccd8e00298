package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale/gale"
)

const (
	writeEvery  = 20 * time.Millisecond
	writeTuples = 4096
)

// Sink is [Committer] for a plain topology, and so at least once: a tuple that
// is replayed adds again. Add it with [gale.AddBolt]. It writes every 4,096
// tuples, or at each tick, 20 ms apart by default, and acks after the write.
//
// An error from update fails the tuple. So does a change that Redis cannot make,
// such as one to a key of another type: for good, and without the tuples around it.
func Sink[T any](url string, update func(T, *Changes) error, options ...Option) func(gale.Task) (gale.Bolt[T, gale.None], error) {
	s := newSettings(options)
	return func(task gale.Task) (gale.Bolt[T, gale.None], error) {
		if update == nil {
			return nil, errNoUpdate
		}
		client, err := connect(task, url, s)
		if err != nil {
			return nil, err
		}
		task.SetDefault(gale.TickEvery(writeEvery))
		return &sink[T]{client: client, task: task, update: update}, nil
	}
}

type sink[T any] struct {
	*client
	task    gale.Task
	update  func(T, *Changes) error
	changes Changes
	held    []heldTuple

	down    error // why the last write failed
	backoff time.Duration
	retryAt time.Time
}

type heldTuple struct {
	anchor   gale.Anchor
	from, to int // in changes
}

func (s *sink[T]) Execute(ctx context.Context, in gale.Tuple[T], out *gale.Output[gale.None]) error {
	from := len(s.changes.list)
	if err := s.update(in.Value, &s.changes); err != nil {
		s.changes.list = s.changes.list[:from]
		return err
	}
	if s.held = append(s.held, heldTuple{in.Anchor, from, len(s.changes.list)}); len(s.held) >= writeTuples {
		s.flush(ctx, out)
	}
	return nil
}

func (s *sink[T]) Tick(ctx context.Context, out *gale.Output[gale.None]) error {
	s.flush(ctx, out)
	return nil
}

func (s *sink[T]) Drain(ctx context.Context, out *gale.Output[gale.None]) error {
	s.flush(ctx, out)
	return nil
}

func (s *sink[T]) flush(ctx context.Context, out *gale.Output[gale.None]) {
	// The replay of an expired tuple brings its changes again.
	if live := slices.DeleteFunc(s.held, func(t heldTuple) bool { return out.Expired(t.anchor) }); len(live) > 0 {
		s.settle(ctx, live, out)
	}
	clear(s.changes.list)
	s.held, s.changes.list = s.held[:0], s.changes.list[:0]
}

// settle writes tuples and acks or fails them. A refusal has written nothing, so it can look for the culprits by halves.
func (s *sink[T]) settle(ctx context.Context, tuples []heldTuple, out *gale.Output[gale.None]) {
	err := s.write(ctx, tuples)
	if half := len(tuples) / 2; half > 0 && errors.Is(err, gale.ErrPermanent) {
		s.settle(ctx, tuples[:half], out)
		s.settle(ctx, tuples[half:], out)
		return
	}
	for _, t := range tuples {
		if err == nil {
			out.Ack(t.anchor)
		} else {
			out.Fail(t.anchor, err)
		}
	}
}

func (s *sink[T]) write(ctx context.Context, tuples []heldTuple) error {
	total := tally{}
	for _, t := range tuples {
		if err := total.add(s.changes.list[t.from:t.to]...); err != nil {
			return err
		}
	}
	if len(total) == 0 {
		return nil
	}
	if time.Now().Before(s.retryAt) {
		return s.down
	}
	answered := warnIfSlow(s.task, s.client)
	err := s.apply(ctx, total, marker{})
	answered()
	if err == nil || errors.Is(err, gale.ErrPermanent) {
		s.down, s.backoff = nil, 0
	} else {
		// A revoked password or right is not the tuples' fault either.
		err = gale.Outage(err)
		s.down, s.backoff = err, nextBackoff(s.backoff)
		s.retryAt = time.Now().Add(s.backoff)
	}
	s.task.SetOutage(s.down)
	return err
}

// warnIfSlow declares an outage if the server has not answered well before messages time out.
func warnIfSlow(task gale.Task, c *client) (answered func()) {
	patience := replyTimeout
	if task.MessageTimeout > 0 {
		patience = task.MessageTimeout / 2
	}
	warned := make(chan struct{})
	timer := time.AfterFunc(patience, func() {
		defer close(warned)
		task.SetOutage(fmt.Errorf("redis: %s: no answer for %v", c.addr, patience))
	})
	return func() {
		if !timer.Stop() {
			<-warned
		}
	}
}
