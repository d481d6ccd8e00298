package txn_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

var (
	errBoom = errors.New("boom")
	errDown = gale.Outage(errors.New("connection refused"))
	theLane = txn.Lane{Topology: "job", Spout: "in"}
)

// bubble runs a subtest in fake time.
func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

func newJob(options ...gale.TopologyOption) *gale.Topology {
	return gale.New("job", append([]gale.TopologyOption{gale.Logger(slog.New(slog.DiscardHandler))}, options...)...)
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i + 1
	}
	return numbers
}

func byValue(n int) gale.Key { return gale.IntKey(int64(n)) }

// runJob gives up after a day, so that a job that hangs fails its test.
func runJob(t *testing.T, job *gale.Topology) error {
	ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
	defer cancel()
	return job.Run(ctx)
}

func mustRun(t *testing.T, job *gale.Topology) {
	t.Helper()
	if err := runJob(t, job); err != nil {
		t.Fatal(err)
	}
}

// start runs a job beside the test. Stop returns its error, or nil after a clean stop.
func start(t *testing.T, job *gale.Topology) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() { result <- job.Run(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		if err := <-result; err != context.Canceled { //nolint:errorlint // only the bare error means a clean stop
			return err
		}
		return nil
	})
	t.Cleanup(func() { _ = stop() })
	return stop
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %.1000s\nwant %.1000s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func laneStats(job *gale.Topology) []gale.LaneStats {
	return job.Stats().Component("in/coordinator").Lanes
}

func stateOf(t *testing.T, store txn.Store) txn.LaneState {
	t.Helper()
	state, err := store.Load(context.Background(), theLane)
	if err != nil {
		t.Fatal(err)
	}
	return state
}

// nameOf is the txid and the try within its run, as in "3.1".
func nameOf(a txn.Attempt) string { return fmt.Sprintf("%d.%d", a.TxID, a.ID%1_000_000) }

// list is a slice for several goroutines.
type list[T any] struct {
	mu    sync.Mutex
	items []T
}

func (l *list[T]) add(items ...T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, items...)
}

func (l *list[T]) all() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

func sorted[T int | string](items []T) []T { return slices.Sorted(slices.Values(items)) }

// script is a batch bolt made of optional functions. It emits its tuples from FinishBatch.
type script struct {
	execute func(ctx context.Context, b *scripted, n int) error
	finish  func(ctx context.Context, b *scripted) error
	abandon func(b *scripted, cause error)
}

type scripted struct {
	script
	txn.Attempt
	task   gale.Task
	tuples []int
	out    *gale.Emitter[int]
}

func (s script) prepare(task gale.Task) (func(txn.Attempt) *scripted, error) {
	return func(a txn.Attempt) *scripted { return &scripted{script: s, Attempt: a, task: task} }, nil
}

func (b *scripted) name() string { return nameOf(b.Attempt) }

func (b *scripted) Execute(ctx context.Context, n int, out *gale.Emitter[int]) error {
	b.tuples, b.out = append(b.tuples, n), out
	if b.execute != nil {
		return b.execute(ctx, b, n)
	}
	return nil
}

func (b *scripted) FinishBatch(ctx context.Context, out *gale.Emitter[int]) error {
	b.out = out
	slices.Sort(b.tuples)
	if b.finish != nil {
		if err := b.finish(ctx, b); err != nil {
			return err
		}
	}
	for _, n := range b.tuples {
		out.Emit(n)
	}
	return nil
}

func (b *scripted) Abandon(cause error) {
	if b.abandon != nil {
		b.abandon(b, cause)
	}
}

// noting is a script that notes each FinishBatch, as in "3.1 [5 6]".
func noting(notes *list[string]) script {
	return script{finish: func(_ context.Context, b *scripted) error {
		notes.add(fmt.Sprint(b.name(), " ", b.tuples))
		return nil
	}}
}

// insert is the finish of a committer that writes its tuples in a database's transaction.
func insert(ctx context.Context, b *scripted) error {
	return txn.InTransaction(ctx, func(tx txn.Tx) error {
		tx.(*databaseTx).rows = append(tx.(*databaseTx).rows, b.tuples...)
		return nil
	})
}

// copyJob inserts a source's records into a database.
func copyJob(db *database, source txn.Source[int], options ...gale.SpoutOption) *gale.Topology {
	job := newJob()
	in := txn.AddSpout(job, "in", db, source, options...)
	txn.AddCommitter(job, "out", in.Shuffle(), script{finish: insert}.prepare)
	return job
}

// trap is called at a named step. It may fail, panic or block.
type trap func(ctx context.Context, step string) error

