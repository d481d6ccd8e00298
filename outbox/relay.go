package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/retry"
	"github.com/gale/gale/txn"
)

// Once its lane has ended, a relay that is not failing delivers for a grace. It has
// one more for the answers that it awaits, and two to store what it has done.
const grace = time.Second

const (
	pageParcels  = 64
	storeTimeout = time.Minute
)

// relay delivers one lane's outboxes for one bolt. It keeps nothing that matters:
// after any doubt it starts again from what the store and the destination have.
type relay struct {
	backlog
	store txn.OutboxStore
	claim txn.Claim
	own   string // the outbox that the lane posts to

	// Each of these ends no earlier than the one before.
	leave    <-chan struct{}
	starting context.Context // while deliveries may start
	calling  context.Context // while they may go on
	storing  context.Context
}

func (b *Box) newRelay(store txn.OutboxStore, claim txn.Claim) txn.Relay {
	r := &relay{store: store, claim: claim}
	r.box, r.lane, r.bell, r.open = b, claim.Lane.String(), make(chan struct{}, 1), map[int64]posting{}
	r.stats = gale.OutboxStats{Name: b.to.Name, Lane: r.lane, Limit: b.limit}
	return r
}

// Open implements [txn.Relay].
func (r *relay) Open(ctx context.Context) error {
	if err := r.store.OpenOutbox(ctx, r.claim, r.box.task.Component); err != nil {
		return err
	}
	outboxes, _, err := r.look(ctx)
	if err == nil {
		r.own = outboxes[len(outboxes)-1].ID
	}
	return err
}

// look returns the lane's outboxes, its own last, and how many older effects other lanes have inherited.
func (r *relay) look(ctx context.Context) (outboxes []txn.Outbox, ahead int64, err error) {
	version := r.version()
	all, err := r.store.Outboxes(ctx, r.claim.Lane.Topology)
	if err != nil {
		return nil, 0, err
	}
	r.box.warnOfStrays(all)
	var own []txn.Outbox
	for _, o := range all {
		switch mine := o.Lane == r.claim.Lane; {
		case o.Name != r.box.task.Component:
		case mine && o.Inherited:
			outboxes = append(outboxes, o)
		case mine:
			own = append(own, o)
		case o.Inherited:
			ahead += o.Effects
		}
	}
	if len(own) != 1 || r.own != "" && own[0].ID != r.own {
		return nil, 0, gale.Permanent(fmt.Errorf("%w: another lane has inherited the outbox of %q", txn.ErrFenced, r.box.task.Component))
	}
	outboxes = append(outboxes, own[0])
	r.count(outboxes, version)
	return outboxes, ahead, nil
}

// Run implements [txn.Relay].
func (r *relay) Run(ctx context.Context, leave <-chan struct{}) error {
	defer r.close(r.claim.Lane.Partition != "")
	defer r.windDown(ctx, leave)()
	for failures := 1; ; failures++ {
		began := time.Now()
		err := r.deliverAll(failures > 1)
		if err == nil || r.starting.Err() != nil {
			return nil
		}
		if errors.Is(err, gale.ErrPermanent) || !errors.Is(err, gale.ErrOutage) && !errors.Is(err, txn.ErrFenced) {
			return fmt.Errorf("bolt %q: %w", r.box.task.Component, err)
		}
		if time.Since(began) > time.Minute {
			failures = 1
		}
		r.failed(err)
		if !r.sleep(backoff.Outage(failures)) {
			return nil
		}
	}
}

// windDown makes the contexts, and ends them one by one after leave is closed.
func (r *relay) windDown(ctx context.Context, leave <-chan struct{}) (end func()) {
	var stopStoring, stopCalling, stopStarting func()
	r.storing, stopStoring = context.WithCancel(ctx)
	r.calling, stopCalling = context.WithCancel(r.storing)
	r.starting, stopStarting = context.WithCancel(r.calling)
	r.leave = leave
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		select {
		case <-leave:
		case <-r.storing.Done():
		}
		if !r.failing() {
			_ = backoff.Sleep(r.storing, grace)
			stopStarting()
			_ = backoff.Sleep(r.storing, grace)
		}
		stopCalling()
		_ = backoff.Sleep(r.storing, 2*grace)
		stopStoring()
	}()
	return func() { stopStarting(); stopStoring(); <-ended }
}

func (r *relay) leaving() bool {
	select {
	case <-r.leave:
		return true
	default:
		return r.starting.Err() != nil
	}
}

// sleep reports whether the relay is to go on.
func (r *relay) sleep(d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-r.leave:
	case <-r.starting.Done():
	}
	return !r.leaving()
}

// deliverAll returns nil when the relay is to end.
func (r *relay) deliverAll(again bool) error {
	if again { // or it might take the destination from its successor
		var state txn.LaneState
		if err := r.persist(r.starting, func(ctx context.Context) (err error) { state, err = r.store.Load(ctx, r.claim.Lane); return err }); err != nil {
			return err
		} else if state.Claim != r.claim {
			return gale.Permanent(fmt.Errorf("%w: the lane is now at epoch %d", txn.ErrFenced, state.Epoch))
		}
	}
	deliver := r.call
	if r.box.to.Connect != nil {
		deliver = r.transact
	}
	for waits := 1; ; waits++ {
		var outboxes []txn.Outbox
		var ahead int64
		if err := r.persist(r.starting, func(ctx context.Context) (err error) { outboxes, ahead, err = r.look(ctx); return err }); err != nil {
			return err
		}
		var err error
		switch at := slices.IndexFunc(outboxes, func(o txn.Outbox) bool { return o.Inherited && o.Effects > 0 }); {
		case at >= 0:
			err = deliver(outboxes[at])
		case ahead == 0:
			return deliver(outboxes[len(outboxes)-1])
		case !r.sleep(backoff.Outage(waits)):
			return nil
		case waits%10 == 0:
			r.failed(fmt.Errorf("%d older effects go first, which another lane has inherited", ahead))
		}
		if err != nil || r.starting.Err() != nil {
			return err
		}
	}
}

// persist makes a call to the store, and waits out its outages.
func (r *relay) persist(ctx context.Context, call func(context.Context) error) error {
	return retry.Outages(ctx, func(cause error) {
		if cause != nil {
			r.failed(cause)
		}
	}, func() error { return within(ctx, storeTimeout, call) })
}

// within counts a call that takes too long as an outage.
func within(ctx context.Context, timeout time.Duration, call func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := call(limited)
	if errors.Is(err, context.DeadlineExceeded) && limited.Err() != nil {
		return gale.Outage(fmt.Errorf("no answer within %v", timeout))
	} else if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return gale.Outage(err)
	}
	return err
}

func (r *relay) read(outbox txn.Outbox, after int64, limit int) (parcels []txn.Parcel, err error) {
	err = r.persist(r.starting, func(ctx context.Context) (err error) {
		parcels, err = r.store.Parcels(ctx, outbox.ID, after, limit)
		return err
	})
	return parcels, err
}

func (r *relay) settle(outbox txn.Outbox, changes []txn.ParcelChange, oldest time.Time) error {
	if len(changes) == 0 {
		return nil
	}
	err := r.persist(r.storing, func(ctx context.Context) error { return r.store.Settle(ctx, r.claim, outbox.ID, changes) })
	if err == nil {
		r.settled(changes, oldest)
	}
	return err
}
