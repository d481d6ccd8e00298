package gale

import (
	"fmt"
	"slices"
	"time"

	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/hook"
	"github.com/gale/gale/internal/ledger"
)

// spoutBook is a spout task's record of its messages, from emit to Ack or Fail.
type spoutBook[ID any] struct {
	task
	pacing
	retries[ID]
	listener interface {
		Ack(ID)
		Fail(ID, error)
	}

	ledger   *ledger.Ledger
	mailbox  *flow.Mailbox
	mail     flow.Mail
	messages []message[ID] // by slot
	opening  ledger.Root   // whose emit is under way
	now      time.Duration
	scopes   map[uint32]ledger.Root // a coordinator's open signals, by slot

	done     []uint32 // slots whose Ack is due, from ackedOf on
	ackedOf  int
	ackBatch func() error

	nextInspection time.Duration
	inspected      bool // the last inspection found old messages
}

type message[ID any] struct {
	id     ID
	keeper keeper[ID] // set if retrying
	history
}

func (b *spoutBook[ID]) open(id ID, past history) ledger.Root {
	if b.ledger.Full() {
		panic(miswired("%d messages are open; emit no more than Room allows", ledger.MaxSlots))
	}
	root := b.ledger.Open(b.now)
	if int(root.Slot()) == len(b.messages) {
		b.messages = append(b.messages, message[ID]{})
	}
	m := &b.messages[root.Slot()]
	m.id, m.history = id, past
	b.opening = root
	b.box.SetRoot(root)
	return root
}

// scope gives a coordinator's signal its context.
func (b *spoutBook[ID]) scope(root ledger.Root, signal any) {
	b.run.contexts.Store(root, signal.(hook.Signal).Context)
	b.scopes[root.Slot()] = root
}

// release frees the slot of a message that has ended, and returns its id.
func (b *spoutBook[ID]) release(slot uint32) (id ID) {
	m := &b.messages[slot]
	id, m.id = m.id, id
	b.ledger.Release(slot)
	if m.isRetry() {
		b.retriesOpen--
	}
	return id
}

// unscope is the counterpart of scope, for a message that has ended.
func (b *spoutBook[ID]) unscope(slot uint32) {
	if b.scopes != nil {
		b.run.contexts.Delete(b.scopes[slot])
	}
}

// tell calls user code that cannot be allowed to fail.
func (b *spoutBook[ID]) tell(method *string, f func() error) {
	if _, err := b.call(method, f); err != nil {
		b.breakDown(method, err)
	}
}

// breakDown ends the calls to Next, and the run. Open messages still get their Ack or Fail.
func (b *spoutBook[ID]) breakDown(method *string, err error) {
	b.broken = true
	b.report(err)
	b.run.stop(b.errorIn(method, err))
	if root := b.opening; root != 0 {
		b.opening = 0
		b.mailbox.Fail(root, fmt.Errorf("%w: %w", ErrStopped, err))
	}
}

// readMail applies what the bolts have reported, and reports whether there was any.
func (b *spoutBook[ID]) readMail() bool {
	if !b.mailbox.Take(&b.mail) {
		return false
	}
	for _, failure := range b.mail.Failures {
		b.fail(failure.Root, failure.Cause)
	}
	if len(b.mail.Extended) > 0 {
		now := b.run.clock() // later than the bolts' calls, so the new timeouts are not early
		for _, root := range b.mail.Extended {
			b.ledger.Extend(root, now)
		}
	}
	b.done, b.ackedOf = b.ledger.Apply(b.mail.Deltas, b.done[:0]), 0
	b.measure(b.done)
	for b.ackedOf < len(b.done) {
		b.tell(inAck, b.ackBatch)
	}
	return true
}

