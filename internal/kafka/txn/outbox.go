package txn

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/txn"
)

// An outbox has one record of kindOutbox, and one of kindParcel for each parcel and
// refusal. Their keys have its id for a spout, and the latter a slot for a partition.
// An erased key stays in the topic, so the slots of those that have gone are used again.
const (
	kindOutbox = "outbox"
	kindParcel = "parcel"

	// MaxEffectBytes keeps a parcel, in base64, within what brokers take by default.
	MaxEffectBytes = 700 << 10
)

type storedOutbox struct {
	Topology   string `json:"topology"`
	Spout      string `json:"spout"`
	Partition  string `json:"partition,omitempty"`
	Name       string `json:"name"`
	Inherited  bool   `json:"inherited,omitempty"`
	Generation int64  `json:"generation"`
	Parcels    int64  `json:"parcels"` // so far
}

func (o storedOutbox) lane() txn.Lane {
	return txn.Lane{Topology: o.Topology, Spout: o.Spout, Partition: o.Partition}
}

type storedParcel struct {
	Number  int64  `json:"number"`
	Refused bool   `json:"refused,omitempty"`
	Effects int    `json:"effects"` // of a refusal, those that its parcel had left
	Written int64  `json:"written,omitempty"`
	Data    []byte `json:"data"`
}

// outboxView is one outbox's records, or a writer's copy of them.
type outboxView struct {
	id string
	storedOutbox
	slots    map[string]*storedParcel
	nextSlot int // none below it is free, in a copy
}

// applyOutbox takes a record of either kind.
func (v *view) applyOutbox(kind, id, slot string, e entry) {
	o := cmp.Or(v.outboxes[id], &outboxView{id: id, slots: map[string]*storedParcel{}})
	switch v.outboxes[id] = o; {
	case kind == kindOutbox:
		o.storedOutbox = *cmp.Or(e.Outbox, &storedOutbox{})
	case e.Parcel != nil:
		o.slots[slot] = e.Parcel
	default:
		delete(o.slots, slot)
	}
}

// inOrder returns the slots of the parcels, or of the refusals.
func (o *outboxView) inOrder(refused bool) []string {
	slots := slices.DeleteFunc(slices.Collect(maps.Keys(o.slots)), func(slot string) bool { return o.slots[slot].Refused != refused })
	slices.SortFunc(slots, func(a, b string) int {
		return cmp.Or(cmp.Compare(o.slots[a].Number, o.slots[b].Number), cmp.Compare(o.slots[b].Effects, o.slots[a].Effects))
	})
	return slots
}

func (l *log) outboxRecord(id string, o *storedOutbox) *kgo.Record {
	return l.record(kindOutbox, txn.Lane{Spout: id}, entry{Outbox: o})
}

// put changes a slot of a copy, or with "" takes a free one. A nil parcel erases it.
func (l *log) put(o *outboxView, slot string, p *storedParcel) *kgo.Record {
	for slot == "" {
		if o.nextSlot++; o.slots[strconv.Itoa(o.nextSlot)] == nil {
			slot = strconv.Itoa(o.nextSlot)
		}
	}
	if o.slots[slot] = p; p == nil {
		delete(o.slots, slot)
	}
	return l.record(kindParcel, txn.Lane{Spout: o.id, Partition: slot}, entry{Parcel: p})
}

// outbox returns a copy, with all that has been committed. Only the writer of its lane changes an outbox that has an owner.
func (s *Store) outbox(ctx context.Context, id string) (*outboxView, error) {
	o := &outboxView{id: id}
	return o, s.log.read(ctx, "", true, func(v *view) {
		if found := v.outboxes[id]; found != nil {
			o.storedOutbox, o.slots = found.storedOutbox, maps.Clone(found.slots)
		}
	})
}

// OpenOutbox implements [txn.OutboxStore].
func (s *Store) OpenOutbox(ctx context.Context, claim txn.Claim, name string) error {
	return s.withWriter(ctx, claim.Lane, func(w *writer) error {
		if err := w.resume(ctx, claim); err != nil {
			return err
		}
		var records []*kgo.Record
		err := s.log.read(ctx, claim.Lane.Topology, true, func(v *view) { records = s.log.opening(v, claim.Lane, name) })
		if err != nil || len(records) == 0 {
			return err
		}
		return w.transact(ctx, records...)
	})
}

func (l *log) opening(v *view, lane txn.Lane, name string) (records []*kgo.Record) {
	own, found := storedOutbox{Topology: lane.Topology, Spout: lane.Spout, Partition: lane.Partition, Name: name}, false
	for id, stored := range v.outboxes {
		o := stored.storedOutbox
		if o.Name != name || o.Topology != lane.Topology {
			continue
		}
		if lane.Replaces(o.lane()) {
			o.Spout, o.Partition, o.Inherited = lane.Spout, lane.Partition, true
			records = append(records, l.outboxRecord(id, &o))
		}
		if found = found || o.lane() == lane && !o.Inherited; o.Inherited {
			own.Generation = max(own.Generation, o.Generation+1)
		}
	}
	if !found {
		records = append(records, l.outboxRecord(rand.Text(), &own))
	}
	return records
}

