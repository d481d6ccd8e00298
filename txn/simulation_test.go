package txn_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the simulation's first seed")
	seeds     = flag.Uint64("seeds", 1, "how many seeds the simulation tries")
)

const simulatedRecords = 12

// faults are the ways in which a step can fail. A crash is followed by a restart.
var faults = []string{"error", "outage", "panic", "timeout", "crash"}

// world is what outlasts a process: the input, the store and the results.
type world struct {
	source string
	inTx   bool
	random *rand.Rand
	db     *database
	table  *table

	mu      sync.Mutex
	calls   map[string]int
	choose  func(step string, call int) (fault string)
	struck  []string
	batches map[int64]map[int64][]int // by txid and attempt: all that a finished processing phase gave
}

func newWorld(source string, inTx bool, seed uint64) *world {
	return &world{
		source: source, inTx: inTx, random: rand.New(rand.NewPCG(seed, 0)), db: newDatabase(), table: new(table),
		calls: map[string]int{}, batches: map[int64]map[int64][]int{},
	}
}

// process is one run. Once it is dead, none of its calls has an effect.
type process struct {
	*world
	dead atomic.Bool
	kill context.CancelFunc
}

var errDead = errors.New("the process is dead")

func (p *process) trap(ctx context.Context, step string) error {
	if p.dead.Load() {
		return errDead
	}
	p.mu.Lock()
	p.calls[step]++
	fault := p.choose(step, p.calls[step])
	if fault != "" {
		p.struck = append(p.struck, fault+" at "+step)
	}
	p.mu.Unlock()
	switch fault {
	case "error":
		return errBoom
	case "outage":
		return errDown
	case "panic":
		panic(errBoom)
	case "timeout": // the call ignores its context, and carries on as a zombie
		time.Sleep(45 * time.Second)
		return ctx.Err()
	case "crash":
		p.dead.Store(true)
		p.kill()
		return errDead
	}
	return nil
}

// run starts a process with settings of its own, and reports whether it got to the end.
func (w *world) run(t *testing.T) bool {
	ctx, kill := context.WithTimeout(t.Context(), 24*time.Hour)
	defer kill()
	p := &process{world: w, kill: kill}
	tasks := func() gale.Option { return gale.Parallelism(1 + w.random.IntN(3)) }

	source := countTo(simulatedRecords, p.trap)
	if c := (&consumer{topic: newTopic(simulatedRecords, "a", "b"), trap: p.trap}); w.source == "partitioned" {
		source = txn.Partitioned(just(c))
	} else if c.erratic = true; w.source == "opaque" {
		source = txn.Opaque(just(c))
	}
	w.table.trap = p.trap
	write, writers := insert, tasks()
	if !w.inTx {
		write = w.table.update
	}
	if !w.inTx && w.source == "opaque" {
		write, writers = w.table.updateOpaque, gale.Parallelism(1)
	}
	bolt := func(finish func(context.Context, *scripted) error) func(gale.Task) (func(txn.Attempt) *scripted, error) {
		return script{
			execute: func(ctx context.Context, b *scripted, _ int) error { return p.trap(ctx, b.task.Component+" Execute") },
			finish: func(ctx context.Context, b *scripted) error {
				if err := p.trap(ctx, b.task.Component+" FinishBatch"); err != nil || finish == nil {
					return err
				}
				if err := finish(ctx, b); err != nil {
					return err
				}
				return p.trap(ctx, "after "+b.task.Component+" FinishBatch")
			},
		}.prepare
	}

	job := newJob(gale.DrainTimeout(time.Millisecond))
	in := txn.AddSpout(job, "in", w.db.with(p.trap), source, txn.BatchSize(3+w.random.IntN(4)), txn.MaxOpen(1+w.random.IntN(3)), tasks())
	basic := gale.AddBasicBolt(job, "basic", in.Shuffle(), gale.Func(func(ctx context.Context, n int, out *gale.Emitter[int]) error {
		out.Emit(n)
		return p.trap(ctx, "basic Execute")
	}), tasks())
	mid := txn.AddBatchBolt(job, "mid", basic.Shuffle(), bolt(nil), tasks())
	out := txn.AddCommitter(job, "out", byLastDigit(mid), bolt(write), writers)
	txn.AddBatchBolt(job, "last", out.Global(), bolt(w.noteBatch))

	struck := len(w.struck)
	err := job.Run(ctx)
	p.dead.Store(true)
	time.Sleep(time.Minute) // for its zombies
	synctest.Wait()
	if err != nil && !slices.ContainsFunc(w.struck[struck:], mayEndTheRun) && len(w.struck)-struck < 6 {
		t.Fatalf("the run ended after %q: %v", w.struck[struck:], err)
	}
	return err == nil && ctx.Err() == nil
}

