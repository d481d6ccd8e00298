package txn_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strconv"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// printBatch is a committer that prints what it got.
type printBatch[T any] struct {
	txid   int64
	values []string
}

func newPrintBatch[T any](a txn.Attempt) *printBatch[T] { return &printBatch[T]{txid: a.TxID} }

func (p *printBatch[T]) Execute(_ context.Context, value T, _ *gale.Emitter[gale.None]) error {
	p.values = append(p.values, fmt.Sprint(value))
	return nil
}

func (p *printBatch[T]) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	slices.Sort(p.values)
	fmt.Println("txid", p.txid, p.values)
	return nil
}

func run(t *gale.Topology) {
	if err := t.Run(context.Background()); err != nil {
		fmt.Println(err)
	}
}

// A second run on the same store goes on where the first ended.
func ExampleAddSpout() {
	store := txn.NewMemoryStore()
	for _, winds := range [][]string{{"bora", "foehn"}, {"bora", "foehn", "mistral"}} {
		t := gale.New("winds")
		names := txn.AddSpout(t, "names", store, txn.FromSlice(winds))
		txn.AddCommitter(t, "print", names.Global(), txn.PerAttempt(newPrintBatch[string]))
		run(t)
	}
	// Output:
	// txid 1 [bora foehn]
	// txid 2 [mistral]
}

func ExampleAttemptOf() {
	t := gale.New("winds", gale.Logger(slog.New(slog.DiscardHandler)))
	names := txn.AddSpout(t, "names", txn.NewMemoryStore(), txn.FromSlice([]string{"bora"}))
	failed := false
	gale.AddBasicBolt(t, "flaky", names.Shuffle(), gale.Func(func(ctx context.Context, name string, _ *gale.Emitter[gale.None]) error {
		a, _ := txn.AttemptOf(ctx)
		fmt.Println(name, "in txid", a.TxID, "attempt", a.ID)
		if failed = !failed; failed {
			return errors.New("not this time")
		}
		return nil
	}))
	run(t)
	// Output:
	// bora in txid 1 attempt 1000001
	// bora in txid 1 attempt 1000002
}

// idRange is a batch's metadata.
type idRange struct{ From, To int }

// ids plans ranges of the ids below 5, and emits a task's share of each.
type ids struct{ task gale.Task }

func (ids) Plan(_ context.Context, previous idRange, limit int) (idRange, int, error) {
	next := idRange{previous.To, min(previous.To+limit, 5)}
	if next.From == next.To {
		return previous, 0, io.EOF
	}
	return next, next.To - next.From, nil
}

func (s ids) EmitBatch(_ context.Context, r idRange, out *gale.Emitter[int]) error {
	for id := r.From + s.task.Index; id < r.To; id += s.task.Count {
		out.Emit(id)
	}
	return nil
}

func ExampleExact() {
	prepare := func(task gale.Task) (ids, error) { return ids{task}, nil }
	t := gale.New("export")
	rows := txn.AddSpout(t, "ids", txn.NewMemoryStore(), txn.Exact(prepare, prepare), txn.BatchSize(3), gale.Parallelism(2))
	txn.AddCommitter(t, "print", rows.Global(), txn.PerAttempt(newPrintBatch[int]))
	run(t)
	// Output:
	// txid 1 [0 1 2]
	// txid 2 [3 4]
}

// stations has a log of winds for each station. A position is an index.
type stations map[string][]string

func openStations(gale.Task) (stations, error) {
	return stations{"east": {"bora", "bora", "levant"}, "west": {"zephyr"}}, nil
}

func (s stations) Partitions(context.Context) ([]string, error) {
	return slices.Collect(maps.Keys(s)), nil
}

func (s stations) Read(ctx context.Context, station string, from, limit int) (txn.Part[string, int], error) {
	if from == len(s[station]) {
		return txn.Part[string, int]{}, io.EOF
	}
	return s.Reread(ctx, station, from, min(from+limit, len(s[station])))
}

func (s stations) Reread(_ context.Context, station string, from, to int) (txn.Part[string, int], error) {
	return txn.Part[string, int]{Records: s[station][from:to], End: to}, nil
}

func ExamplePartitioned() {
	t := gale.New("winds")
	winds := txn.AddSpout(t, "stations", txn.NewMemoryStore(), txn.Partitioned(openStations), txn.BatchSize(2))
	txn.AddCommitter(t, "print", winds.Global(), txn.PerAttempt(newPrintBatch[string]))
	run(t)
	// Output:
	// txid 1 [bora zephyr]
	// txid 2 [bora levant]
}

// mapTable stands for a key-value store.
type mapTable map[string]txn.Value[int]

func (m mapTable) Get(_ context.Context, key string) (txn.Value[int], error) { return m[key], nil }

func (m mapTable) Put(_ context.Context, key string, value txn.Value[int]) error {
	m[key] = value
	return nil
}

type countWinds struct {
	attempt txn.Attempt
	table   mapTable
	counts  map[string]int
}