// measure counts acked messages. Those of one burst share a latency.
func (b *spoutBook[ID]) measure(slots []uint32) {
	bump(&b.acked, len(slots))
	if b.limited && b.window != nil {
		b.window.Acked(len(slots), b.now)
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

func (b *spoutBook[ID]) ackDone() error {
	for b.ackedOf < len(b.done) {
		slot := b.done[b.ackedOf]
		b.ackedOf++
		if b.retrying {
			b.messages[slot].keeper.drop(slot)
		} else if b.scopes != nil {
			b.unscope(slot)
		}
		b.listener.Ack(b.release(slot))
	}
	return nil
}

func (b *spoutBook[ID]) fail(root ledger.Root, cause error) {
	if !b.ledger.Fail(root) {
		return
	}
	b.run.failures.Add(1)
	bump(&b.failed, 1)
	m := b.messages[root.Slot()]
	b.release(root.Slot())
	b.unscope(root.Slot())
	if !b.retrying {
		b.tellFail(m.id, cause)
		return
	}
	r := &retry[ID]{id: m.id, history: m.history, cause: cause}
	r.value, r.stream, r.emit = m.keeper.take(root.Slot())
	b.schedule(r)
}

func (b *spoutBook[ID]) tellFail(id ID, cause error) {
	b.eof, b.wakeAt = false, 0
	b.tell(inFail, func() error {
		b.listener.Fail(id, cause)
		return nil
	})
}

const (
	inspectEvery = 250 * time.Millisecond
	oldestShown  = 5
	longestID    = 200
)

// inspect fails the messages that have timed out, and notes the oldest of the
// rest for the stats. It runs twenty times per timeout, or more often.
func (b *spoutBook[ID]) inspect() {
	if b.now < b.nextInspection {
		return
	}
	timeout, period := b.info.MessageTimeout, inspectEvery
	if timeout > 0 {
		period = min(period, max(timeout/20, time.Microsecond))
	}
	b.nextInspection = b.now + period
	var oldest [oldestShown + 1]ledger.Root
	shown := oldest[:0]
	for root, since := range b.ledger.All() {
		born := b.ledger.Born(root.Slot())
		switch {
		case timeout > 0 && b.now-since >= timeout:
			b.timeOut(root)
		case b.now-born >= period:
			at := len(shown)
			for at > 0 && b.ledger.Born(shown[at-1].Slot()) > born {
				at--
			}
			shown = slices.Insert(shown, at, root)[:min(len(shown)+1, oldestShown)]
		}
	}
	b.publishOldest(shown)
}

func (b *spoutBook[ID]) timeOut(root ledger.Root) {
	born, outage := b.ledger.Born(root.Slot()), false
	for column := range b.ledger.Holders(root) {
		holder := b.run.bolts[column]
		holder.timedOut.Add(1)
		// A bolt that is down also holds up those that wait to send to it.
		outage = outage || holder.wasDownSince(born) ||
			slices.ContainsFunc(holder.reach, func(n *node) bool { return n.wasDownSince(born) })
	}
	var cause error = &TimeoutError{b.info.MessageTimeout, b.holders(root)}
	if outage {
		cause = Outage(cause)
	}
	b.node.timedOut.Add(1)
	b.report(cause)
	b.fail(root, cause)
}

func (b *spoutBook[ID]) holders(root ledger.Root) (names []string) {
	for column := range b.ledger.Holders(root) {
		names = append(names, b.run.bolts[column].name)
	}
	return names
}

func (b *spoutBook[ID]) publishOldest(roots []ledger.Root) {
	if len(roots) == 0 && !b.inspected {
		return
	}
	b.inspected = len(roots) > 0
	var oldest []PendingMessage
	for _, root := range roots {
		oldest = append(oldest, PendingMessage{
			ID:      fmt.Sprintf("%.*s", longestID, fmt.Sprint(b.messages[root.Slot()].id)),
			Task:    b.info.Index,
			Emitted: b.run.started.Add(b.ledger.Born(root.Slot())),
			Holders: b.holders(root),
		})
	}
	b.reports.Lock()
	b.spout.oldest = oldest
	b.reports.Unlock()
}

// echoesPerMessage bounds the messages that a spout emits while it is told of
// the stop, since it may answer each Fail with another emit.
const echoesPerMessage = 10

// failRest gives up on everything that is still open, and returns how much that was.
func (b *spoutBook[ID]) failRest() (n int) {
	b.givingUp = true
	b.readMail()
	left := func() int { return b.ledger.Len() + len(b.waiting) }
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
		n += len(open) + len(b.waiting)
		b.dropRetries()
	}
	return n
}
