package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/ledger"
)

// pendingMessages is a spout task's record of its messages, from emit to Ack or Fail.
type pendingMessages[ID any] struct {
	Task
	pacing
	retries[ID]
	user SpoutCalls[ID]

	mailbox  *flow.Mailbox
	mail     flow.Mail
	messages []message[ID] // by slot
	opening  ledger.Root   // whose emit is under way
	past     history       // for the message that is opened next
	now      time.Duration

	done     []uint32 // slots whose Ack is due, from ackedOf on
	ackedOf  int
	ackBatch func() error

	refused map[uint32]*refusal // by slot

	deadline       bool // the timeout runs from the emit, whatever the message's progress
	nextInspection time.Duration
	inspected      bool // the last inspection found old messages
}

type message[ID any] struct {
	id     ID
	keeper messageKeeper[ID] // set if retrying
	history
}

// refusal has the tuples of an open message that bolts have refused for good.
type refusal struct {
	causes   Refusals
	bolts    []*node
	attempts int32
	at       time.Duration // of the latest
}

func (r *refusal) cause() error {
	if len(r.causes) == 1 && errors.Is(r.causes[0], ErrPermanent) {
		return r.causes[0]
	}
	return r.causes
}

func (b *pendingMessages[ID]) open(id ID) ledger.Root {
	if b.ledger.Full() {
		panic(miswired("%d messages are open; emit no more than Room allows", ledger.MaxSlots))
	}
	root := b.ledger.Open(b.now)
	if int(root.Slot()) == len(b.messages) {
		b.messages = append(b.messages, message[ID]{})
	}
	m := &b.messages[root.Slot()]
	if m.id = id; b.retrying {
		m.history, b.past = b.past, history{}
	}
	b.opening = root
	b.box.SetRoot(root)
	return root
}

// forget clears the record of a message that has ended, and returns its id.
func (b *pendingMessages[ID]) forget(slot uint32) (id ID) {
	m := &b.messages[slot]
	id, m.id = m.id, id
	if m.isRetry() {
		b.retriesOpen--
	}
	return id
}

// tell calls user code that cannot be allowed to fail.
func (b *pendingMessages[ID]) tell(method *string, f func() error) {
	if _, err := b.call(method, f); err != nil {
		b.breakDown(method, err)
	}
}

// breakDown ends the calls to Next, and the run. Open messages still get their Ack or Fail.
func (b *pendingMessages[ID]) breakDown(method *string, err error) {
	b.broken = true
	b.ReportError(err)
	b.run.stop(b.errorIn(method, err))
	if root := b.opening; root != 0 {
		b.opening = 0
		b.mailbox.Report(flow.Failure{Root: root, Cause: fmt.Errorf("%w: %w", ErrStopped, err)})
	}
}

// readMail applies what the bolts have reported, and reports whether there was any.
func (b *pendingMessages[ID]) readMail() bool {
	if !b.mailbox.Take(&b.mail) {
		return false
	}
	for _, failure := range b.mail.Failures {
		b.noteFailure(failure)
	}
	if len(b.mail.Extended) > 0 {
		now := b.run.clock() // later than the bolts' calls, so the new timeouts are not early
		for _, root := range b.mail.Extended {
			b.ledger.Extend(root, now)
		}
	}
	b.done, b.ackedOf = b.ledger.Apply(b.mail.Deltas, b.done[:0]), 0
	if len(b.refused) > 0 {
		b.done = slices.DeleteFunc(b.done, func(slot uint32) bool {
			refused := b.refused[slot] != nil
			if refused {
				b.endFailed(slot, nil)
			}
			return refused
		})
	}
	if len(b.done) > 0 {
		b.probing.on = false
	}
	b.measure(b.done)
	for b.ackedOf < len(b.done) {
		b.tell(inAck, b.ackBatch)
	}
	b.ledger.Release(b.done...)
	return true
}

