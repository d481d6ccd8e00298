package galetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// storeTrial is one check's database. Its methods end the check at the first broken promise.
type storeTrial struct {
	t        *testing.T
	fixture  StoreFixture
	database string
	ctx      context.Context
	store    txn.Store
	opened   []txn.Store
	helpers  sync.WaitGroup
}

type brokenPromise struct{ error }

func tryStore(t *testing.T, fixture StoreFixture, check func(*storeTrial)) (err error) {
	ctx, cancel := context.WithTimeout(t.Context(), cmp.Or(fixture.Patience, time.Minute))
	s := &storeTrial{t: t, fixture: fixture, database: fixture.Create(t), ctx: ctx}
	defer func() {
		cancel()
		s.helpers.Wait()
		err = errors.Join(err, s.closeAll())
	}()
	defer catchBrokenPromise(&err)
	s.store = s.open()
	check(s)
	return nil
}

func catchBrokenPromise(err *error) {
	switch value := recover().(type) {
	case nil:
	case brokenPromise:
		*err = value.error
	default:
		panic(value)
	}
}

func insist(ok bool, format string, args ...any) {
	if !ok {
		panic(brokenPromise{fmt.Errorf(format, args...)})
	}
}

func insistNoError(err error, what string) { insist(err == nil, "%s: %w", what, err) }

func (s *storeTrial) open() txn.Store {
	store := s.fixture.Open(s.t, s.database)
	s.opened = append(s.opened, store)
	return store
}

func (s *storeTrial) closeAll() (err error) {
	for _, store := range s.opened {
		if closer, ok := store.(io.Closer); ok {
			err = errors.Join(err, closer.Close())
		}
	}
	s.opened = nil
	return err
}

// pastOutages repeats a call until it returns anything but an outage.
func pastOutages[A, R any](ctx context.Context, call func(context.Context, A) (R, error), argument A) (R, error) {
	for {
		result, err := call(ctx, argument)
		if !errors.Is(err, gale.ErrOutage) || ctx.Err() != nil {
			return result, err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (s *storeTrial) claim(lane txn.Lane) txn.LaneState {
	state, err := pastOutages(s.ctx, s.store.Claim, lane)
	insistNoError(err, "Claim")
	return state
}

func (s *storeTrial) load(lane txn.Lane) txn.LaneState {
	state, err := pastOutages(s.ctx, s.store.Load, lane)
	insistNoError(err, "Load")
	return state
}

func (s *storeTrial) lanes(topology string) []txn.LaneState {
	states, err := pastOutages(s.ctx, s.store.Lanes, topology)
	insistNoError(err, "Lanes")
	return states
}

func (s *storeTrial) reset(topology string) {
	_, err := pastOutages(s.ctx, func(ctx context.Context, topology string) (any, error) { return nil, s.store.Reset(ctx, topology) }, topology)
	insistNoError(err, "Reset")
}

func (s *storeTrial) trySave(claim txn.Claim, batch txn.OpenBatch) error {
	_, err := pastOutages(s.ctx, func(ctx context.Context, b txn.OpenBatch) (any, error) { return nil, s.store.Save(ctx, claim, b) }, batch)
	return err
}

func (s *storeTrial) save(claim txn.Claim, batches ...txn.OpenBatch) {
	for _, batch := range batches {
		insistNoError(s.trySave(claim, batch), "Save")
	}
}

// tryBegin opens a transaction, with one result in it if the fixture can write.
func (s *storeTrial) tryBegin(ctx context.Context, store txn.Store, commit txn.Commit) (txn.Tx, error) {
	tx, err := pastOutages(ctx, store.Begin, commit)
	if err == nil && s.fixture.Write != nil {
		if err = s.fixture.Write(ctx, tx); err != nil {
			return nil, errors.Join(err, tx.Rollback(ctx))
		}
	}
	return tx, err
}

func (s *storeTrial) tryCommit(store txn.Store, commit txn.Commit) error {
	tx, err := s.tryBegin(s.ctx, store, commit)
	if err != nil {
		return err
	}
	return tx.Commit(s.ctx)
}

func (s *storeTrial) begin(claim txn.Claim, txid int64, moves ...txn.Move) txn.Tx {
	tx, err := s.tryBegin(s.ctx, s.store, txn.Commit{Claim: claim, TxID: txid, Moves: moves})
	insistNoError(err, fmt.Sprintf("Begin of txid %d", txid))
	return tx
}

func (s *storeTrial) commit(claim txn.Claim, txid int64, moves ...txn.Move) {
	insistNoError(s.begin(claim, txid, moves...).Commit(s.ctx), "Commit")
}

// wantFenced checks that Begin itself refuses, since committers run before Commit.
func (s *storeTrial) wantFenced(what string, claim txn.Claim, txid int64, moves ...txn.Move) {
	before := s.load(claim.Lane)
	tx, err := pastOutages(s.ctx, s.store.Begin, txn.Commit{Claim: claim, TxID: txid, Moves: moves})
	if err == nil {
		_ = tx.Rollback(s.ctx)
	}
	insist(errors.Is(err, txn.ErrFenced), "Begin %s returned %v, want txn.ErrFenced", what, err)
	s.wantStored("after a refused Begin", before)
}

func (s *storeTrial) wantClaimFenced(what string, claim txn.Claim, txid int64) {
	before := s.load(claim.Lane)
	err := s.trySave(claim, openBatch(txid, "stale"))
	insist(errors.Is(err, txn.ErrFenced), "Save %s returned %v, want txn.ErrFenced", what, err)
	s.wantStored("after a refused Save", before)
	s.wantFenced(what, claim, txid)
}

func (s *storeTrial) wantStored(when string, want txn.LaneState) {
	wantLaneState("Load "+when, s.load(want.Lane), want)
}

func (s *storeTrial) wantResults(when string, want int) {
	if s.fixture.Results != nil {
		got := s.fixture.Results(s.t, s.database)
		insist(got == want, "%s there are %d results, want %d", when, got, want)
	}
}

func wantLaneState(what string, got, want txn.LaneState) {
	g, w := describeLane(got), describeLane(want)
	insist(g == w, "%s gave\n\t%.600s\nwant\n\t%.600s", what, g, w)
}

// describeLane makes no difference between nil and empty.
func describeLane(s txn.LaneState) string {
	var text strings.Builder
	fmt.Fprintf(&text, "lane %q %q %q, lineage %q, epoch %d, txid %d", s.Lane.Topology, s.Lane.Spout, s.Lane.Partition, s.Lineage, s.Epoch, s.TxID)
	for _, b := range s.Open {
		fmt.Fprintf(&text, ", open %d %q", b.TxID, b.Metadata)
	}
	for _, partition := range slices.Sorted(maps.Keys(s.Positions)) {
		fmt.Fprintf(&text, ", partition %q at %q", partition, s.Positions[partition])
	}
	return text.String()
}

func openBatch(txid int64, metadata string) txn.OpenBatch {
	return txn.OpenBatch{TxID: txid, Metadata: []byte(metadata)}
}

func moveOf(partition, from, to string) txn.Move {
	m := txn.Move{Partition: partition, To: []byte(to)}
	if from != "" {
		m.From = []byte(from)
	}
	return m
}

// laneAt is the state of a lane whose positions are where the moves ended.
func laneAt(claim txn.Claim, txid int64, open []txn.OpenBatch, moves ...txn.Move) txn.LaneState {
	state := txn.LaneState{Claim: claim, TxID: txid, Open: open, Positions: map[string][]byte{}}
	for _, m := range moves {
		state.Positions[m.Partition] = m.To
	}
	return state
}
