package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
)

type order struct {
	number   int64
	customer string
}

func addOrders(t *gale.Topology) {
	orders := gale.AddSpout(t, "orders", newOrderSpout, gale.MaxPending(200), gale.MessageTimeout(40*time.Second),
		gale.DeadLetters(func(context.Context, gale.DeadLetter) error { return nil }))
	valid := gale.AddBasicBolt(t, "validate", orders.Shuffle(), gale.Func(validate), gale.Parallelism(2))
	byCustomer := valid.ByKey(func(o order) gale.Key { return gale.StringKey(o.customer) })
	scored := gale.AddBasicBolt(t, "score", byCustomer, gale.Func(score), gale.Parallelism(4))
	gale.AddBolt(t, "ship", scored.Shuffle(), func(gale.Task) (shipper, error) { return shipper{}, nil })
	gale.AddBasicBolt(t, "notify", valid.Shuffle(), gale.Func(notify), gale.Parallelism(2))
}

// arrived is how many records a source has had, at a rate that swells and ebbs around perSecond.
func arrived(start time.Time, perSecond float64) int64 {
	s := time.Since(start).Seconds()
	return int64(perSecond * (s + 2.5*(1-math.Cos(s/5))))
}

// showLag measures on a goroutine of its own, since a source grows while its spout is paused or full.
func showLag(task gale.Task, lag func() int64) {
	go func() {
		for ticks := time.Tick(200 * time.Millisecond); ; {
			select {
			case <-ticks:
				task.SetGauge(gale.GaugeLag, float64(lag()))
			case <-task.Context().Done():
				return
			}
		}
	}()
}

const ordersPerSecond = 680

type orderSpout struct {
	start   time.Time
	emitted int64
	acked   atomic.Int64
}

func newOrderSpout(task gale.Task) (*orderSpout, error) {
	s := &orderSpout{start: time.Now()}
	showLag(task, func() int64 { return arrived(s.start, ordersPerSecond) - s.acked.Load() })
	return s, nil
}

func (s *orderSpout) Next(_ context.Context, out *gale.SpoutOutput[order, string]) error {
	for range min(arrived(s.start, ordersPerSecond)-s.emitted, int64(out.Room())) {
		s.emitted++
		customer := "wholesaler"
		if rand.IntN(2) == 0 {
			customer = fmt.Sprint("customer ", rand.IntN(1000))
		}
		out.Emit(order{s.emitted, customer}, fmt.Sprint("order ", s.emitted))
	}
	out.WakeAfter(10 * time.Millisecond)
	return nil
}

func (s *orderSpout) Ack(string)       { s.acked.Add(1) }
func (*orderSpout) Fail(string, error) {}

func validate(_ context.Context, o order, out *gale.Emitter[order]) error {
	if o.number%1700 == 0 {
		return gale.Permanent(errors.New("no delivery address"))
	}
	out.Emit(o)
	return nil
}

// score is slow, and half of all orders have one key.
func score(_ context.Context, o order, out *gale.Emitter[order]) error {
	time.Sleep(2 * time.Millisecond)
	out.Emit(o)
	return nil
}

func notify(context.Context, order, *gale.Emitter[gale.None]) error {
	time.Sleep(200 * time.Microsecond)
	if rand.IntN(250) == 0 {
		return errors.New("mail server: 451 try again later")
	}
	return nil
}

// shipper forgets to ack the first try at a few orders. They stay pending until they time out.
type shipper map[int64]bool

func (lost shipper) Execute(_ context.Context, in gale.Tuple[order], out *gale.Output[gale.None]) error {
	if n := in.Value.number; n%9000 == 42 && !lost[n] {
		lost[n] = true
		return nil
	}
	out.Ack(in.Anchor)
	return nil
}
