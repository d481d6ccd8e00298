package gale

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/gale/gale/internal/ledger"
)

// TopologyOption is a setting for [New]. Every option is one: a component's
// setting given there is the default for all components.
type TopologyOption interface{ apply(*settings) }

// SpoutOption is a setting for a spout.
type SpoutOption interface {
	TopologyOption
	forSpout()
}

// BoltOption is a setting for a bolt.
type BoltOption interface {
	TopologyOption
	forBolt()
}

// Option is a setting for any component.
type Option interface {
	SpoutOption
	BoltOption
}

type option func(*settings)

func (o option) apply(s *settings) { o(s) }
func (option) forSpout()           {}
func (option) forBolt()            {}

// Parallelism sets the number of tasks, from 1 (the default) to 1,024.
func Parallelism(tasks int) Option { return option(func(s *settings) { s.parallelism = &tasks }) }

// Logger sets where the engine and the tasks log. The default is [slog.Default].
func Logger(logger *slog.Logger) Option { return option(func(s *settings) { s.logger = logger }) }

// MessageTimeout sets how long after its emit a message fails if it is not acked.
// The failure is never early and at most a tenth late. 0 switches timeouts off.
//
// Without this option, a message fails only when it has not moved for 30 seconds
// and all that is left of it are tuples that bolts have held for as long. Waiting
// in a queue, or behind a call that blocks, is then no failure.
//
// Either way, the context of a call that makes no progress for that long ends.
func MessageTimeout(d time.Duration) SpoutOption {
	return option(func(s *settings) { s.messageTimeout = &d })
}

// MaxPending fixes how many messages each task of a spout may have open before
// Next stops being called. With 0, the default, the engine adjusts the limit to
// the bolts' measured speed, up to 131,072.
func MaxPending(messages int) SpoutOption {
	return option(func(s *settings) { s.maxPending = &messages })
}

// Retry makes the engine keep each tracked message's value, and emit it again
// when it fails. If that would repeat the work of another branch, or the cause is
// a panic, a hung call or an outage, the bolt gets only the failed tuple again.
//
// The spout then hears of a message once: Ack when it has been
// processed or taken by the [DeadLetters] handler, Fail if the run stops first.
// A message out of attempts with no handler to take it ends the run.
func Retry(policy RetryPolicy) SpoutOption { return option(func(s *settings) { s.retry = &policy }) }

// DeadLetters sets the handler for messages that are out of attempts, that
// failed with a [Permanent] error, or that the spout rejected. It switches on
// [Retry] with the default policy, unless one is set.
//
// Handlers are called one at a time, on the spout's task. Returning nil means
// that the letter is safe. After an [Outage] error the handler is called again
// later; any other error ends the run.
func DeadLetters(handler func(context.Context, DeadLetter) error) SpoutOption {
	return option(func(s *settings) { s.deadLetters = handler })
}

// TickEvery sets how often a [Ticker] is called. The default is one second, and
// 0 switches ticks off.
func TickEvery(d time.Duration) BoltOption { return option(func(s *settings) { s.tickEvery = &d }) }

// DrainTimeout sets how long a run that is stopping waits for open messages.
// The default is 10 seconds.
func DrainTimeout(d time.Duration) TopologyOption {
	return option(func(s *settings) { s.drainTimeout = &d })
}

const (
	defaultMessageTimeout = 30 * time.Second
	defaultDrainTimeout   = 10 * time.Second
	defaultTickEvery      = time.Second
	maxParallelism        = 1024
	maxMaxPending         = ledger.MaxSlots / 2 // the rest is for a call to Next that overshoots
)

// settings has nil for whatever is not set.
type settings struct {
	parallelism    *int
	logger         *slog.Logger
	messageTimeout *time.Duration
	maxPending     *int
	retry          *RetryPolicy
	deadLetters    func(context.Context, DeadLetter) error
	tickEvery      *time.Duration
	drainTimeout   *time.Duration
	foreign        []foreignOption
	nilOption      bool
}

func newSettings[O TopologyOption](options []O) settings {
	var s settings
	for _, o := range options {
		if any(o) == nil {
			s.nilOption = true
			continue
		}
		o.apply(&s)
	}
	return s
}

// over fills the gaps in s from base.
func (s settings) over(base settings) settings {
	s.parallelism = cmp.Or(s.parallelism, base.parallelism)
	s.logger = cmp.Or(s.logger, base.logger)
	s.messageTimeout = cmp.Or(s.messageTimeout, base.messageTimeout)
	s.maxPending = cmp.Or(s.maxPending, base.maxPending)
	s.retry = cmp.Or(s.retry, base.retry)
	s.tickEvery = cmp.Or(s.tickEvery, base.tickEvery)
	s.foreign = slices.Concat(base.foreign, s.foreign)
	if s.deadLetters == nil {
		s.deadLetters = base.deadLetters
	}
	return s
}

func valueOr[T any](set *T, fallback T) T {
	if set != nil {
		return *set
	}
	return fallback
}

func (s settings) mistakes() (found []error) {
	if s.nilOption {
		found = append(found, errors.New("an option is nil; leave it out"))
	}
	if n := valueOr(s.parallelism, 1); n < 1 || n > maxParallelism {
		found = append(found, fmt.Errorf("parallelism is %d, want 1 to %d", n, maxParallelism))
	}
	if n := valueOr(s.maxPending, 0); n < 0 || n > maxMaxPending {
		found = append(found, fmt.Errorf("max pending is %d, want 1 to %d, or 0 to let gale choose", n, maxMaxPending))
	}
	for _, o := range s.foreign {
		if o.mistake != nil {
			found = append(found, o.mistake)
		}
	}
	retry := valueOr(s.retry, RetryPolicy{})
	for _, d := range []struct {
		name  string
		value time.Duration
	}{
		{"message timeout", valueOr(s.messageTimeout, 0)},
		{"tick interval", valueOr(s.tickEvery, 0)},
		{"drain timeout", valueOr(s.drainTimeout, 0)},
		{"retry backoff", retry.Backoff},
		{"longest retry backoff", retry.MaxBackoff},
	} {
		if d.value < 0 {
			found = append(found, fmt.Errorf("%s is %v, want 0 or more", d.name, d.value))
		}
	}
	return found
}
