package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/gale/gale/internal/ledger"
)

const (
	inspectEvery = 250 * time.Millisecond
	oldestShown  = 5
	longestID    = 200
	// refusedWait is how long a bolt below a refusal may sit on the rest of the message.
	refusedWait = 3 * time.Second
)

// inspect fails the messages that have timed out, and notes the oldest of the
// rest for the stats. It runs twenty times per timeout, or more often.
func (b *pendingMessages[ID]) inspect() {
	if b.now < b.nextInspection {
		return
	}
	timeout, period := b.MessageTimeout, inspectEvery
	if timeout > 0 {
		period = min(period, max(timeout/20, time.Microsecond))
	}
	b.nextInspection = b.now + period
	var oldest [oldestShown + 1]ledger.Root
	shown := oldest[:0]
	for root, since := range b.ledger.All() {
		born := b.ledger.Born(root.Slot())
		late := timeout > 0 && b.now-since >= timeout && (b.deadline || b.isForgotten(root))
		switch {
		case len(b.refused) > 0 && b.waitsInVain(root, late):
			b.fail(root, nil)
		case late:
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

// isForgotten reports whether every tuple left of a message is one that a bolt
// has held for too long. One that is queued or being executed will have its turn,
// and a replay would only queue up behind it.
func (b *pendingMessages[ID]) isForgotten(root ledger.Root) bool {
	for column, tuples := range b.ledger.Holders(root) {
		for _, t := range b.run.bolts[column].tasks {
			tuples -= valueOr(t.overdue.Load(), nil)[root]
		}
		if tuples > 0 {
			return false
		}
	}
	return true
}

// waitsInVain reports whether all that is left of a refused message is held at or
// below the bolts that refused it, as by a join that waits for the refused part.
func (b *pendingMessages[ID]) waitsInVain(root ledger.Root, late bool) bool {
	r := b.refused[root.Slot()]
	if r == nil || !late && b.now-r.at < refusedWait {
		return false
	}
	for column := range b.ledger.Holders(root) {
		holder := b.run.bolts[column]
		below := slices.ContainsFunc(r.bolts, func(n *node) bool { return n == holder || slices.Contains(n.reach, holder) })
		busy := holder.kind != KindBolt || slices.ContainsFunc(holder.tasks, (*Task).hasWork)
		if !below || busy && !late {
			return false
		}
	}
	return true
}

func (b *pendingMessages[ID]) timeOut(root ledger.Root) {
	born, outage := b.ledger.Born(root.Slot()), false
	for column := range b.ledger.Holders(root) {
		holder := b.run.bolts[column]
		holder.timedOut.Add(1)
		// A bolt that is down also holds up those that wait to send to it.
		outage = outage || holder.wasDownSince(born) ||
			slices.ContainsFunc(holder.reach, func(n *node) bool { return n.wasDownSince(born) })
	}
	cause := b.run.topology.errors.Timeout(b.MessageTimeout, b.holders(root))
	if outage {
		cause = Mark(cause, ErrOutage)
	}
	b.node.timedOut.Add(1)
	b.ReportError(cause)
	b.fail(root, cause)
}

func (b *pendingMessages[ID]) holders(root ledger.Root) (names []string) {
	for column := range b.ledger.Holders(root) {
		names = append(names, b.run.bolts[column].Name)
	}
	return names
}

func (b *pendingMessages[ID]) publishOldest(roots []ledger.Root) {
	if len(roots) == 0 && !b.inspected {
		return
	}
	b.inspected = len(roots) > 0
	var oldest []PendingMessage
	for _, root := range roots {
		oldest = append(oldest, PendingMessage{
			ID:      fmt.Sprintf("%.*s", longestID, fmt.Sprint(b.messages[root.Slot()].id)),
			Task:    b.Index,
			Emitted: b.run.started.Add(b.ledger.Born(root.Slot())),
			Holders: b.holders(root),
		})
	}
	b.reports.Lock()
	b.spout.oldest = oldest
	b.reports.Unlock()
}
