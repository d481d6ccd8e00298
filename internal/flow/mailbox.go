package flow

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale/internal/ledger"
)

// Verdict is what a failed tuple means for its message.
type Verdict uint8

// The verdicts.
const (
	Failed  Verdict = iota // the message fails at once
	Refused                // it fails when the rest of its tree is done
	Retried                // it stays open, and the bolt gets the tuple again
)

// Failure reports a failed tuple of a message.
type Failure struct {
	Root     ledger.Root
	Cause    error
	Verdict  Verdict
	Bolt     int32         // that refused the tuple
	Attempts int32         // that a refused tuple has had
	Wait     time.Duration // before a tuple is retried
}

// Mail is what bolts have reported to a spout task. The reader applies
// Failures first: a bolt may ack a tuple that it has just failed.
type Mail struct {
	Failures []Failure
	Extended []ledger.Root
	Deltas   []ledger.Delta
}

// Mailbox collects Mail for one spout task. Posting never waits for the reader;
// the pending limit bounds how much can pile up.
type Mailbox struct {
	_ Pad
	// Bell rings when mail arrives.
	Bell Bell
	has  atomic.Bool
	mu   sync.Mutex
	mail Mail
	_    Pad
}

// NewMailbox returns an empty mailbox.
func NewMailbox() *Mailbox { return &Mailbox{Bell: NewBell()} }

// Report posts a failure.
func (m *Mailbox) Report(failure Failure) {
	m.mu.Lock()
	m.mail.Failures = append(m.mail.Failures, failure)
	m.deliver()
}

// Extend posts a request to restart a message's timeout.
func (m *Mailbox) Extend(root ledger.Root) {
	m.mu.Lock()
	m.mail.Extended = append(m.mail.Extended, root)
	m.deliver()
}

// Post adds deltas, in order.
func (m *Mailbox) Post(deltas ...ledger.Delta) {
	m.mu.Lock()
	m.mail.Deltas = append(m.mail.Deltas, deltas...)
	m.deliver()
}

func (m *Mailbox) deliver() {
	m.has.Store(true)
	m.mu.Unlock()
	m.Bell.Ring()
}

// Take swaps the waiting mail with *mail, whose slices it reuses. It reports
// false, and does nothing, if there is none.
func (m *Mailbox) Take(mail *Mail) bool {
	if !m.has.Load() {
		return false
	}
	clear(mail.Failures)
	empty := Mail{mail.Failures[:0], mail.Extended[:0], mail.Deltas[:0]}
	m.mu.Lock()
	*mail, m.mail = m.mail, empty
	m.has.Store(false)
	m.mu.Unlock()
	return true
}
