package gale

import (
	"context"
	"errors"
	"time"

	"github.com/gale/gale/internal/engine"
)

// Retry makes the engine keep each tracked message's value, and emit it again
// when it fails. If that would repeat the work of another branch, or the cause is
// a panic, a hung call or an outage, the bolt gets only the failed tuple again.
//
// The spout then hears of a message once: Ack when it has been
// processed or taken by the [DeadLetters] handler, Fail if the run stops first.
// A message out of attempts with no handler to take it ends the run.
func Retry(policy RetryPolicy) SpoutOption {
	return engine.Option(func(s *engine.Settings) { s.Retry = new(engine.RetryPolicy(policy)) })
}

// DeadLetters sets the handler for messages that are out of attempts, that
// failed with a [Permanent] error, or that the spout rejected. It switches on
// [Retry] with the default policy, unless one is set.
//
// Handlers are called one at a time, on the spout's task. Returning nil means
// that the letter is safe. After an [Outage] error the handler is called again
// later; any other error ends the run.
func DeadLetters(handler func(context.Context, DeadLetter) error) SpoutOption {
	return engine.Option(func(s *engine.Settings) {
		if s.DeadLetters = nil; handler != nil {
			s.DeadLetters = func(ctx context.Context, d engine.DeadLetter) error { return handler(ctx, DeadLetter(d)) }
		}
	})
}

// RetryPolicy says how a failed message is retried. The zero value is the
// default: 6 attempts over about 3 seconds.
//
// Failures that match [ErrOutage] use up no attempts. Neither does being held
// by a task while another tuple makes it panic.
type RetryPolicy struct {
	// Attempts is how often a message is tried in all. 1 means no retry, and a negative number no limit.
	Attempts int
	// Backoff is the wait before the first retry, 100 ms by default. It doubles each time.
	Backoff time.Duration
	// MaxBackoff is the longest wait, 10 seconds by default. During an outage it is at most 2 seconds.
	MaxBackoff time.Duration
}

// DeadLetter is a message that could not be processed.
type DeadLetter struct {
	Component string // the spout; in a transactional topology, whoever rejected the record
	Stream    string // empty for input that never became a message
	Origin    string // the message's id as fmt.Sprint shows it, such as a file and line
	Value     any
	Cause     error
	Attempts  int
}

// Refusals lists the tuples of the message that bolts refused for good, each
// with its bolt and value. The rest of the message has been processed. It is empty
// if the message failed as a whole: its replays ran out, the run stopped, or it was
// rejected by the spout.
func (d DeadLetter) Refusals() (all []*BoltError) {
	causes, several := errors.AsType[engine.Refusals](d.Cause)
	if !several && errors.Is(d.Cause, ErrPermanent) {
		causes = engine.Refusals{d.Cause}
	}
	for _, cause := range causes {
		if refusal, ok := errors.AsType[*BoltError](cause); ok && !errors.Is(d.Cause, ErrStopped) {
			all = append(all, refusal)
		}
	}
	return all
}

// DeadLetterListener is a spout, or a [BlockingSpout], that must tell a dead
// letter from success. It gets DeadLettered in place of Ack, once the
// [DeadLetters] handler has the letter.
type DeadLetterListener[ID any] interface {
	DeadLettered(id ID, letter DeadLetter)
}
