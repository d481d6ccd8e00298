package cluster

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/flow"
	"github.com/gale/gale/internal/hook"
	"github.com/gale/gale/internal/kafka/offsets"
	"github.com/gale/gale/internal/kafka/read"
)

// Partition is a share of the keys that cross into a bolt. One task in the cluster has it at a time.
type Partition struct {
	Index int // from 0
	Count int // of the crossing's partitions
}

// Has reports whether a key belongs to the partition. Tuples grouped with Global are in the first.
func (p Partition) Has(key gale.Key) bool { return key.Owner(p.Count) == p.Index }

// PartitionListener is a bolt of a plain topology that is told which partitions of
// its crossing input its task has. Memory does not follow a partition, so this is
// where to load and drop what the bolt knows about keys. The methods are called
// between the task's other calls, and an error from them ends the run.
//
// A bolt in a transaction has the partition in its txn.Attempt instead.
type PartitionListener interface {
	// Gained comes before the partition's first tuple. An instance that replaces one
	// that panicked gains all that the task has.
	Gained(ctx context.Context, p Partition) error
	// Lost comes after the partition's last tuple. When the partition is handed over
	// or the run stops, its tuples have been acked, and nobody has gained it yet. If
	// evicted is set, another task may have had it for some time.
	Lost(ctx context.Context, p Partition, evicted bool) error
}

// holding is one spell of having one partition.
type holding struct {
	claim *read.Claim
	task  int
	queue offsets.Queue // the receiver's
	gone  atomic.Bool
}

// owners gives the partitions that the group assigns to a bolt's tasks, and tells those.
type owners struct {
	*crossing
	bell    flow.Bell
	listens atomic.Bool
	held    atomic.Pointer[[]*holding] // replaced whole
	seats   []seat                     // by task, each used on that task's goroutine

	task     gale.Task // the receiver's
	consumer *read.Consumer
	stop     func()
}

type seat struct {
	ctx  context.Context
	told []Partition
}

func newOwners(c *crossing) *owners {
	o := &owners{crossing: c, bell: flow.NewBell(), seats: make([]seat, c.tasks)}
	o.held.Store(new([]*holding))
	return o
}

func (o *owners) current() []*holding { return *o.held.Load() }

// prepared sees each new instance of the bolt.
func (o *owners) prepared(task gale.Task, instance any) error {
	listener, ok := instance.(PartitionListener)
	if !ok {
		t := reflect.TypeOf(instance)
		if t.Kind() != reflect.Pointer {
			t = reflect.PointerTo(t)
		}
		if _, nearly := t.MethodByName("Gained"); nearly {
			return fmt.Errorf("cluster: %T has a method Gained but is no PartitionListener; fix the signatures of Gained and Lost, or return a pointer", instance)
		}
		return nil
	}
	o.listens.Store(true)
	s := &o.seats[task.Index]
	s.ctx = task.Context()
	for _, p := range s.told {
		if err := listener.Gained(s.ctx, p); err != nil {
			return fmt.Errorf("gaining partition %d: %w", p.Index, err)
		}
	}
	return nil
}

// start follows the group until stop, and rings the receiver's bell when there is more to read.
func (o *owners) start(task gale.Task, consumer *read.Consumer, more flow.Bell) {
	o.task, o.consumer = task, consumer
	stopping, stopped := make(chan struct{}), make(chan struct{})
	o.stop = func() { close(stopping); <-stopped }
	go func() {
		defer close(stopped)
		for {
			select {
			case <-o.bell:
				o.shed()
				if o.gain() {
					more.Ring()
				}
			case <-stopping:
				o.lose(o.current())
				return
			}
		}
	}()
}

func (o *owners) gain() bool {
	held := o.current()
	known := len(held)
	for _, claim := range o.consumer.Claims() {
		if slices.ContainsFunc(held, func(h *holding) bool { return h.claim.Partition == claim.Partition }) {
			continue
		}
		if leaving, _, _ := claim.Standing(); leaving {
			claim.Release()
			continue
		}
		held = append(slices.Clip(held), &holding{claim: claim, task: o.leastLoaded(held, claim), queue: offsets.New(claim.Start)})
	}
	if len(held) == known {
		return false
	}
	o.tell(held[known:], "gaining", func(l PartitionListener, s *seat, p Partition, _ *holding) error {
		s.told = append(s.told, p)
		return l.Gained(s.ctx, p)
	})
	o.held.Store(&held)
	return true
}

