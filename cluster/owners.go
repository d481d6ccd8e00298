package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/assign"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/engine"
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

// ownedPartition is one spell of having one partition.
type ownedPartition struct {
	claim *read.Claim
	task  int
	queue offsets.Queue // the receiver's
	gone  atomic.Bool
}

// owners gives the partitions that the group assigns to a bolt's tasks, and tells those.
type owners struct {
	*crossing
	changed    read.Signal // the group's claims may have
	listens    atomic.Bool
	taskStates []taskState // by task, each used on that task's goroutine

	task     gale.Task // the receiver's
	consumer *read.Consumer
	stop     func()
	assigned []*ownedPartition // until they are released; for the goroutine that follows the group
	draining sync.Mutex

	mu   sync.Mutex
	held []*ownedPartition // those that the bolt has gained, replaced whole
}

type taskState struct {
	ctx    context.Context
	gained []Partition
}

func newOwners(c *crossing) *owners {
	return &owners{crossing: c, changed: read.NewSignal(), taskStates: make([]taskState, c.tasks)}
}

func (o *owners) current() []*ownedPartition {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.held
}

// prepared sees each new instance of the bolt.
func (o *owners) prepared(task *engine.Task, instance any) error {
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
	s := &o.taskStates[task.Index]
	s.ctx = task.Context()
	for _, p := range s.gained {
		if err := listener.Gained(s.ctx, p); err != nil {
			return fmt.Errorf("gaining partition %d: %w", p.Index, err)
		}
	}
	return nil
}

// start follows the group until stop, and signals when there is more to read.
func (o *owners) start(task gale.Task, consumer *read.Consumer, more read.Signal) {
	var stopping atomic.Bool
	var following sync.WaitGroup
	o.task, o.consumer = task, consumer
	o.stop = func() { stopping.Store(true); o.changed.Send(); following.Wait() }
	following.Go(assign.Loop[*ownedPartition]{
		List: func() ([]*ownedPartition, error) {
			if stopping.Load() {
				return nil, io.EOF
			}
			return o.list(), nil
		},
		Run: func(h *ownedPartition, leave <-chan struct{}) bool {
			o.gain(h)
			more.Send()
			<-leave
			o.settle(h)
			o.lose(h)
			return false
		},
		Released: func(h *ownedPartition, _ bool) {
			o.assigned = slices.DeleteFunc(o.assigned, func(other *ownedPartition) bool { return other == h })
			h.claim.Release()
		},
		Wake: o.changed,
	}.Follow)
}

// list returns the partitions that stay, and finds a task for each that is new.
func (o *owners) list() (staying []*ownedPartition) {
	known := map[int32]bool{}
	for _, h := range o.assigned {
		known[h.claim.Number] = true
		if leaving, _, _ := h.claim.Status(); !leaving {
			staying = append(staying, h)
		}
	}
	for _, claim := range o.consumer.Claims() {
		if known[claim.Number] {
			continue
		}
		if leaving, _, _ := claim.Status(); leaving {
			claim.Release()
			continue
		}
		h := &ownedPartition{claim: claim, task: o.idlestTask(claim), queue: offsets.New(claim.Start)}
		o.assigned, staying = append(o.assigned, h), append(staying, h)
	}
	return staying
}

func (o *owners) idlestTask(claim *read.Claim) int {
	if claim.Number == 0 && o.has(gale.GroupingGlobal) {
		return 0
	}
	load := make([]int, o.tasks)
	for _, h := range o.assigned {
		load[h.task]++
	}
	return slices.Index(load, slices.Min(load))
}

func (o *owners) gain(h *ownedPartition) {
	o.tell(h, "gaining", func(l PartitionListener, s *taskState, p Partition) error {
		s.gained = append(s.gained, p)
		return l.Gained(s.ctx, p)
	})
	o.mu.Lock()
	defer o.mu.Unlock()
	o.held = append(slices.Clip(o.held), h)
}

// settle waits until the tuples of a partition that is leaving are acked, or time is up.
func (o *owners) settle(h *ownedPartition) {
	const (
		patience = 200 * time.Millisecond // before a bolt that holds tuples is told to finish them
		afterAll = time.Second            // for the tuples in flight when the partition is another's already
	)
	leaving, evicted, settled := h.claim.Status()
	if !leaving {
		return // the run has stopped, and has had its drain
	}
	wait := handover - time.Second
	if evicted {
		wait = afterAll
		h.gone.Store(true)
	}
	ctx, cancel := context.WithTimeout(o.task.Context(), wait)
	defer cancel()
	for asked := time.Now(); !settled && backoff.Sleep(ctx, 2*time.Millisecond) == nil; _, _, settled = h.claim.Status() {
		if !evicted && time.Since(asked) > patience {
			o.drain(ctx)
			asked = time.Now()
		}
	}
}

// drain tells the bolt, and those after it up to the next crossing, to finish what they hold.
func (o *owners) drain(ctx context.Context) {
	if !o.draining.TryLock() { // one drain serves all partitions
		return
	}
	defer o.draining.Unlock()
	plan, reached := o.task.Plan(), map[string]bool{o.receiver(): true}
	for _, c := range plan.Components {
		if slices.ContainsFunc(plan.Edges, func(e gale.EdgePlan) bool { return e.To == c.Name && reached[e.From] }) {
			reached[c.Name] = true
			_ = engine.TaskOf(o.task).CallBolt(ctx, c.Name, true, func(int, any) error { return nil }) // the caller sees that time is up
		}
	}
}

func (o *owners) lose(h *ownedPartition) {
	h.gone.Store(true)
	o.mu.Lock()
	o.held = slices.DeleteFunc(slices.Clone(o.held), func(other *ownedPartition) bool { return other == h })
	o.mu.Unlock()
	o.tell(h, "losing", func(l PartitionListener, s *taskState, p Partition) error {
		s.gained = slices.DeleteFunc(s.gained, func(gained Partition) bool { return gained == p })
		_, evicted, _ := h.claim.Status()
		return l.Lost(s.ctx, p, evicted)
	})
}

// tell makes a call on the partition's task, and waits for it, unless the run is given up.
// An error or a panic ends the run: the bolt would go on without knowing what it has.
func (o *owners) tell(h *ownedPartition, doing string, call func(PartitionListener, *taskState, Partition) error) {
	if !o.listens.Load() {
		return
	}
	_ = engine.TaskOf(o.task).CallBolt(o.task.Context(), o.bolt, false, func(index int, instance any) error {
		listener, ok := instance.(PartitionListener)
		if !ok || index != h.task {
			return nil
		}
		partition, err := int(h.claim.Number), errors.New("it panicked")
		defer func() {
			if err != nil {
				engine.TaskOf(o.task).Abort(fmt.Errorf("cluster: bolt %q: %s partition %d: %w", o.bolt, doing, partition, err))
			}
		}()
		err = call(listener, &o.taskStates[index], Partition{partition, o.partitions})
		return nil
	})
}