func (f trap) at(ctx context.Context, step string) error {
	if f == nil {
		return nil
	}
	return f(ctx, step)
}

// database is a store with rows that commit in its transactions. Its trap is
// called before and after the effect of each call, as "Save" and "after Save".
type database struct {
	txn.Store
	rows *list[int]
	trap trap
}

func newDatabase() *database { return &database{Store: txn.NewMemoryStore(), rows: new(list[int])} }

// newUnhurriedDatabase lets every batch that can open do so before a commit
// begins, since Save would wait for the transaction.
func newUnhurriedDatabase() *database {
	return newDatabase().with(func(_ context.Context, step string) error {
		if step == "Begin" {
			time.Sleep(time.Microsecond)
		}
		return nil
	})
}

// with returns another connection to the database.
func (db *database) with(f trap) *database { return &database{db.Store, db.rows, f} }

func (db *database) wantRows(t *testing.T, rows []int) {
	t.Helper()
	want(t, "rows", sorted(db.rows.all()), sorted(rows))
}

func (db *database) around(ctx context.Context, step string, effect func() error) error {
	if err := db.trap.at(ctx, step); err != nil {
		return err
	}
	if err := effect(); err != nil {
		return err
	}
	return db.trap.at(ctx, "after "+step)
}

func (db *database) Claim(ctx context.Context, lane txn.Lane) (state txn.LaneState, err error) {
	err = db.around(ctx, "Claim", func() error { state, err = db.Store.Claim(ctx, lane); return err })
	return state, err
}

func (db *database) Load(ctx context.Context, lane txn.Lane) (state txn.LaneState, err error) {
	err = db.around(ctx, "Load", func() error { state, err = db.Store.Load(ctx, lane); return err })
	return state, err
}

func (db *database) Save(ctx context.Context, claim txn.Claim, batch txn.OpenBatch) error {
	return db.around(ctx, "Save", func() error { return db.Store.Save(ctx, claim, batch) })
}

func (db *database) Begin(ctx context.Context, commit txn.Commit) (_ txn.Tx, err error) {
	tx := &databaseTx{db: db}
	if err := db.around(ctx, "Begin", func() error { tx.tx, err = db.Store.Begin(ctx, commit); return err }); err != nil {
		return nil, err
	}
	return tx, nil
}

type databaseTx struct {
	db   *database
	tx   txn.Tx
	rows []int
}

func (tx *databaseTx) Commit(ctx context.Context) error {
	return tx.db.around(ctx, "Commit", func() error {
		err := tx.tx.Commit(ctx)
		if err == nil {
			tx.db.rows.add(tx.rows...)
		}
		return err
	})
}

func (tx *databaseTx) Rollback(ctx context.Context) error {
	return tx.db.around(ctx, "Rollback", func() error { return tx.tx.Rollback(ctx) })
}

// topic is a set of growing partitions. A negative record is one that cannot be read.
type topic struct {
	mu      sync.Mutex
	records map[string][]int
	endless bool
}

// newTopic deals records 1 to n out to the partitions.
func newTopic(n int, partitions ...string) *topic {
	p := &topic{records: map[string][]int{}}
	for i, record := range upTo(n) {
		p.add(partitions[i%len(partitions)], record)
	}
	return p
}

func newEndlessTopic(n int, partitions ...string) *topic {
	p := newTopic(n, partitions...)
	p.endless = true
	return p
}

func (p *topic) add(partition string, records ...int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.records[partition] = append(p.records[partition], records...)
}

func (p *topic) partitioned() txn.Source[int] { return txn.Partitioned(just(&consumer{topic: p})) }
func (p *topic) opaque() txn.Source[int]      { return txn.Opaque(just(&consumer{topic: p})) }

func just[T any](instance T) func(gale.Task) (T, error) {
	return func(gale.Task) (T, error) { return instance, nil }
}

type consumer struct {
	*topic
	trap trap
	// erratic makes each Read return another number of records.
	erratic bool
	reads   int
}

func (c *consumer) Partitions(ctx context.Context) ([]string, error) {
	if err := c.trap.at(ctx, "Partitions"); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.records)), nil
}

func (c *consumer) Read(ctx context.Context, partition string, from, limit int) (txn.Part[int, int], error) {
	if err := c.trap.at(ctx, "Read"); err != nil {
		return txn.Part[int, int]{}, err
	}
	if c.reads++; c.erratic {
		limit = 1 + c.reads%limit
	}
	return c.stretch(partition, from, from+limit)
}

func (c *consumer) Reread(ctx context.Context, partition string, from, to int) (txn.Part[int, int], error) {
	if err := c.trap.at(ctx, "Reread"); err != nil {
		return txn.Part[int, int]{}, err
	}
	return c.stretch(partition, from, to)
}