// Outboxes implements [txn.OutboxStore].
func (s *Store) Outboxes(ctx context.Context, topology string) (found []txn.Outbox, err error) {
	err = s.log.read(ctx, topology, true, func(v *view) {
		for _, o := range slices.SortedFunc(maps.Values(v.outboxes), func(a, b *outboxView) int {
			return cmp.Or(cmp.Compare(a.Generation, b.Generation), cmp.Compare(a.id, b.id))
		}) {
			if o.Topology != topology {
				continue
			}
			shown := txn.Outbox{ID: o.id, Name: o.Name, Lane: o.lane(), Inherited: o.Inherited, Refusals: int64(len(o.inOrder(true)))}
			for _, slot := range slices.Backward(o.inOrder(false)) {
				shown.Effects, shown.Oldest = shown.Effects+int64(o.slots[slot].Effects), time.UnixMilli(o.slots[slot].Written)
			}
			found = append(found, shown)
		}
	})
	return found, s.explain(err)
}

// Parcels implements [txn.OutboxStore].
func (s *Store) Parcels(ctx context.Context, outbox string, after int64, limit int) (parcels []txn.Parcel, _ error) {
	o, err := s.outbox(ctx, outbox)
	maps.DeleteFunc(o.slots, func(_ string, p *storedParcel) bool { return p.Number <= after })
	slots := o.inOrder(false)
	for _, slot := range slots[:min(limit, len(slots))] {
		p := o.slots[slot]
		parcels = append(parcels, txn.Parcel{Number: p.Number, Effects: p.Effects, Written: time.UnixMilli(p.Written), Data: p.Data})
	}
	return parcels, s.explain(err)
}

var errOtherRelay = fmt.Errorf("%w: another lane or relay has the outbox", txn.ErrFenced)

// Settle implements [txn.OutboxStore].
func (s *Store) Settle(ctx context.Context, claim txn.Claim, outbox string, changes []txn.ParcelChange) error {
	return s.withWriter(ctx, claim.Lane, func(w *writer) error {
		if err := w.resume(ctx, claim); err != nil {
			return err
		}
		o, err := s.outbox(ctx, outbox)
		if err != nil {
			return err
		} else if o.lane() != claim.Lane {
			return errOtherRelay
		}
		slots := map[int64]string{}
		for slot, p := range o.slots {
			if !p.Refused {
				slots[p.Number] = slot
			}
		}
		var records []*kgo.Record
		for _, c := range changes {
			slot, ok := slots[c.Number]
			switch {
			case !ok:
				continue
			case o.slots[slot].Effects != c.Was:
				return errOtherRelay
			case c.Left == 0:
				records = append(records, s.log.put(o, slot, nil))
			default:
				records = append(records, s.log.put(o, slot, &storedParcel{Number: c.Number, Effects: c.Left, Written: o.slots[slot].Written, Data: c.Data}))
			}
			if c.Refused != nil {
				records = append(records, s.log.put(o, "", &storedParcel{Number: c.Number, Refused: true, Effects: c.Left, Data: c.Refused}))
			}
		}
		if len(records) == 0 {
			return nil
		}
		return w.transact(ctx, records...)
	})
}

// outbox returns the transaction's copy.
func (tx *Tx) outbox(ctx context.Context, id string) (*outboxView, error) {
	if at := slices.IndexFunc(tx.outboxes, func(o *outboxView) bool { return o.id == id }); at >= 0 {
		return tx.outboxes[at], nil
	}
	o, err := tx.writer.store.outbox(ctx, id)
	if err != nil {
		return nil, tx.writer.store.explain(err)
	} else if o.lane() != tx.writer.lane {
		return nil, errOtherRelay
	}
	tx.outboxes = append(tx.outboxes, o)
	return o, nil
}

// Post implements [txn.OutboxTx].
func (tx *Tx) Post(ctx context.Context, outbox string, parcels []txn.Parcel) error {
	o, err := tx.outbox(ctx, outbox)
	if err != nil {
		return err
	} else if o.Inherited {
		return errOtherRelay
	}
	log := tx.writer.store.log
	for _, p := range parcels {
		o.Parcels++
		tx.records = append(tx.records, log.put(o, "", &storedParcel{Number: o.Parcels, Effects: p.Effects, Written: p.Written.UnixMilli(), Data: p.Data}))
	}
	tx.records = append(tx.records, log.outboxRecord(outbox, &o.storedOutbox))
	return nil
}

// TakeRefusals implements [txn.OutboxTx].
func (tx *Tx) TakeRefusals(ctx context.Context, outbox string, limit int) (taken [][]byte, _ error) {
	o, err := tx.outbox(ctx, outbox)
	if err != nil {
		return nil, err
	}
	slots := o.inOrder(true)
	for _, slot := range slots[:min(limit, len(slots))] {
		taken = append(taken, o.slots[slot].Data)
		tx.records = append(tx.records, tx.writer.store.log.put(o, slot, nil))
	}
	return taken, nil
}

// movingOutboxes gives one spout's outboxes to another. Any that it had are delivered too, as inherited.
func (l *log) movingOutboxes(v *view, from, to txn.Lane) (records []*kgo.Record) {
	for id, stored := range v.outboxes {
		switch o := stored.storedOutbox; spoutOf(o.lane()) {
		case from:
			o.Topology, o.Spout = to.Topology, to.Spout
			records = append(records, l.outboxRecord(id, &o))
		case to:
			o.Inherited = true
			records = append(records, l.outboxRecord(id, &o))
		}
	}
	return records
}
