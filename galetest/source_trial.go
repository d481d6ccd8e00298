package galetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

const batchRecords = 200

// sourceTrial is one check's input and store, over all its runs.
type sourceTrial struct {
	addSpout func(*gale.Topology, ...gale.SpoutOption) gale.Input[int]
	append   func(record int) // nil if the input cannot grow
	finite   bool
	patience time.Duration
	records  int
	store    *recordStore

	running context.Context // ends with the current run

	mu       sync.Mutex
	batches  map[batchID][]int // as first processed
	differed error
}

type batchID struct {
	lane txn.Lane
	txid int64
}

func batchIDOf(a txn.Attempt) batchID { return batchID{a.Lane, a.TxID} }

func trySource[T any](t *testing.T, fixture SourceFixture[T], check func(*sourceTrial)) (err error) {
	input := fixture.Load(t, batchRecords)
	s := &sourceTrial{
		finite: fixture.Finite, patience: cmp.Or(fixture.Patience, time.Minute), records: batchRecords,
		store: &recordStore{Store: txn.NewMemoryStore(), times: map[int]int{}}, batches: map[batchID][]int{},
	}
	s.addSpout = func(topology *gale.Topology, options ...gale.SpoutOption) gale.Input[int] {
		return gale.Convert(txn.AddSpout(topology, "source", s.store, fixture.Source(t, input), options...).Global(), fixture.Record)
	}
	if fixture.Append != nil {
		s.append = func(record int) { fixture.Append(t, input, record) }
	}
	defer catchBrokenPromise(&err)
	check(s)
	return nil
}

func (s *sourceTrial) grow() bool {
	if s.append != nil {
		s.append(s.records)
		s.records++
	}
	return s.append != nil
}

// batchRun is the settings of one run.
type batchRun struct {
	size, tasks int
	// fail, if set, may fail an attempt in either phase. It is called one at a time.
	fail func(a txn.Attempt, committing bool) error
	// then, if set, is called while an endless source runs, once all its records are committed.
	then func()
}

// run goes on until all records are committed, or until errCutShort ends it.
func (s *sourceTrial) run(r batchRun) {
	topology := gale.New("conformance", gale.Logger(slog.New(slog.DiscardHandler)), gale.DrainTimeout(s.patience))
	records := s.addSpout(topology, txn.BatchSize(r.size), gale.Parallelism(r.tasks), txn.BatchInterval(20*time.Millisecond),
		gale.Retry(gale.RetryPolicy{Backoff: time.Millisecond}))
	phase := func(committing bool) func(gale.Task) (func(txn.Attempt) *batchProbe, error) {
		return txn.PerAttempt(func(a txn.Attempt) *batchProbe {
			return &batchProbe{trial: s, attempt: a, committing: committing, fail: r.fail}
		})
	}
	txn.AddCommitter(topology, "commit", txn.AddBatchBolt(topology, "process", records, phase(false)).Global(), phase(true))

	ctx, stop := context.WithTimeout(context.Background(), s.patience)
	running, ended := context.WithCancel(context.Background())
	s.running = running
	var err error
	go func() {
		defer ended()
		err = topology.Run(ctx)
	}()
	func() {
		defer func() {
			stop()
			<-running.Done()
		}()
		if s.finite {
			<-running.Done()
		} else if s.awaitAll() && r.then != nil {
			r.then()
		}
	}()

	insist(s.differed == nil, "%w", s.differed)
	missing, repeated, invented := s.store.tally(s.records)
	insist(repeated == nil, "records %s were committed more than once", show(repeated))
	insist(invented == nil, "records %s were committed, and are not in the input", show(invented))
	if errors.Is(err, errCutShort) {
		return
	}
	insist(err == nil || err == ctx.Err(), "the run ended with an error: %w", err) //nolint:errorlint // only the bare error means a clean stop
	insist(missing == nil, "records %s were never committed", show(missing))
	insist(s.finite || err != nil, "the run ended by itself; return io.EOF only when there never will be more, or set Finite")
	insist(!s.finite || err == nil, "the run did not end; return io.EOF after the last record")
}

// awaitAll reports whether all records were committed before the run ended.
func (s *sourceTrial) awaitAll() bool {
	for s.running.Err() == nil {
		if missing, _, _ := s.store.tally(s.records); missing == nil {
			return true
		}
		time.Sleep(5 * time.Millisecond)
	}
	return false
}

// batchProbe compares replays while processing, and writes the records while committing.
type batchProbe struct {
	trial      *sourceTrial
	attempt    txn.Attempt
	committing bool
	fail       func(txn.Attempt, bool) error
	records    []int
}

func (p *batchProbe) Execute(_ context.Context, record int, out *gale.Emitter[int]) error {
	p.records = append(p.records, record)
	out.Emit(record)
	return nil
}

func (p *batchProbe) FinishBatch(ctx context.Context, _ *gale.Emitter[int]) error {
	if err := p.judge(); err != nil || !p.committing {
		return err
	}
	return txn.InTransaction(ctx, func(tx txn.Tx) error {
		tx.(*recordTx).records = p.records
		return nil
	})
}

func (p *batchProbe) judge() error {
	s, id := p.trial, batchIDOf(p.attempt)
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.Sort(p.records)
	if first, seen := s.batches[id]; !seen {
		s.batches[id] = p.records
	} else if !p.attempt.Opaque && !slices.Equal(first, p.records) {
		s.differed = fmt.Errorf("txid %d had records %s, and its replay %s; make replays identical, or use txn.Opaque", id.txid, show(first), show(p.records))
		return gale.Permanent(s.differed)
	}
	if p.fail == nil {
		return nil
	}
	return p.fail(p.attempt, p.committing)
}

// recordStore counts how often each record is committed.
type recordStore struct {
	txn.Store
	writes atomic.Int64

	mu    sync.Mutex
	times map[int]int
}

func (s *recordStore) Save(ctx context.Context, claim txn.Claim, batch txn.OpenBatch) error {
	s.writes.Add(1)
	return s.Store.Save(ctx, claim, batch)
}

func (s *recordStore) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	s.writes.Add(1)
	tx, err := s.Store.Begin(ctx, commit)
	if err != nil {
		return nil, err
	}
	return &recordTx{Tx: tx, store: s}, nil
}

func (s *recordStore) tally(records int) (missing, repeated, invented []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for record := range records {
		if times := s.times[record]; times == 0 {
			missing = append(missing, record)
		} else if times > 1 {
			repeated = append(repeated, record)
		}
	}
	for record := range s.times {
		if record < 0 || record >= records {
			invented = append(invented, record)
		}
	}
	slices.Sort(invented)
	return missing, repeated, invented
}

type recordTx struct {
	txn.Tx
	store   *recordStore
	records []int
}

func (tx *recordTx) Commit(ctx context.Context) error {
	if err := tx.Tx.Commit(ctx); err != nil {
		return err
	}
	tx.store.mu.Lock()
	defer tx.store.mu.Unlock()
	for _, record := range tx.records {
		tx.store.times[record]++
	}
	return nil
}
