// Package batch is the state machine of one lane of transactional batches.
//
// Open batches have consecutive txids, starting after the last one committed.
// Each goes from unplanned to waiting, processing, processed and committing.
// Batches start in txid order and may finish processing in any; only the oldest
// commits. A failure sends a batch and all later ones back, and their next
// attempts have higher numbers, so that late news of an old attempt is ignored.
//
// The package has no goroutine, clock or I/O. Times are offsets from any fixed start.
package batch

import (
	"math"
	"time"

	"github.com/gale/gale/internal/backoff"
)

// Phase is how far a batch has come.
type Phase string

// The phases, in order.
const (
	Unplanned  Phase = "unplanned" // its content has to be read (again)
	Waiting    Phase = "waiting"
	Processing Phase = "processing"
	Processed  Phase = "processed"
	Committing Phase = "committing"
)

// MaxTries bounds the attempts at one txid under one epoch, whatever they failed of.
const MaxTries = 999_999

// Never is a time that does not come.
const Never time.Duration = math.MaxInt64

// Blame says how a failure counts against a batch.
type Blame uint8

// The kinds of blame.
const (
	Own        Blame = iota
	Excused          // an outage, or another batch's fault
	Permanent        // not worth another attempt
	SomeRecord       // no failure: the next attempt comes at once, and looks for the record
)

// Rules are a pipeline's settings.
type Rules struct {
	MaxOpen    int
	Attempts   int // own failures that end the lane; negative for no limit
	Backoff    time.Duration
	MaxBackoff time.Duration
	Opaque     bool // a replay reads the source again
}

// Batch is one open txid, with whatever the driver keeps for it.
type Batch[C any] struct {
	TxID    int64
	Try     int64 // number of its latest attempt, from 1
	Phase   Phase
	Content C
	Singly  bool // it has failed for SomeRecord
	Unsaved bool // neither it nor a later one starts until the driver clears this

	own, excused int
	due          time.Duration
}

// Failures is the number of its own failures so far.
func (b *Batch[C]) Failures() int { return b.own }

// Pipeline holds a lane's open batches.
type Pipeline[C any] struct {
	rules     Rules
	committed int64
	open      []*Batch[C]
	halted    bool
	// Attempts at txids up to rewound have had numbers up to tried.
	rewound, tried int64
	highest        int64 // of all attempts' numbers
}

// NewPipeline returns the pipeline of a lane whose last committed txid is given.
func NewPipeline[C any](committed int64, rules Rules) *Pipeline[C] {
	return &Pipeline[C]{rules: rules, committed: committed}
}

// Planned lists the open batches that have content, oldest first.
func (w *Pipeline[C]) Planned() []*Batch[C] {
	for i, b := range w.open {
		if b.Phase == Unplanned {
			return w.open[:i]
		}
	}
	return w.open
}

// ToPlan returns the txid that needs content next, if there is room for it.
func (w *Pipeline[C]) ToPlan() (txid int64, ok bool) {
	n := len(w.Planned())
	return w.committed + int64(n) + 1, n < w.rules.MaxOpen && !w.halted
}

// Plan gives content to the txid that ToPlan returns.
func (w *Pipeline[C]) Plan(content C) *Batch[C] {
	n := len(w.Planned())
	if n == len(w.open) {
		b := &Batch[C]{TxID: w.committed + int64(n) + 1}
		if w.open = append(w.open, b); b.TxID <= w.rewound {
			b.Try = w.tried
		}
	}
	w.open[n].Content, w.open[n].Phase = content, Waiting
	return w.open[n]
}

// Start begins the next attempt that is due and returns its batch. Otherwise it
// returns nil and the time to ask again.
func (w *Pipeline[C]) Start(now time.Duration) (*Batch[C], time.Duration) {
	for _, b := range w.Planned() {
		if b.Phase != Waiting {
			continue
		}
		if b.Unsaved {
			break
		}
		if b.due > now {
			return nil, b.due
		}
		b.Try++
		w.highest = max(w.highest, b.Try)
		b.Phase = Processing
		return b, now
	}
	return nil, Never
}

// Live returns the batch that an attempt belongs to, or nil if the attempt has been given up.
func (w *Pipeline[C]) Live(txid, try int64) *Batch[C] {
	if i := txid - w.committed - 1; i >= 0 && i < int64(len(w.open)) {
		if b := w.open[i]; b.Try == try && b.Phase != Waiting && b.Phase != Unplanned {
			return b
		}
	}
	return nil
}

// IsOldest reports whether b is the next to commit.
func (w *Pipeline[C]) IsOldest(b *Batch[C]) bool { return b.TxID == w.committed+1 }

// Advance records that a live attempt has finished its phase.
func (w *Pipeline[C]) Advance(b *Batch[C]) {
	if b.Phase == Processing {
		b.Phase = Processed
		return
	}
	w.open[0] = nil
	w.committed, w.open = b.TxID, w.open[1:]
}

// Commit begins the commit phase of the oldest batch, if it is ready, and returns it.
func (w *Pipeline[C]) Commit() *Batch[C] {
	if len(w.open) == 0 || w.open[0].Phase != Processed {
		return nil
	}
	w.open[0].Phase = Committing
	return w.open[0]
}

// Fail gives up a live attempt and those of all later batches, and returns
// their batches. If b is not to be tried again they leave the pipeline, and no
// more are planned; earlier batches still finish.
func (w *Pipeline[C]) Fail(b *Batch[C], blame Blame, now time.Duration) (abandoned []*Batch[C], final bool) {
	at := b.TxID - w.committed - 1
	for _, later := range w.open[at:] {
		if later.Phase != Unplanned {
			abandoned = append(abandoned, later)
			later.Phase = Waiting
		}
		if w.rules.Opaque {
			later.Phase = Unplanned
		}
	}
	repeats, longest := b.own, w.rules.MaxBackoff
	switch blame {
	case SomeRecord:
		repeats, b.Singly = 0, true
	case Excused:
		repeats, longest = b.excused, min(longest, backoff.Outage(math.MaxInt))
		b.excused++
	default:
		b.own++
	}
	if b.due = now; repeats > 0 {
		b.due += backoff.Delay(repeats, w.rules.Backoff, longest)
	}
	final = blame == Permanent || blame == Own && b.own == w.rules.Attempts
	for _, later := range abandoned {
		final = final || later.Try >= MaxTries
	}
	if final {
		w.open, w.halted = w.open[:at], true
	}
	return abandoned, final
}

// Rewind gives up all open batches and returns them, and takes back the commits after a txid, which were not durable.
func (w *Pipeline[C]) Rewind(txid int64) (abandoned []*Batch[C]) {
	abandoned = w.Planned()
	w.rewound, w.tried = max(w.rewound, w.committed+int64(len(w.open))), w.highest
	w.committed, w.open, w.halted = txid, nil, false
	return abandoned
}