// mayEndTheRun is true of a crash, and of what is no outage outside an attempt.
func mayEndTheRun(strike string) bool {
	for _, step := range []string{"Load", "after Load", "Claim", "after Claim", "Save", "after Save", "Plan", "Partitions", "Read", "Reread"} {
		if strike == "error at "+step || strike == "panic at "+step {
			return true
		}
	}
	return strike[:5] == "crash"
}

func (w *world) noteBatch(_ context.Context, b *scripted) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.batches[b.TxID] == nil {
		w.batches[b.TxID] = map[int64][]int{}
	}
	w.batches[b.TxID][b.ID] = append(w.batches[b.TxID][b.ID], b.tuples...)
	return nil
}

// finish restarts until all is committed, and compares the results with the input.
func (w *world) finish(t *testing.T) {
	for runs := 1; !w.run(t); runs++ {
		if runs > len(w.struck) {
			t.Fatalf("%d runs did not finish", runs)
		}
	}
	if w.inTx {
		w.db.wantRows(t, upTo(simulatedRecords))
	} else {
		w.table.wantSums(t, upTo(simulatedRecords))
	}
	state := stateOf(t, w.db)
	want(t, "batches left open", len(state.Open), 0)
	var committed []int
	for txid := int64(1); txid <= state.TxID; txid++ {
		var last int64
		for id := range w.batches[txid] {
			last = max(last, id)
		}
		committed = append(committed, w.batches[txid][last]...)
		for _, records := range w.batches[txid] {
			if w.source != "opaque" {
				want(t, "a replay", records, w.batches[txid][last])
			}
		}
	}
	want(t, "the last attempts together", sorted(committed), upTo(simulatedRecords))
	if t.Failed() {
		t.Fatalf("after %q", w.struck)
	}
}

func eachWorld(t *testing.T, f func(t *testing.T, source string, inTx bool, seed uint64)) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		for _, source := range []string{"exact", "partitioned", "opaque"} {
			for way, inTx := range map[string]bool{"transaction": true, "values": false} {
				t.Run(fmt.Sprintf("seed=%d/%s/%s", seed, source, way), func(t *testing.T) {
					t.Parallel()
					f(t, source, inTx, seed)
				})
			}
		}
	}
}

func stepsOf(source string, inTx bool) []string {
	steps := map[string][]string{
		"exact":       {"Plan", "EmitBatch"},
		"partitioned": {"Partitions", "Read", "Reread", "Committed"},
		"opaque":      {"Partitions", "Read", "Committed"},
	}[source]
	steps = append(steps, "basic Execute", "mid Execute", "mid FinishBatch", "out Execute", "last Execute")
	twoSided := []string{"Load", "Claim", "Save", "Begin", "Commit", "Rollback", "out FinishBatch", "last FinishBatch"}
	if !inTx {
		twoSided = append(twoSided, "Put")
	}
	if !inTx && source == "opaque" {
		steps = append(steps, "Get")
	}
	for _, step := range twoSided {
		steps = append(steps, step, "after "+step)
	}
	return steps
}

// leadUp has the faults without which a step would not be reached.
func leadUp(target, step string, call int) string {
	switch {
	case (target == "Rollback" || target == "after Rollback") && step == "after last FinishBatch" && call <= 2:
		return "error"
	case (target == "Load" || target == "after Load") && step == "after Commit" && call == 1:
		return "outage"
	case target == "Reread" && step == "Commit" && call == 1:
		return "crash"
	}
	return ""
}

// TestSimulationFailsEachStep fails the first call of each step, and a later one, in each way.
func TestSimulationFailsEachStep(t *testing.T) {
	eachWorld(t, func(t *testing.T, source string, inTx bool, seed uint64) {
		for i, target := range stepsOf(source, inTx) {
			for j, fault := range faults {
				// The first case counts the step's calls, and the second picks one of them.
				nth := 1
				for range 2 {
					synctest.Test(t, func(t *testing.T) {
						w := newWorld(source, inTx, seed<<16+uint64(i*len(faults)+j))
						w.choose = func(step string, call int) string {
							if step == target && call == nth {
								return fault
							}
							return leadUp(target, step, call)
						}
						w.finish(t)
						if nth == 1 && !slices.Contains(w.struck, fault+" at "+target) {
							t.Fatalf("no %s came at %s", fault, target)
						}
						nth = 2 + w.random.IntN(max(w.calls[target]/2, 1))
					})
				}
			}
		}
	})
}

// TestSimulationOfManyFaults lets faults meet: in replays, in recovery and while settling.
func TestSimulationOfManyFaults(t *testing.T) {
	eachWorld(t, func(t *testing.T, source string, inTx bool, seed uint64) {
		for round := range uint64(15) {
			synctest.Test(t, func(t *testing.T) {
				w, dice := newWorld(source, inTx, seed<<16+round), rand.New(rand.NewPCG(seed, round))
				w.choose = func(string, int) string {
					if len(w.struck) < 12 && dice.IntN(25) == 0 {
						return faults[dice.IntN(len(faults))]
					}
					return ""
				}
				w.finish(t)
			})
		}
	})
}
