package outbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// A parcel is closed at these sizes. Calls finish one by one, and each time their parcel is written anew.
const (
	callParcelBytes = 16 << 10
	bulkParcelBytes = 256 << 10
	parcelEffects   = 2048 // which bounds the memory of a transaction of tiny ones
)

// refusalsPerBatch is how many parcels' refusals one batch makes dead letters of.
const refusalsPerBatch = 64

// Box is one task's way into the outboxes of its bolt, one for each lane.
type Box struct {
	task gale.Task
	to   Destination
	settings

	warnOnce sync.Once
	mu       sync.Mutex
	left     *LeftError
}

// Open is called in a committer's prepare, by each task. The first task's destination delivers for all.
func Open(task gale.Task, to Destination, options ...Option) (*Box, error) {
	s, err := newSettings(to, options)
	if err != nil {
		return nil, err
	}
	to.Name = cmp.Or(to.Name, task.Component)
	b := &Box{task: task, to: to, settings: s}
	if task.Index > 0 {
		return b, nil
	}
	// As the error of a lane, it would stop the topology's other spouts short.
	txn.OnClose(task, func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.left == nil {
			return nil
		}
		return b.left
	})
	return b, txn.UseOutbox(task, b.newRelay)
}

func (b *Box) noteLeft(effects int64, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.left = cmp.Or(b.left, &LeftError{Destination: b.to.Name, Cause: cause})
	b.left.Effects += effects
}

// Batch is the effects of one attempt on one task.
type Batch struct {
	box     *Box
	parcels []txn.Parcel
}

// NewBatch returns an empty batch.
func (b *Box) NewBatch() *Batch { return &Batch{box: b} }

// Add copies an effect into the batch.
func (b *Batch) Add(e Effect) {
	const framing = 32
	size, full := e.size()+framing, callParcelBytes
	if b.box.to.Connect != nil {
		full = bulkParcelBytes
	}
	if n := len(b.parcels); n == 0 {
		b.parcels = append(b.parcels, txn.Parcel{Data: newParcelID().header()})
	} else if len(b.parcels[n-1].Data)+size > full || b.parcels[n-1].Effects == parcelEffects {
		b.parcels = append(b.parcels, txn.Parcel{Data: append(make([]byte, 0, min(full, 2*len(b.parcels[n-1].Data))), newParcelID().header()...)})
	}
	p := &b.parcels[len(b.parcels)-1]
	p.Data = appendEffect(p.Data, int64(p.Effects), &e)
	p.Effects++
}

// Post writes the effects in the batch's transaction. Call it in each FinishBatch,
// with or without effects: it also makes dead letters of those that have been refused.
func (b *Batch) Post(ctx context.Context, out gale.AnyEmitter) error {
	a, _ := txn.AttemptOf(ctx)
	r, ok := txn.RelayOf(ctx, b.box.task.Component).(*relay)
	if !ok {
		return gale.Permanent(errors.New("outbox: Post needs the context of a FinishBatch of the bolt that has called Open"))
	}
	done := posting{attempt: a.ID, at: time.Now().Truncate(time.Millisecond)}
	for i := range b.parcels {
		b.parcels[i].Written = done.at
		done.effects += int64(b.parcels[i].Effects)
	}
	outboxes, noted := r.withRefusals()
	if b.box.task.Index > 0 {
		outboxes = nil
	}
	var refusals [][]byte
	err := txn.InTransaction(ctx, func(open txn.Tx) error {
		tx, ok := open.(txn.OutboxTx)
		if !ok {
			return gale.Permanent(fmt.Errorf("outbox: the store's transaction, a %T, is no txn.OutboxTx", open))
		}
		for _, outbox := range outboxes {
			taken, err := tx.TakeRefusals(ctx, outbox, refusalsPerBatch)
			if refusals = append(refusals, taken...); err != nil {
				return err
			}
		}
		if len(b.parcels) == 0 {
			return nil
		}
		return tx.Post(ctx, r.own, b.parcels)
	})
	if len(outboxes) > 0 && len(refusals) < refusalsPerBatch {
		done.refusalsTaken = noted
	}
	for _, data := range refusals {
		if err == nil {
			err = b.box.reject(ctx, out, data)
		}
	}
	r.posted(a.TxID, done)
	return err
}

func (b *Box) reject(ctx context.Context, out gale.AnyEmitter, data []byte) error {
	var refused []entry
	id, err := scan(data, true, func(e entry) { refused = append(refused, e) })
	if err != nil {
		return gale.Permanent(err)
	}
	for _, e := range refused {
		letter := gale.DeadLetter{Stream: gale.DefaultStream, Origin: "effect " + id.name(e.place), Cause: gale.Permanent(errors.New(string(e.cause))), Attempts: e.tries}
		if b.to.Letter != nil {
			letter.Value = b.to.Letter(e.Effect)
		}
		if letter.Value == nil && json.Valid(e.Value) && utf8.Valid(e.Value) {
			letter.Value = json.RawMessage(e.Value)
		} else if letter.Value == nil {
			letter.Value = string(e.Value)
		}
		if err := txn.Reject(ctx, out, letter); err != nil {
			return err
		}
	}
	return nil
}

// warnOfStrays names the effects that wait under the name of a bolt that is gone.
func (b *Box) warnOfStrays(outboxes []txn.Outbox) {
	b.warnOnce.Do(func() {
		plan := b.task.Plan()
		for _, o := range outboxes {
			if _, present := plan.Component(o.Name); !present && o.Effects > 0 {
				b.task.ReportError(fmt.Errorf("outbox: %d effects wait for the bolt %q, which is gone; give a bolt that name again to deliver them", o.Effects, o.Name))
			}
		}
	})
}
