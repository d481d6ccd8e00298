package cluster

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/gale/gale/cluster/internal/wire"
)

const (
	defaultPartitions     = 12
	maxPartitions         = 10_000
	defaultSessionTimeout = 20 * time.Second
)

// Option is a setting for [Run] and [Plan]. All workers must have the same, but for the timeouts.
type Option func(*settings)

type settings struct {
	local      map[[2]string]bool // by bolt and sender, which is empty for all
	cross      map[string]bool
	ownInput   map[string]bool
	partitions map[string]int // by bolt, which is empty for the default
	codecs     map[reflect.Type]wire.Codec

	sessionTimeout time.Duration
	hangTimeout    *time.Duration
	upgrade        bool
	mistakes       []error
}

func newSettings(options []Option) *settings {
	s := &settings{
		local: map[[2]string]bool{}, cross: map[string]bool{}, ownInput: map[string]bool{},
		partitions: map[string]int{"": defaultPartitions}, codecs: map[reflect.Type]wire.Codec{letterType: letterCodec()},
		sessionTimeout: defaultSessionTimeout,
	}
	for _, option := range options {
		if s.require(option != nil, "an option is nil; leave it out") {
			option(s)
		}
	}
	return s
}

func (s *settings) require(holds bool, format string, args ...any) bool {
	if !holds {
		s.mistakes = append(s.mistakes, errors.New("cluster: "+fmt.Sprintf(format, args...)))
	}
	return holds
}

// Local keeps a bolt's inputs inside each process, whatever their groupings: all of
// them, or those from the components named. A key then has an owner in every
// process, which suits partial sums that a later bolt or a database adds up.
//
// Below a stateful bolt it vouches that a committer's keys are those of the state, and so have one owner already.
func Local(bolt string, from ...string) Option {
	return func(s *settings) {
		for _, sender := range from {
			s.local[[2]string{bolt, sender}] = true
		}
		if len(from) == 0 {
			s.local[[2]string{bolt, ""}] = true
		}
	}
}

// Cross sends all of a bolt's inputs through Kafka, shuffled ones included.
//
// In a transactional topology that ends the batch. The stage before the bolt
// commits through Kafka, or if it has committers, in its store with an outbox. The
// bolt starts a stage with lanes of its own, one for each partition, which commits
// in the store that the spout was given. A stateful bolt crosses without this option.
func Cross(bolt string) Option { return func(s *settings) { s.cross[bolt] = true } }

// Partitions sets how many partitions the crossings into some bolts have, or with
// no bolts the default, which is 12. That is the most tasks in the cluster that can
// share the bolt's work. A crossing with only global edges always has one.
func Partitions(n int, bolts ...string) Option {
	return func(s *settings) {
		if !s.require(n >= 1 && n <= maxPartitions, "Partitions is %d, want 1 to %d", n, maxPartitions) {
			return
		}
		for _, bolt := range bolts {
			s.partitions[bolt] = n
		}
		if len(bolts) == 0 {
			s.partitions[""] = n
		}
	}
}

// Codec sets how values of a type cross, also inside other values. Encode appends
// to dst, and decode must not change or keep data. Both are called concurrently.
//
// Without one, booleans, numbers, strings and bytes cross unchanged, as do types
// with the methods MarshalBinary and UnmarshalBinary, such as [time.Time], and the
// slices, arrays, maps, pointers and structs with only exported fields that are
// made of these. Any other type is refused before the start.
func Codec[T any](encode func(dst []byte, value T) ([]byte, error), decode func(data []byte) (T, error)) Option {
	return func(s *settings) {
		if s.require(encode != nil && decode != nil, "the Codec for %v lacks a function; pass both", reflect.TypeFor[T]()) {
			s.codecs[reflect.TypeFor[T]()] = codecOf(encode, decode)
		}
	}
}

func codecOf[T any](encode func([]byte, T) ([]byte, error), decode func([]byte) (T, error)) wire.Codec {
	return wire.Codec{
		Shape: "own",
		Append: func(dst []byte, boxed any) ([]byte, error) {
			value, _ := boxed.(T) // or the nil of an interface type
			return encode(dst, value)
		},
		Decode: func(data []byte) (any, error) { return decode(data) },
	}
}

// OwnInput vouches that the copies of a spout do not repeat each other: each reads
// input of its own, such as its machine's log, or they share a queue. The Kafka and
// Redis spouts need no such word, and any other is refused without it.
func OwnInput(spout string) Option { return func(s *settings) { s.ownInput[spout] = true } }

// SessionTimeout sets how long a worker may be silent before its partitions move.
// The default is 20 seconds, and brokers usually take 6 seconds or more. It is
// also the default for the topology's Kafka sources.
func SessionTimeout(d time.Duration) Option {
	return func(s *settings) {
		s.require(d >= time.Second && d <= 30*time.Minute, "SessionTimeout is %v, want 1s to 30m", d)
		s.sessionTimeout = d
	}
}

// HangTimeout sets how long a task may stay in one call, with no emit, ack, Extend
// or outage to show, before the worker gives its partitions up and [Run]
// returns [ErrHung]. The default is four times the longest message timeout, or 2
// minutes if there is none, and at least 30 seconds. 0 switches this off.
func HangTimeout(d time.Duration) Option {
	return func(s *settings) {
		s.require(d >= 0, "HangTimeout is %v, want 0 or more", d)
		s.hangTimeout = &d
	}
}

// Upgrade lets this topology replace a different one under the application's name.
// It is still refused while workers of the old one read a crossing or a batch
// source, and while a crossing that it changes or drops holds unprocessed tuples.
// Any other worker of the old one ends with an error when it sees the change.
func Upgrade() Option { return func(s *settings) { s.upgrade = true } }