func (c *consumer) Committed(ctx context.Context, _ string, _ int) error {
	return c.trap.at(ctx, "Committed")
}

func (p *topic) stretch(partition string, from, to int) (part txn.Part[int, int], err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	records := p.records[partition]
	part.End = min(to, len(records))
	for _, n := range records[from:part.End] {
		if n < 0 {
			part.Rejected = append(part.Rejected, gale.DeadLetter{Origin: fmt.Sprint("record ", n), Value: n, Cause: errors.New("unreadable")})
		} else {
			part.Records = append(part.Records, n)
		}
	}
	if part.End == len(records) && !p.endless {
		err = io.EOF
	}
	return part, err
}

// counter is an exact source of the records 1 to last.
type counter struct {
	last func() int
	trap trap
	task gale.Task
}

func (c counter) source() txn.Source[int] {
	prepare := func(task gale.Task) (counter, error) { return counter{c.last, c.trap, task}, nil }
	return txn.Exact(prepare, prepare)
}

func countTo(n int, f trap) txn.Source[int] {
	return counter{last: func() int { return n }, trap: f}.source()
}

func (c counter) Plan(ctx context.Context, previous [2]int, limit int) ([2]int, int, error) {
	if err := c.trap.at(ctx, "Plan"); err != nil {
		return [2]int{}, 0, err
	}
	n := min(c.last()-previous[1], limit)
	if n == 0 {
		return previous, 0, io.EOF
	}
	return [2]int{previous[1], previous[1] + n}, n, nil
}

func (c counter) EmitBatch(ctx context.Context, batch [2]int, out *gale.Emitter[int]) error {
	for n := batch[0] + 1 + c.task.Index; n <= batch[1]; n += c.task.Count {
		out.Emit(n)
	}
	return c.trap.at(ctx, "EmitBatch")
}

// eachSource runs a subtest for each kind of source over the records 1 to n.
func eachSource(t *testing.T, n int, f func(t *testing.T, source func(trap) txn.Source[int])) {
	bubble(t, "exact", func(t *testing.T) { f(t, func(f trap) txn.Source[int] { return countTo(n, f) }) })
	bubble(t, "partitioned", func(t *testing.T) {
		f(t, func(f trap) txn.Source[int] {
			return txn.Partitioned(just(&consumer{topic: newTopic(n, "a", "b", "c"), trap: f}))
		})
	})
	bubble(t, "opaque", func(t *testing.T) {
		f(t, func(f trap) txn.Source[int] {
			return txn.Opaque(just(&consumer{topic: newTopic(n, "a", "b", "c"), trap: f, erratic: true}))
		})
	})
}

// table is a txn.Table in memory.
type table struct {
	values sync.Map
	trap   trap
}

func (tb *table) get(key string) txn.Value[int] {
	value, _ := tb.values.Load(key)
	v, _ := value.(txn.Value[int])
	return v
}

func (tb *table) Get(ctx context.Context, key string) (txn.Value[int], error) {
	return tb.get(key), tb.trap.at(ctx, "Get")
}

func (tb *table) Put(ctx context.Context, key string, value txn.Value[int]) error {
	if err := tb.trap.at(ctx, "Put"); err != nil {
		return err
	}
	tb.values.Store(key, value)
	return tb.trap.at(ctx, "after Put")
}

func plus(a, b int) int { return a + b }

// lastDigit is the key under which a table sums a record.
func lastDigit(n int) string { return fmt.Sprint(n % 10) }

func sumsOf(records []int) map[string]int {
	sums := map[string]int{}
	for _, n := range records {
		sums[lastDigit(n)] += n
	}
	return sums
}

// update and updateOpaque are the finish of a committer that sums in the table.
func (tb *table) update(ctx context.Context, b *scripted) error {
	sums := sumsOf(b.tuples)
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		v := tb.get(key)
		if err := v.Update(b.Attempt, func(n int) int { return n + sums[key] }); err != nil {
			return err
		}
		if err := tb.Put(ctx, key, v); err != nil {
			return err
		}
	}
	return nil
}

func (tb *table) updateOpaque(ctx context.Context, b *scripted) error {
	return txn.UpdateOpaque(ctx, b.Attempt, tb, sumsOf(b.tuples), plus)
}

func (tb *table) wantSums(t *testing.T, records []int) {
	t.Helper()
	got := map[string]int{}
	for key, value := range tb.values.Range {
		if sum := value.(txn.Value[int]).Value; sum != 0 {
			got[key.(string)] = sum
		}
	}
	want(t, "sums", got, sumsOf(records))
}
