package txn

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"slices"
	"sort"
	"sync"
)

// memoryOutboxes has a lock of its own, so that a relay need not wait for a batch's transaction.
type memoryOutboxes struct {
	mu  sync.Mutex
	all []*memoryOutbox // oldest first
}

type memoryOutbox struct {
	Outbox
	epoch    int64 // of the last claim that has opened it
	last     int64
	parcels  []Parcel
	refusals [][]byte
}

// with calls f on an outbox, or on an empty one if there is none.
func (m *memoryOutboxes) with(id string, f func(*memoryOutbox) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if at := slices.IndexFunc(m.all, func(o *memoryOutbox) bool { return o.ID == id }); at >= 0 {
		return f(m.all[at])
	}
	return f(&memoryOutbox{Outbox: Outbox{Inherited: true}})
}

// after is the index of the first parcel with a greater number.
func (o *memoryOutbox) after(number int64) int {
	return sort.Search(len(o.parcels), func(i int) bool { return o.parcels[i].Number > number })
}

func (s *memoryStore) OpenOutbox(ctx context.Context, claim Claim, name string) error {
	return s.locked(ctx, func() error {
		if _, err := s.claimed(claim); err != nil {
			return err
		}
		m, found := &s.outboxes, false
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, o := range m.all {
			if o.Name == name && claim.Lane.Replaces(o.Lane) {
				o.Lane, o.Inherited = claim.Lane, true
			}
			if o.Name == name && o.Lane == claim.Lane {
				o.epoch, found = claim.Epoch, found || !o.Inherited
			}
		}
		if !found {
			m.all = append(m.all, &memoryOutbox{Outbox: Outbox{ID: rand.Text(), Name: name, Lane: claim.Lane}, epoch: claim.Epoch})
		}
		return nil
	})
}

func (s *memoryStore) Outboxes(_ context.Context, topology string) (found []Outbox, _ error) {
	s.outboxes.mu.Lock()
	defer s.outboxes.mu.Unlock()
	for _, o := range s.outboxes.all {
		if o.Lane.Topology != topology {
			continue
		}
		shown := o.Outbox
		for _, p := range slices.Backward(o.parcels) {
			shown.Effects, shown.Oldest = shown.Effects+int64(p.Effects), p.Written
		}
		shown.Refusals = int64(len(o.refusals))
		found = append(found, shown)
	}
	return found, nil
}

func (s *memoryStore) Parcels(_ context.Context, outbox string, after int64, limit int) (parcels []Parcel, _ error) {
	err := s.outboxes.with(outbox, func(o *memoryOutbox) error {
		rest := o.parcels[o.after(after):]
		parcels = append(parcels, rest[:min(limit, len(rest))]...)
		return nil
	})
	return parcels, err
}

func (s *memoryStore) Settle(_ context.Context, claim Claim, outbox string, changes []ParcelChange) error {
	return s.outboxes.with(outbox, func(o *memoryOutbox) error {
		find := func(c ParcelChange) *Parcel {
			if at := o.after(c.Number) - 1; at >= 0 && o.parcels[at].Number == c.Number {
				return &o.parcels[at]
			}
			return nil
		}
		if o.epoch != claim.Epoch || slices.ContainsFunc(changes, func(c ParcelChange) bool { p := find(c); return p != nil && p.Effects != c.Was }) {
			return fmt.Errorf("%w: another relay has the outbox", ErrFenced)
		}
		for _, c := range changes {
			if p := find(c); p != nil {
				if p.Effects, p.Data = c.Left, c.Data; c.Refused != nil {
					o.refusals = append(o.refusals, c.Refused)
				}
			}
		}
		o.parcels = slices.DeleteFunc(o.parcels, func(p Parcel) bool { return p.Effects == 0 })
		return nil
	})
}

func (*memoryStore) MaxEffectBytes() int { return math.MaxInt32 }

// outboxChanges is what a transaction has done to one outbox.
type outboxChanges struct {
	posted []Parcel
	taken  int // refusals
}

func (tx *memoryTx) changesTo(outbox string) *outboxChanges {
	if tx.outboxes == nil {
		tx.outboxes = map[string]*outboxChanges{}
	}
	if tx.outboxes[outbox] == nil {
		tx.outboxes[outbox] = new(outboxChanges)
	}
	return tx.outboxes[outbox]
}

func (tx *memoryTx) Post(_ context.Context, outbox string, parcels []Parcel) error {
	return tx.store.outboxes.with(outbox, func(o *memoryOutbox) error {
		if o.Inherited {
			return fmt.Errorf("%w: another lane has inherited the outbox", ErrFenced)
		}
		c := tx.changesTo(outbox)
		c.posted = append(c.posted, parcels...)
		return nil
	})
}

func (tx *memoryTx) TakeRefusals(_ context.Context, outbox string, limit int) (taken [][]byte, _ error) {
	err := tx.store.outboxes.with(outbox, func(o *memoryOutbox) error {
		c := tx.changesTo(outbox)
		taken = append(taken, o.refusals[c.taken:min(c.taken+limit, len(o.refusals))]...)
		c.taken += len(taken)
		return nil
	})
	return taken, err
}

func (tx *memoryTx) commitOutboxes() {
	for id, c := range tx.outboxes {
		_ = tx.store.outboxes.with(id, func(o *memoryOutbox) error {
			for _, p := range c.posted {
				o.last++
				p.Number = o.last
				o.parcels = append(o.parcels, p)
			}
			o.refusals = slices.Delete(o.refusals, 0, c.taken)
			return nil
		})
	}
}