// measure counts acked messages. Those of one burst share a latency.
func (b *pendingMessages[ID]) measure(slots []uint32) {
	b.acked.Add(uint64(len(slots)))
	if b.limited && b.limiter != nil {
		b.limiter.Acked(len(slots), b.now)
	}
	for len(slots) > 0 {
		born, n := b.ledger.Born(slots[0]), 1
		for n < len(slots) && b.ledger.Born(slots[n]) == born {
			n++
		}
		b.latency.Add(b.now-born, n)
		slots = slots[n:]
	}
}

func (b *pendingMessages[ID]) ackDone() error {
	for b.ackedOf < len(b.done) {
		slot := b.done[b.ackedOf]
		b.ackedOf++
		if b.retrying {
			b.messages[slot].keeper.drop(slot)
		}
		b.user.Listener.Ack(b.forget(slot))
	}
	return nil
}

func (b *pendingMessages[ID]) noteFailure(f flow.Failure) {
	if !b.ledger.IsOpen(f.Root) {
		return
	}
	switch f.Verdict {
	case flow.Failed:
		b.fail(f.Root, f.Cause)
	case flow.Retried:
		b.failed.Add(1)
		due := after(b.run.clock(), f.Wait)
		if b.ledger.Extend(f.Root, due); errors.Is(f.Cause, ErrOutage) {
			b.outageUntil = after(due, maxOutageBackoff)
		}
	case flow.Refused:
		r := b.refused[f.Root.Slot()]
		if r == nil {
			r = new(refusal)
			b.refused[f.Root.Slot()] = r
		}
		r.causes, r.attempts, r.at = append(r.causes, f.Cause), max(r.attempts, f.Attempts), b.now
		if by := b.run.bolts[f.Bolt]; !slices.Contains(r.bolts, by) {
			r.bolts = append(r.bolts, by)
		}
	}
}

// fail ends an open message, and has the rest of its tuples skipped.
func (b *pendingMessages[ID]) fail(root ledger.Root, cause error) {
	if b.ledger.Fail(root) {
		b.run.failures.Add(1)
		b.endFailed(root.Slot(), cause)
	}
}

// endFailed deals with a message that has ended in failure: with no cause, for its refusals.
func (b *pendingMessages[ID]) endFailed(slot uint32, cause error) {
	b.failed.Add(1)
	m, refused, final := b.messages[slot], b.refused[slot], cause == nil
	delete(b.refused, slot)
	b.forget(slot)
	b.ledger.Release(slot)
	if final {
		cause = refused.cause()
	} else if errors.Is(cause, ErrOutage) {
		b.startProbing()
	}
	if !b.retrying {
		b.tellFail(m.id, cause)
		return
	}
	r := &retry[ID]{id: m.id, history: m.history, cause: cause}
	r.value, r.stream, r.emit = m.keeper.take(slot)
	if final {
		r.blamed, r.emit = r.blamed+refused.attempts, nil
		b.wait(r, 0)
	} else {
		b.schedule(r)
	}
}

func (b *pendingMessages[ID]) tellFail(id ID, cause error) {
	b.eof, b.wakeAt = false, 0
	b.tell(inFail, func() error {
		b.user.Listener.Fail(id, cause)
		return nil
	})
}

func (b *pendingMessages[ID]) unsettled() int { return b.ledger.Len() + b.waiting.len() }

// echoesPerMessage bounds the messages that a spout emits while it is told of
// the stop, since it may answer each Fail with another emit.
const echoesPerMessage = 10

// failRest gives up on everything that is still open, and returns how much that was.
func (b *pendingMessages[ID]) failRest() (n int) {
	b.givingUp = true
	b.readMail()
	left := b.unsettled
	for most := (1 + echoesPerMessage) * left(); left() > 0; {
		if n+left() > most {
			b.run.record(b.errorIn(inFail, fmt.Errorf("it keeps emitting after the stop, and %d such messages got neither Ack nor Fail; do not emit when the cause is gale.ErrStopped", left())))
			break
		}
		var open []ledger.Root
		for root := range b.ledger.All() {
			open = append(open, root)
		}
		for _, root := range open {
			b.fail(root, ErrStopped)
		}
		n += len(open) + b.waiting.len()
		b.dropRetries()
	}
	return n
}