func (c *countWinds) Execute(_ context.Context, wind string, _ *gale.Emitter[gale.None]) error {
	c.counts[wind]++
	return nil
}

func (c *countWinds) FinishBatch(ctx context.Context, _ *gale.Emitter[gale.None]) error {
	return txn.UpdateOpaque(ctx, c.attempt, c.table, c.counts, func(total, n int) int { return total + n })
}

func ExampleUpdateOpaque() {
	counts := mapTable{}
	t := gale.New("winds")
	winds := txn.AddSpout(t, "stations", txn.NewMemoryStore(), txn.Opaque(openStations), txn.BatchSize(2))
	txn.AddCommitter(t, "count", winds.Global(),
		txn.PerAttempt(func(a txn.Attempt) *countWinds { return &countWinds{a, counts, map[string]int{}} }))
	run(t)
	fmt.Println(counts["bora"].Value, counts["zephyr"].Value)
	// Output: 2 1
}

func ExampleReject() {
	t := gale.New("speeds")
	lines := txn.AddSpout(t, "lines", txn.NewMemoryStore(), txn.FromSlice([]string{"12", "brisk", "40"}))
	speeds := gale.AddBasicBolt(t, "parse", lines.Shuffle(), gale.Func(func(ctx context.Context, line string, out *gale.Emitter[int]) error {
		speed, err := strconv.Atoi(line)
		if err != nil {
			return txn.Reject(ctx, out, gale.DeadLetter{Value: line, Cause: err})
		}
		out.Emit(speed)
		return nil
	}))
	txn.AddCommitter(t, "keep", speeds.Global(), txn.PerAttempt(newPrintBatch[int]))
	rejected := gale.Convert(txn.DeadLetters.Of(speeds).Global(), func(letter gale.DeadLetter) any { return letter.Value })
	txn.AddCommitter(t, "put aside", rejected, txn.PerAttempt(newPrintBatch[any]))
	run(t)
	// Unordered output:
	// txid 1 [12 40]
	// txid 1 [brisk]
}

// prunedStations could delete what is committed.
type prunedStations struct{ stations }

func (prunedStations) Committed(_ context.Context, station string, position int) error {
	fmt.Println(station, "is done up to", position)
	return nil
}

func ExampleCommitListener() {
	t := gale.New("winds")
	txn.AddSpout(t, "stations", txn.NewMemoryStore(), txn.Partitioned(func(gale.Task) (prunedStations, error) {
		return prunedStations{stations{"east": {"bora", "levant"}}}, nil
	}))
	run(t)
	// Output: east is done up to 2
}

// upload would hold something outside, such as a temporary file, until its batch is finished.
type upload struct{}

func (upload) Execute(context.Context, string, *gale.Emitter[gale.None]) error { return nil }

func (upload) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	return gale.Permanent(errors.New("no such bucket"))
}

func (upload) Abandon(error) { fmt.Println("cleaned up") }

func ExampleAbandoner() {
	t := gale.New("winds", gale.Logger(slog.New(slog.DiscardHandler)))
	names := txn.AddSpout(t, "names", txn.NewMemoryStore(), txn.FromSlice([]string{"bora"}))
	txn.AddCommitter(t, "upload", names.Global(), txn.PerAttempt(func(txn.Attempt) upload { return upload{} }))
	if failure, ok := errors.AsType[*txn.BatchError](t.Run(context.Background())); ok {
		fmt.Println("txid", failure.Attempt.TxID, "is not committed")
	}
	// Output:
	// cleaned up
	// txid 1 is not committed
}

// Two tasks that share shuffled input are refused, and one task is not.
func ExampleNeedOneOwner() {
	for _, tasks := range []int{2, 1} {
		t := gale.New("winds")
		names := txn.AddSpout(t, "names", txn.NewMemoryStore(), txn.FromSlice([]string{"bora"}))
		txn.AddCommitter(t, "latest", names.Shuffle(), func(task gale.Task) (func(txn.Attempt) *printBatch[string], error) {
			return newPrintBatch[string], txn.NeedOneOwner(task)
		}, gale.Parallelism(tasks))
		if t.Run(context.Background()) != nil {
			fmt.Println("refused")
		}
	}
	// Output:
	// refused
	// txid 1 [bora]
}

// A store says how far a topology has come, and can make it start over.
func ExampleStore() {
	ctx, store := context.Background(), txn.NewMemoryStore()
	t := gale.New("winds")
	names := txn.AddSpout(t, "names", store, txn.FromSlice([]string{"bora"}))
	txn.AddCommitter(t, "print", names.Global(), txn.PerAttempt(newPrintBatch[string]))
	run(t)

	lanes, _ := store.Lanes(ctx, "winds")
	fmt.Println(lanes[0].Lane, "is at txid", lanes[0].TxID)
	if err := store.Reset(ctx, "winds"); err == nil {
		run(t)
	}
	// Output:
	// txid 1 [bora]
	// winds/names is at txid 1
	// txid 1 [bora]
}
