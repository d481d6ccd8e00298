package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gale/gale"
)

// Spout reads streams as a member of a consumer group, at least once, with
// [gale.Retry] switched on. It makes the group, at the start of each stream, if
// there is none. Each task is a consumer, and calls decode; an entry that decode
// refuses becomes a dead letter.
//
// An entry is acked in Redis only when its message is finished. A task takes
// over what an earlier run and dead consumers left pending: see [Consumer] and [ClaimAfter].
func Spout[T any](url, group string, streams []string, decode func(Entry) (T, error), options ...Option) func(gale.Task) (gale.Spout[T, ID], error) {
	s, streams := newSettings(options), slices.Clone(streams)
	return func(task gale.Task) (gale.Spout[T, ID], error) {
		name, err := nameConsumer(s, task)
		mistakes := []error{err, checkInput(streams, decode != nil)}
		if group == "" {
			mistakes = append(mistakes, errors.New("redis: the consumer group has no name; give it one"))
		}
		if s.claimAfter < time.Second {
			mistakes = append(mistakes, fmt.Errorf("redis: ClaimAfter is %v, want 1s or more", s.claimAfter))
		}
		if err := errors.Join(mistakes...); err != nil {
			return nil, err
		}
		client, err := connect(task, url, s)
		if err != nil {
			return nil, err
		}
		task.SetDefault(gale.Retry(gale.RetryPolicy{}))
		return &spout[T]{decode: decode, consumer: newConsumer(task, client, s, streams, group, name)}, nil
	}
}

// identity is a task's name in the group.
type identity struct {
	name string
	// kin begins the names that this spout has on this host, in earlier runs and
	// in other workers. It is empty if the user has named the process.
	kin string
}

// nameConsumer gives each run a name of its own by default: a name's pending
// entries are read again, so two live workers must never share one.
func nameConsumer(s settings, task gale.Task) (identity, error) {
	stem := func(process string) string {
		return fmt.Sprintf("gale/%s/%s/%s/", process, task.Topology, task.Component)
	}
	if s.consumer != "" {
		return identity{name: fmt.Sprintf("%s%d", stem(s.consumer), task.Index)}, nil
	}
	host, err := os.Hostname()
	if err != nil {
		return identity{}, fmt.Errorf("redis: %w; name the process with redis.Consumer", err)
	}
	return identity{fmt.Sprintf("%s%d/%.12s", stem(host), task.Index, rand.Text()), stem(host)}, nil
}

// spout is the half that runs on the task. All I/O is the consumer's.
type spout[T any] struct {
	decode   func(Entry) (T, error)
	consumer *consumer
	started  bool
	ready    []Entry
}

func (s *spout[T]) Next(_ context.Context, out *gale.SpoutOutput[T, ID]) error {
	if !s.started {
		s.started = true
		go s.consumer.run()
	}
	if len(s.ready) == 0 {
		var err error
		if s.ready, err = s.consumer.take(); len(s.ready) == 0 {
			out.WakeOn(s.consumer.wakeSpout)
			return err
		}
	}
	n := min(out.Room(), len(s.ready))
	for _, entry := range s.ready[:n] {
		if value, err := s.decode(entry); err != nil {
			out.Reject(entry, entry.ID, err)
		} else {
			out.Emit(value, entry.ID)
		}
	}
	clear(s.ready[:n])
	s.ready = s.ready[n:]
	return nil
}

func (s *spout[T]) Ack(id ID) { s.consumer.finish(id) }

// SharedByWorkers implements cluster.SharedSpout.
func (*spout[T]) SharedByWorkers() {}

// Fail comes only when the run stops first. The entry stays pending, for the next run.
func (s *spout[T]) Fail(ID, error) {}

func (s *spout[T]) Close() error {
	if !s.started {
		return s.consumer.client.Close()
	}
	return s.consumer.close()
}
