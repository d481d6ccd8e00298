// Join matches orders with payments, which come from two spouts and have two
// types. The join bolt holds whichever comes first, and anchors the receipt to
// both: if the receipt fails, both messages are replayed.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/gale/gale"
)

type order struct {
	id   int64
	item string
}

type payment struct {
	order int64
	cents int64
}

// half is an order or a payment. A bolt's inputs must share one type.
type half struct {
	id      int64
	order   *order
	payment *payment
}

// join holds, by order id, the tuple that waits for its other half.
type join map[int64]gale.Tuple[half]

func newJoin(gale.Task) (join, error) { return join{}, nil }

func (j join) Execute(_ context.Context, in gale.Tuple[half], out *gale.Output[string]) error {
	first, found := j[in.Value.id]
	// A tuple whose message has timed out will come again.
	if !found || out.Expired(first.Anchor) {
		j[in.Value.id] = in
		return nil
	}
	o, p := first.Value.order, in.Value.payment
	if o == nil {
		o, p = in.Value.order, first.Value.payment
	}
	if o == nil || p == nil {
		return gale.Permanent(errors.New("duplicate"))
	}
	delete(j, o.id)
	err := out.Emit(fmt.Sprintf("order %d: %s, paid %d cents", o.id, o.item, p.cents), first.Anchor, in.Anchor)
	out.Ack(first.Anchor)
	out.Ack(in.Anchor)
	return err
}

// Tick forgets the tuples whose other half did not come in time.
func (j join) Tick(_ context.Context, out *gale.Output[string]) error {
	maps.DeleteFunc(j, func(_ int64, waiting gale.Tuple[half]) bool { return out.Expired(waiting.Anchor) })
	return nil
}

func run(ctx context.Context, orders []order, payments []payment, receipts, rejects io.Writer) error {
	// What finds no match times out, gets one more try, and is put aside.
	t := gale.New("join",
		gale.MessageTimeout(500*time.Millisecond),
		gale.Retry(gale.RetryPolicy{Attempts: 2}),
		gale.DeadLetters(func(_ context.Context, d gale.DeadLetter) error {
			_, err := fmt.Fprintf(rejects, "rejected from %s: %+v: %v\n", d.Component, d.Value, d.Cause)
			return err
		}))

	// Equal keys send an order and its payment to the same task.
	ordered := gale.AddSpout(t, "orders", gale.FromSeq(slices.Values(orders))).
		ByKey(func(o order) gale.Key { return gale.IntKey(o.id) })
	paid := gale.AddSpout(t, "payments", gale.FromSeq(slices.Values(payments))).
		ByKey(func(p payment) gale.Key { return gale.IntKey(p.order) })
	halves := gale.Merge(
		gale.Convert(ordered, func(o order) half { return half{id: o.id, order: &o} }),
		gale.Convert(paid, func(p payment) half { return half{id: p.order, payment: &p} }))

	joined := gale.AddBolt(t, "join", halves, newJoin, gale.Parallelism(2))
	gale.AddBasicBolt(t, "print", joined.Global(), gale.Func(
		func(_ context.Context, receipt string, _ *gale.Emitter[gale.None]) error {
			_, err := fmt.Fprintln(receipts, receipt)
			return err
		}))
	return t.Run(ctx)
}

func main() {
	orders := []order{{1, "kite"}, {2, "sail"}, {3, "windmill"}}
	payments := []payment{{3, 99000}, {1, 1250}}
	if err := run(context.Background(), orders, payments, os.Stdout, os.Stderr); err != nil {
		log.Fatal(err)
	}
}
