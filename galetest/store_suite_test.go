package galetest

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/gale/gale/txn"
)

// flawedStore is the memory store with results of its own, and correct unless it is given a flaw.
type flawedStore struct {
	txn.Store
	flaw          string
	results, size atomic.Int64
	inTx          atomic.Pointer[txn.LaneState] // as it was before the open transaction
}

func (s *flawedStore) lane(lane txn.Lane) txn.Lane {
	switch s.flaw {
	case "folds case":
		lane.Topology = strings.ToLower(lane.Topology)
	case "has positions per lane":
		lane.Spout += lane.Partition
	}
	return lane
}

func (s *flawedStore) Claim(ctx context.Context, lane txn.Lane) (txn.LaneState, error) {
	if state, _ := s.Store.Load(ctx, lane); s.flaw == "keeps the epoch" && state.Epoch > 0 {
		return state, nil
	}
	state, err := s.Store.Claim(ctx, s.lane(lane))
	if s.flaw == "claims without open batches" {
		state.Open = nil
	}
	return state, err
}

func (s *flawedStore) Load(ctx context.Context, lane txn.Lane) (txn.LaneState, error) {
	if before := s.inTx.Load(); before != nil && s.flaw == "loads without waiting" {
		return *before, nil
	}
	state, err := s.Store.Load(ctx, s.lane(lane))
	state.Lane = lane
	return state, err
}

func (s *flawedStore) Save(ctx context.Context, claim txn.Claim, batch txn.OpenBatch) error {
	state, _ := s.Store.Load(ctx, claim.Lane)
	switch s.flaw {
	case "saves under any claim":
		claim = state.Claim
	case "truncates":
		batch.Metadata = batch.Metadata[:min(len(batch.Metadata), 65535)]
	case "trims":
		batch.Metadata = bytes.TrimSpace(batch.Metadata)
	case "keeps later batches":
		defer func() {
			for _, later := range state.Open[min(int(batch.TxID), len(state.Open)):] {
				_ = s.Store.Save(ctx, claim, later)
			}
		}()
	}
	return s.Store.Save(ctx, claim, batch)
}

func (s *flawedStore) Begin(ctx context.Context, c txn.Commit) (txn.Tx, error) {
	state, _ := s.Store.Load(ctx, c.Lane)
	switch s.flaw {
	case "ignores the epoch":
		c.Epoch = state.Epoch
	case "ignores the lineage":
		c.Lineage = state.Lineage
	case "ignores the txid":
		c.TxID = state.TxID + 1
	case "ignores positions":
		c.Moves = slices.Clone(c.Moves)
		for i, m := range c.Moves {
			c.Moves[i].From = state.Positions[m.Partition]
		}
	case "outlives its context":
		ctx = context.WithoutCancel(ctx)
	}
	tx, err := s.Store.Begin(ctx, c)
	if err != nil && s.flaw == "commits when fenced" {
		return &flawedTx{store: s}, nil
	}
	if err != nil {
		return nil, err
	}
	s.inTx.Store(&state)
	return &flawedTx{tx: tx, store: s}, nil
}

func (s *flawedStore) Lanes(ctx context.Context, topology string) ([]txn.LaneState, error) {
	states, err := s.Store.Lanes(ctx, topology)
	if s.flaw == "lists out of order" {
		slices.Reverse(states)
	}
	return states, err
}

func (s *flawedStore) Reset(ctx context.Context, topology string) error {
	switch s.flaw {
	case "resets by prefix":
		_ = s.Store.Reset(ctx, topology+"2")
	case "resets results":
		s.results.Store(0)
	}
	return s.Store.Reset(ctx, topology)
}

type flawedTx struct {
	tx      txn.Tx
	store   *flawedStore
	written int64
}

func (tx *flawedTx) Commit(ctx context.Context) error {
	if tx.store.inTx.Store(nil); tx.tx != nil {
		if err := tx.tx.Commit(ctx); err != nil {
			return err
		}
	}
	if tx.store.flaw == "logs each commit" {
		tx.store.size.Add(1)
	}
	tx.store.results.Add(tx.written)
	return nil
}

func (tx *flawedTx) Continue(ctx context.Context, c txn.Commit) error {
	if tx.store.flaw == "forgets a continued batch" {
		c.Moves = nil
	}
	return tx.tx.(txn.SharedTx).Continue(ctx, c)
}

func (tx *flawedTx) Rollback(ctx context.Context) error {
	if tx.store.flaw == "keeps results on rollback" {
		tx.store.results.Add(tx.written)
	}
	return tx.tx.Rollback(ctx)
}

func flawedStoreFixture(flaw string) StoreFixture {
	var store *flawedStore
	return StoreFixture{
		Create: func(*testing.T) string {
			store = &flawedStore{Store: txn.NewMemoryStore(), flaw: flaw}
			return ""
		},
		Open: func(*testing.T, string) txn.Store {
			if flaw == "is not durable" {
				return &flawedStore{Store: txn.NewMemoryStore()}
			}
			return store
		},
		Size:    func(*testing.T, string) int { return int(store.size.Load()) },
		Results: func(*testing.T, string) int { return int(store.results.Load()) },
		Write: func(_ context.Context, tx txn.Tx) error {
			tx.(*flawedTx).written++
			return nil
		},
	}
}

func TestStoreSuiteFindsFlaws(t *testing.T) {
	flaws := map[string][]string{
		"ClaimRaisesEpoch":           {"keeps the epoch", "claims without open batches"},
		"FencesByEpoch":              {"ignores the epoch", "saves under any claim"},
		"FencesByLineage":            {"ignores the lineage"},
		"FencesByTxID":               {"ignores the txid"},
		"FencesByPosition":           {"ignores positions"},
		"SaveReplacesLater":          {"keeps later batches"},
		"CommitAndRollback":          {"keeps results on rollback"},
		"SharedTx":                   {"forgets a continued batch"},
		"LanesSharePositions":        {"has positions per lane"},
		"LoadAndClaimWaitForTx":      {"loads without waiting"},
		"TxEndsWithContext":          {"outlives its context"},
		"Reopen":                     {"is not durable"},
		"Lanes":                      {"lists out of order"},
		"Reset":                      {"resets by prefix", "resets results"},
		"OddNames":                   {"folds case", "trims"},
		"LargeBatch":                 {"truncates"},
		"RivalClaimsNeverBothCommit": {"keeps the epoch"},
		"RivalLanesNeverBothMove":    {"ignores positions", "commits when fenced"},
		"BookkeepingIsFlat":          {"logs each commit"},
	}
	for _, check := range storeChecks {
		if flaws[check.name] == nil {
			t.Errorf("no flaw shows that %s can fail", check.name)
		}
		for _, flaw := range append(flaws[check.name], "") {
			synctest.Test(t, func(t *testing.T) {
				if err := tryStore(t, flawedStoreFixture(flaw), check.run); (err == nil) != (flaw == "") {
					t.Errorf("%s on a store with the flaw %q: %v", check.name, flaw, err)
				}
			})
		}
	}
}
