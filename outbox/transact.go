package outbox

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gale/gale/txn"
)

// Exactly once, through a [Session]:
//
//  1. Connect shuts out earlier sessions, and gives the mark of their last transaction. It names a parcel.
//  2. If the store still has that parcel, it and all before it are delivered. If not, none that
//     the store has is, since parcels are deleted in order. The store is read only after step 1.
//  3. Each transaction has the next whole parcels, and the mark of the last of them.
//  4. Delivered parcels are deleted.
//
// Refused effects leave their parcels before the rest are delivered.

// maxUnsettled is how many delivered parcels may wait for their deletion while there are more to deliver.
const maxUnsettled = 16 * pageParcels

// transactions is the delivery of one outbox through one session.
type transactions struct {
	*relay
	outbox    txn.Outbox
	session   Session
	after     int64 // the last parcel that is delivered
	marked    int64 // the last that an earlier session has delivered
	unsettled []txn.ParcelChange
	effects   []Effect
}

// transact returns nil when the relay is to end, or an inherited outbox is empty.
func (r *relay) transact(outbox txn.Outbox) error {
	t := &transactions{relay: r, outbox: outbox}
	// A lane with nothing to deliver need not wait for the connection when it ends.
	connecting, cancel := context.WithCancel(r.calling)
	defer cancel()
	go func() {
		select {
		case <-r.leave:
			if r.isEmpty() {
				cancel()
			}
		case <-connecting.Done():
		}
	}()
	err := within(connecting, r.box.timeout, func(ctx context.Context) (err error) {
		t.session, err = r.box.to.Connect(ctx, outbox.ID)
		return err
	})
	if err != nil {
		if connecting.Err() != nil {
			return nil
		}
		return err
	}
	defer t.session.Close()
	if err := t.findMark(); err != nil {
		return err
	}
	for r.starting.Err() == nil {
		leaving, version := r.leaving(), r.version()
		parcels, err := r.read(outbox, t.after, pageParcels)
		if err != nil {
			return err
		}
		whole, err := t.deliver(parcels)
		if err != nil {
			return err
		}
		more := !whole || len(parcels) == pageParcels
		if more && len(t.unsettled) < maxUnsettled && r.starting.Err() == nil {
			continue
		}
		if err := t.settle(nil); err != nil {
			return err
		}
		switch {
		case more:
			continue
		case outbox.Inherited:
			return nil
		}
		if r.empty(version); leaving {
			return nil
		}
		select {
		case <-r.bell:
		case <-r.leave:
		case <-r.starting.Done():
		}
	}
	return nil
}

func (t *transactions) findMark() error {
	mark := t.session.Mark()
	_, digits, _ := strings.Cut(mark, "-")
	number, err := strconv.ParseInt(digits, 10, 64)
	if mark == "" {
		return nil
	} else if err != nil {
		return errDamaged
	}
	parcels, err := t.read(t.outbox, number-1, 1)
	if len(parcels) == 0 {
		return err
	}
	id, err := scanParcel(parcels[0], func(entry) {})
	if id.name(parcels[0].Number) == mark {
		t.marked = number
	}
	return err
}

// deliver reports whether it has done so. If not, it has taken refused effects out of the parcels.
func (t *transactions) deliver(parcels []txn.Parcel) (whole bool, err error) {
	fresh := slices.DeleteFunc(slices.Clone(parcels), func(p txn.Parcel) bool { return p.Number <= t.marked })
	if len(fresh) > 0 {
		defer func() { clear(t.effects); t.effects = t.effects[:0] }()
		var id parcelID
		for _, p := range fresh {
			if id, err = scanParcel(p, func(e entry) { t.effects = append(t.effects, e.Effect) }); err != nil {
				return false, err
			}
		}
		t.settled(nil, fresh[0].Written)
		var refused map[int]error
		err = within(t.calling, t.box.timeout, func(ctx context.Context) (err error) {
			refused, err = t.session.Deliver(ctx, t.effects, id.name(fresh[len(fresh)-1].Number))
			return err
		})
		if err != nil {
			return false, err
		}
		if len(refused) > 0 {
			t.answered(0)
			return false, t.settle(without(fresh, refused))
		}
		t.answered(len(t.effects))
	}
	for _, p := range parcels {
		t.after, t.unsettled = p.Number, append(t.unsettled, txn.ParcelChange{Number: p.Number, Was: p.Effects})
	}
	return true, nil
}

// without takes effects out of parcels that are known to be sound.
func without(parcels []txn.Parcel, refused map[int]error) (changes []txn.ParcelChange) {
	index := 0
	for _, p := range parcels {
		change := repacking{parcelID(p.Data[1:headerBytes]), txn.ParcelChange{Number: p.Number, Was: p.Effects}}
		_, _ = scanParcel(p, func(e entry) {
			if cause := refused[index]; cause != nil {
				e.tries, e.cause = 1, causeOf(cause)
				change.refuse(&e)
			} else {
				change.keep(&e)
			}
			index++
		})
		if change.Refused != nil {
			changes = append(changes, change.ParcelChange)
		}
	}
	return changes
}

func (t *transactions) settle(more []txn.ParcelChange) error {
	changes := append(t.unsettled, more...)
	t.unsettled = nil
	return t.relay.settle(t.outbox, changes, time.Time{})
}
