package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/kafka/read"
)

// ErrLost matches the report that records were gone before they were processed:
// deleted by retention, truncated, or compacted out of a batch that had to be replayed.
// It also matches the report that a [Store]'s state or a group's offsets are gone.
var ErrLost = conn.ErrLost

// Option is a setting for [Spout] and [Source].
type Option func(*settings)

type settings struct {
	read.Config
	maxQueue   int
	ownTimeout bool // SessionTimeout was given
	mistake    error
}

// ReadToEnd stops at the end that each partition had when the run began.
func ReadToEnd() Option { return func(s *settings) { s.ToEnd = true } }

// StartAtEnd leaves out what a topic holds when it is read for the first time.
// The default is to start at the oldest record. A stored position always wins.
func StartAtEnd() Option { return func(s *settings) { s.StartAtEnd = true } }

// StartAtGroup lets a [Source] go on where a consumer group, such as a [Spout]'s, has
// stopped: a partition with no stored position starts at the group's offset, if it
// has one. The source neither joins that group nor moves its offsets.
func StartAtGroup(group string) Option { return func(s *settings) { s.StartGroup = group } }

// ReadUncommitted also reads the records of open and aborted transactions.
func ReadUncommitted() Option { return func(s *settings) { s.Uncommitted = true } }

// AllowLoss reports [ErrLost] in the log and the stats, and goes on with the
// oldest record that is left. Without it that error ends the run.
//
// It makes a [Source] opaque, since a replay may then have fewer records.
func AllowLoss() Option { return func(s *settings) { s.AllowLoss = true } }

// SessionTimeout sets how long the group of a [Spout] waits for a silent member
// before it moves that member's partitions. The default is 20 seconds, and brokers
// usually take 6 seconds or more. A [Source] has a group only under
// cluster.Run, which also brings its own default.
func SessionTimeout(d time.Duration) Option {
	return func(s *settings) { s.SessionTimeout, s.ownTimeout = d, true }
}

func newSettings(connection Connection, topics []string, options []Option) settings {
	s := settings{maxQueue: 1 << 18}
	s.Connection, s.Topics = conn.Settings(connection), slices.Compact(slices.Sorted(slices.Values(topics)))
	s.SessionTimeout, s.Handover = 20*time.Second, 10*time.Second
	for _, option := range options {
		if option == nil {
			s.mistake = errors.New("an option is nil; leave it out")
		} else {
			option(&s)
		}
	}
	return s
}

// open reports all mistakes together, those given included, or else connects.
func (s settings) open(task gale.Task, wake func(), mistakes ...error) (*read.Consumer, error) {
	if w := read.WorkerOf(task.Context()); w != nil && !s.ownTimeout {
		s.SessionTimeout = w.SessionTimeout
	}
	if _, err := s.Connection.Options(); err != nil {
		mistakes = append(mistakes, err)
	}
	if len(s.Topics) == 0 || s.Topics[0] == "" {
		mistakes = append(mistakes, errors.New("a topic's name is missing"))
	}
	if s.SessionTimeout < time.Second || s.SessionTimeout > 30*time.Minute {
		mistakes = append(mistakes, fmt.Errorf("the session timeout is %v, want 1s to 30m", s.SessionTimeout))
	}
	if err := errors.Join(append(mistakes, s.mistake)...); err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	s.Logger, s.Report, s.Wake = cmp.Or(task.Logger, slog.Default()), task.ReportError, wake
	s.Lag = func(lag int64) { task.SetGauge(gale.GaugeLag, float64(lag)) }
	consumer, err := read.Open(task.Context(), s.Config)
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	return consumer, nil
}

func need(given bool, mistake string) error {
	if given {
		return nil
	}
	return errors.New(mistake)
}

const (
	noDecoder = "no decoder; use Raw, Text, JSON or your own"
	noEncoder = "no encoder; use Raw, EncodeJSON or your own"
)