func (o *owners) leastLoaded(held []*holding, claim *read.Claim) int {
	if claim.Number == 0 && o.has(gale.GroupingGlobal) {
		return 0
	}
	load := make([]int, o.tasks)
	for _, h := range held {
		load[h.task]++
	}
	return slices.Index(load, slices.Min(load))
}

// shed lets go of the partitions that are leaving, once their tuples are acked or time is up.
func (o *owners) shed() {
	const (
		patience = 200 * time.Millisecond // before a bolt that holds tuples is told to finish them
		afterAll = time.Second            // for the tuples in flight when the partition is another's already
	)
	var leaving []*holding
	wait := handover - time.Second
	for _, h := range o.current() {
		if going, evicted, _ := h.claim.Standing(); going {
			if leaving = append(leaving, h); evicted {
				wait = afterAll
				h.gone.Store(true)
			}
		}
	}
	if len(leaving) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(o.task.Context(), wait)
	defer cancel()
	unsettled := func(h *holding) bool { _, _, settled := h.claim.Standing(); return !settled }
	for asked := time.Now(); slices.ContainsFunc(leaving, unsettled) && backoff.Sleep(ctx, 2*time.Millisecond) == nil; {
		if time.Since(asked) > patience && wait != afterAll {
			o.drain(ctx)
			asked = time.Now()
		}
	}
	o.lose(leaving)
}

// drain tells the bolt, and those after it up to the next crossing, to finish what they hold.
func (o *owners) drain(ctx context.Context) {
	plan, reached := o.task.Plan(), map[string]bool{o.receiver(): true}
	for _, c := range plan.Components {
		if slices.ContainsFunc(plan.Edges, func(e gale.EdgePlan) bool { return e.To == c.Name && reached[e.From] }) {
			reached[c.Name] = true
			_ = hook.Visit(ctx, o.task, c.Name, true, func(int, any) error { return nil }) // the caller sees that time is up
		}
	}
}

func (o *owners) lose(leaving []*holding) {
	for _, h := range leaving {
		h.gone.Store(true)
	}
	o.held.Store(new(slices.DeleteFunc(slices.Clone(o.current()), func(h *holding) bool { return slices.Contains(leaving, h) })))
	o.tell(leaving, "losing", func(l PartitionListener, s *seat, p Partition, h *holding) error {
		s.told = slices.DeleteFunc(s.told, func(told Partition) bool { return told == p })
		_, evicted, _ := h.claim.Standing()
		return l.Lost(s.ctx, p, evicted)
	})
	for _, h := range leaving {
		h.claim.Release()
	}
}

// tell makes a call for each holding on its task, and waits for all, unless the run is given up.
func (o *owners) tell(holdings []*holding, doing string, call func(PartitionListener, *seat, Partition, *holding) error) {
	if !o.listens.Load() || len(holdings) == 0 {
		return
	}
	_ = hook.Visit(o.task.Context(), o.task, o.bolt, false, func(index int, instance any) error {
		for _, h := range holdings {
			if listener, ok := instance.(PartitionListener); ok && h.task == index {
				o.callOrEnd(doing, int(h.claim.Number), func(p Partition) error { return call(listener, &o.seats[index], p, h) })
			}
		}
		return nil
	})
}

// callOrEnd ends the run on an error or a panic: the bolt would go on without knowing what it has.
func (o *owners) callOrEnd(doing string, partition int, call func(Partition) error) {
	err := errors.New("it panicked")
	defer func() {
		if err != nil {
			hook.Abort(o.task, fmt.Errorf("cluster: bolt %q: %s partition %d: %w", o.bolt, doing, partition, err))
		}
	}()
	err = call(Partition{partition, o.partitions})
}
