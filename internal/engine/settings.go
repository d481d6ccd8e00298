package engine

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

// Option changes a setting. It satisfies each of package gale's option interfaces.
type Option func(*Settings)

// The methods that seal those interfaces.
type (
	AnyOption interface{ apply(*Settings) }
	ForSpout  interface{ forSpout() }
	ForBolt   interface{ forBolt() }
)

func (o Option) apply(s *Settings) { o(s) }
func (Option) forSpout()           {}
func (Option) forBolt()            {}

// extraOption is a setting that belongs to another package.
type extraOption struct {
	value   any
	mistake error
}

// ExtraOption carries a value for [Extras], and a wiring mistake unless that is nil.
func ExtraOption(value any, mistake error) Option {
	return func(s *Settings) { s.extras = append(s.extras, extraOption{value, mistake}) }
}

const (
	defaultMessageTimeout = 30 * time.Second
	defaultDrainTimeout   = 10 * time.Second
	defaultTickEvery      = time.Second
	maxParallelism        = 1024
	maxMaxPending         = ledger.MaxSlots / 2 // the rest is for a call to Next that overshoots
)

// Settings has nil for whatever is not set.
type Settings struct {
	Parallelism    *int
	Logger         *slog.Logger
	MessageTimeout *time.Duration
	MaxPending     *int
	Retry          *RetryPolicy
	DeadLetters    func(context.Context, DeadLetter) error
	TickEvery      *time.Duration
	DrainTimeout   *time.Duration
	extras         []extraOption
	nilOption      bool
}

// NewSettings applies options.
func NewSettings[O AnyOption](options []O) Settings {
	var s Settings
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
func (s Settings) over(base Settings) Settings {
	s.Parallelism = cmp.Or(s.Parallelism, base.Parallelism)
	s.Logger = cmp.Or(s.Logger, base.Logger)
	s.MessageTimeout = cmp.Or(s.MessageTimeout, base.MessageTimeout)
	s.MaxPending = cmp.Or(s.MaxPending, base.MaxPending)
	s.Retry = cmp.Or(s.Retry, base.Retry)
	s.TickEvery = cmp.Or(s.TickEvery, base.TickEvery)
	s.extras = slices.Concat(base.extras, s.extras)
	if s.DeadLetters == nil {
		s.DeadLetters = base.DeadLetters
	}
	return s
}

func valueOr[T any](set *T, fallback T) T {
	if set != nil {
		return *set
	}
	return fallback
}

func (s Settings) mistakes() (found []error) {
	if s.nilOption {
		found = append(found, errors.New("an option is nil; leave it out"))
	}
	if n := valueOr(s.Parallelism, 1); n < 1 || n > maxParallelism {
		found = append(found, fmt.Errorf("parallelism is %d, want 1 to %d", n, maxParallelism))
	}
	if n := valueOr(s.MaxPending, 0); n < 0 || n > maxMaxPending {
		found = append(found, fmt.Errorf("max pending is %d, want 1 to %d, or 0 to let gale choose", n, maxMaxPending))
	}
	for _, o := range s.extras {
		if o.mistake != nil {
			found = append(found, o.mistake)
		}
	}
	retry := valueOr(s.Retry, RetryPolicy{})
	for _, d := range []struct {
		name  string
		value time.Duration
	}{
		{"message timeout", valueOr(s.MessageTimeout, 0)},
		{"tick interval", valueOr(s.TickEvery, 0)},
		{"drain timeout", valueOr(s.DrainTimeout, 0)},
		{"retry backoff", retry.Backoff},
		{"longest retry backoff", retry.MaxBackoff},
	} {
		if d.value < 0 {
			found = append(found, fmt.Errorf("%s is %v, want 0 or more", d.name, d.value))
		}
	}
	return found
}
