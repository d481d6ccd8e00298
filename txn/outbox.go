package txn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/txnrun"
)

// OutboxStore is a [Store] that also holds the effects of package outbox until they are
// delivered. The transactions that it begins are each an [OutboxTx]. Reset leaves the
// outboxes, as it leaves other results, and Rename moves them. galetest has the conformance suite.
type OutboxStore interface {
	Store
	// OpenOutbox makes sure that the lane has an outbox of its own under a name. The lane
	// inherits the outboxes of that name whose lanes it [Lane.Replaces].
	OpenOutbox(ctx context.Context, claim Claim, name string) error
	// Outboxes returns a topology's outboxes, each after those that were inherited before it was made. It writes nothing.
	Outboxes(ctx context.Context, topology string) ([]Outbox, error)
	// Parcels returns an outbox's first committed parcels after a number, in order.
	Parcels(ctx context.Context, outbox string, after int64, limit int) ([]Parcel, error)
	// Settle makes all the changes or none. It passes over a parcel that is gone, and
	// returns [ErrFenced] if one is not as it was, or the claim is not the latest.
	Settle(ctx context.Context, claim Claim, outbox string, changes []ParcelChange) error
	// MaxEffectBytes is the size of the largest effect that the store takes, at least 256 KiB.
	MaxEffectBytes() int
}

// OutboxTx is a batch's transaction in an [OutboxStore]. The caller does not change the bytes that it gives or gets.
type OutboxTx interface {
	Tx
	// Post appends parcels, and numbers them. It returns [ErrFenced] if the outbox has been inherited.
	Post(ctx context.Context, outbox string, parcels []Parcel) error
	// TakeRefusals deletes and returns up to limit of the [ParcelChange].Refused that an outbox has.
	TakeRefusals(ctx context.Context, outbox string, limit int) ([][]byte, error)
}

// Outbox is one lane's queue of effects for one bolt.
type Outbox struct {
	ID   string // random, and kept for good
	Name string
	Lane Lane
	// Inherited says that another lane wrote it. It gets no more parcels, and may go once it is empty.
	Inherited bool

	Effects  int64
	Oldest   time.Time // when the first parcel was written; zero without one
	Refusals int64     // that TakeRefusals would return
}

// Parcel is some effects of one batch.
type Parcel struct {
	Number  int64 // from 1, and never used twice in an outbox
	Effects int
	Written time.Time // to the millisecond
	Data    []byte
}

// ParcelChange takes effects out of a parcel.
type ParcelChange struct {
	Number    int64
	Was, Left int    // its effects before and after; with none left it is deleted
	Data      []byte // those that are left
	Refused   []byte // if not nil, it is kept for [OutboxTx.TakeRefusals]
}

// Replaces reports whether another lane cannot feed the same bolt while this one does: a job
// has moved between one process and several, or the bolt has moved to another spout.
func (l Lane) Replaces(other Lane) bool {
	return l != other && l.Topology == other.Topology && (l.Spout != other.Spout || l.Partition == "" || other.Partition == "")
}

// Relay delivers one bolt's outbox for as long as this process has a lane. Its methods are safe for concurrent use.
type Relay interface {
	// Open comes before the lane's first batch, and is called again after an outage.
	Open(ctx context.Context) error
	// Run returns soon after leave is closed, which is when the lane has ended. An error ends the lane.
	Run(ctx context.Context, leave <-chan struct{}) error
	// Committed says that the batches up to a txid are.
	Committed(txid int64)
	// Full reports whether the lane must wait before it reads on, and what is failing, if anything.
	Full() (bool, error)
	// WantsBatch reports whether the bolt needs a batch, even one without input.
	WantsBatch() bool
	// Busy reports whether a lane should go on waiting, whose last batch was committed at that time.
	Busy(since time.Time) bool
}

// UseOutbox, called in the prepare of one of a committer's tasks, gives each of its lanes a relay.
// Return its error: it says why the topology cannot have an outbox, and what to change.
func UseOutbox(task gale.Task, newRelay func(OutboxStore, Claim) Relay) error {
	p := preparationOf(task)
	levels, _ := txnrun.Levels(task.Plan())
	if p == nil || !levels[task.Component].Commit {
		return errors.New("txn: an outbox works only in a committer; add the bolt with txn.AddCommitter")
	}
	spout := levels[task.Component].Spout
	store, ok := storeOf(p.topology, spout).(OutboxStore)
	if !ok {
		return fmt.Errorf("txn: it needs an outbox, and the store of the spout %q, a %T, has none; give the spout one of gale's stores", spout, storeOf(p.topology, spout))
	}
	txnrun.AddRelay(p.topology, task, spout, func(lane txnrun.Lane, lineage string, epoch int64) txnrun.Relay {
		return newRelay(store, Claim{Lane(lane), lineage, epoch})
	})
	return nil
}

func backlogs(ctx context.Context, store Store, topology, spout string) (map[string]int64, error) {
	outboxes, ok := store.(OutboxStore)
	if !ok {
		return nil, nil
	}
	all, err := outboxes.Outboxes(ctx, topology)
	left := map[string]int64{}
	for _, o := range all {
		if o.Lane.Spout == spout {
			left[o.Name] += o.Effects + o.Refusals
		}
	}
	return left, err
}

// RelayOf returns a bolt's relay in the lane of a call, given that call's context. It is nil if there is none.
func RelayOf(ctx context.Context, bolt string) Relay { return txnrun.RelayOf(ctx, bolt) }
