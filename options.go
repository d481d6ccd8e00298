package gale

import (
	"log/slog"
	"time"

	"github.com/gale/gale/internal/engine"
)

// TopologyOption is a setting for [New]. Every option is one: a component's
// setting given there is the default for all components.
type TopologyOption interface{ anyOption }

// SpoutOption is a setting for a spout.
type SpoutOption interface {
	TopologyOption
	forSpout
}

// BoltOption is a setting for a bolt.
type BoltOption interface {
	TopologyOption
	forBolt
}

// Option is a setting for any component.
type Option interface {
	SpoutOption
	BoltOption
}

type (
	anyOption = engine.AnyOption
	forSpout  = engine.ForSpout
	forBolt   = engine.ForBolt
)

// Parallelism sets the number of tasks, from 1 (the default) to 1,024.
func Parallelism(tasks int) Option {
	return engine.Option(func(s *engine.Settings) { s.Parallelism = &tasks })
}

// Logger sets where the engine and the tasks log. The default is [slog.Default].
func Logger(logger *slog.Logger) Option {
	return engine.Option(func(s *engine.Settings) { s.Logger = logger })
}

// MessageTimeout sets how long after its emit a message fails if it is not acked.
// The failure is never early and at most a tenth late. 0 switches timeouts off.
//
// Without this option, a message fails only when it has not moved for 30 seconds
// and all that is left of it are tuples that bolts have held for as long. Waiting
// in a queue, or behind a call that blocks, is then no failure.
//
// Either way, the context of a call that makes no progress for that long ends.
func MessageTimeout(d time.Duration) SpoutOption {
	return engine.Option(func(s *engine.Settings) { s.MessageTimeout = &d })
}

// MaxPending fixes how many messages each task of a spout may have open before
// Next stops being called. With 0, the default, the engine adjusts the limit to
// the bolts' measured speed, up to 131,072.
func MaxPending(messages int) SpoutOption {
	return engine.Option(func(s *engine.Settings) { s.MaxPending = &messages })
}

// TickEvery sets how often a [Ticker] is called. The default is one second, and
// 0 switches ticks off.
func TickEvery(d time.Duration) BoltOption {
	return engine.Option(func(s *engine.Settings) { s.TickEvery = &d })
}

// DrainTimeout sets how long a run that is stopping waits for open messages.
// The default is 10 seconds.
func DrainTimeout(d time.Duration) TopologyOption {
	return engine.Option(func(s *engine.Settings) { s.DrainTimeout = &d })
}
