package galetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gale/gale/txn"
)

var storeChecks = []struct {
	name string
	run  func(*storeTrial)
}{
	{"ClaimRaisesEpoch", storeRaisesEpoch},
	{"FencesByEpoch", storeFencesByEpoch},
	{"FencesByLineage", storeFencesByLineage},
	{"FencesByTxID", storeFencesByTxID},
	{"FencesByPosition", storeFencesByPosition},
	{"SaveReplacesLater", storeSaveReplacesLater},
	{"CommitAndRollback", storeCommitsAndRollsBack},
	{"SharedTx", storeSharesTx},
	{"LanesSharePositions", storeSharesPositions},
	{"LoadAndClaimWaitForTx", storeWaitsForTx},
	{"TxEndsWithContext", storeEndsTxWithContext},
	{"Reopen", storeReopens},
	{"Lanes", storeListsLanes},
	{"Reset", storeResets},
	{"OddNames", storeKeepsOddNames},
	{"LargeBatch", storeKeepsLargeBatch},
	{"RivalClaimsNeverBothCommit", storeSettlesRivalClaims},
	{"RivalLanesNeverBothMove", storeSettlesRivalLanes},
	{"BookkeepingIsFlat", storeStaysFlat},
}

func trialLane(partition string) txn.Lane {
	return txn.Lane{Topology: "job", Spout: "in", Partition: partition}
}

func absentLane(lane txn.Lane, moves ...txn.Move) txn.LaneState {
	return laneAt(txn.Claim{Lane: lane}, 0, nil, moves...)
}

func storeRaisesEpoch(s *storeTrial) {
	lane := trialLane("")
	s.wantStored("of a lane that does not exist", absentLane(lane))
	first := s.claim(lane)
	insist(first.Lineage != "", "a new lane has no lineage")
	insist(first.Lineage != s.claim(trialLane("other")).Lineage, "two new lanes have the same lineage")
	claim := txn.Claim{Lane: lane, Lineage: first.Lineage, Epoch: 1}
	wantLaneState("the first Claim", first, laneAt(claim, 0, nil))

	move, open := moveOf("p", "", "1"), []txn.OpenBatch{openBatch(2, "b"), openBatch(3, "c")}
	s.commit(claim, 1, move)
	s.save(claim, open...)
	claim.Epoch++
	wantLaneState("the second Claim", s.claim(lane), laneAt(claim, 1, open, move))
	s.wantStored("after the second Claim", laneAt(claim, 1, open, move))
}

func storeFencesByEpoch(s *storeTrial) {
	s.wantClaimFenced("on a lane that does not exist", txn.Claim{Lane: trialLane(""), Lineage: "none", Epoch: 1}, 1)
	old := s.claim(trialLane("")).Claim
	s.save(old, openBatch(1, "a"))
	latest, err := pastOutages(s.ctx, s.open().Claim, old.Lane)
	insistNoError(err, "Claim through a second store")
	s.wantClaimFenced("under an old epoch", old, 1)
	future := latest.Claim
	future.Epoch++
	s.wantClaimFenced("under an epoch that was never given", future, 1)
	s.commit(latest.Claim, 1)
}

func storeFencesByLineage(s *storeTrial) {
	old := s.claim(trialLane("")).Claim
	s.reset("job")
	s.wantClaimFenced("after Reset", old, 1)
	latest := s.claim(old.Lane).Claim
	insist(latest.Lineage != old.Lineage, "a lane kept its lineage through Reset")
	s.wantClaimFenced("under the same epoch of another lineage", old, 1)
	s.commit(latest, 1)
}

func storeFencesByTxID(s *storeTrial) {
	claim := s.claim(trialLane("")).Claim
	s.wantFenced("of txid 2 on a new lane", claim, 2)
	s.commit(claim, 1)
	s.commit(claim, 2)
	for _, txid := range []int64{1, 2, 4} {
		s.wantFenced(fmt.Sprintf("of txid %d after 2", txid), claim, txid)
	}
	s.commit(claim, 3)
}

func storeFencesByPosition(s *storeTrial) {
	claim := s.claim(trialLane("")).Claim
	s.wantFenced("from a position where none is stored", claim, 1, moveOf("a", "1", "2"))
	s.commit(claim, 1, moveOf("a", "", "1"), txn.Move{Partition: "b", From: []byte{}, To: []byte("1")})
	s.wantFenced("from no position where one is stored", claim, 2, moveOf("a", "", "2"))
	s.wantFenced("with a wrong first move", claim, 2, moveOf("a", "0", "2"), moveOf("b", "1", "2"))
	s.wantFenced("with a wrong last move", claim, 2, moveOf("a", "1", "2"), moveOf("b", "1.0", "2"))
	s.commit(claim, 2, moveOf("b", "1", "2"))
	s.wantStored("after one of two partitions moved", laneAt(claim, 2, nil, moveOf("a", "", "1"), moveOf("b", "", "2")))
}

func storeSaveReplacesLater(s *storeTrial) {
	claim, other := s.claim(trialLane("")).Claim, s.claim(trialLane("other")).Claim
	var open []txn.OpenBatch
	for txid := range int64(11) { // past 9, where text sorts unlike numbers
		open = append(open, openBatch(txid+1, fmt.Sprint("first ", txid+1)))
	}
	s.save(other, open[:3]...)
	s.save(claim, open...)
	s.wantStored("after Save", laneAt(claim, 0, open))
	s.save(claim, openBatch(2, "again"), openBatch(2, "again"))
	s.wantStored("after txid 2 was saved again", laneAt(claim, 0, []txn.OpenBatch{open[0], openBatch(2, "again")}))
	s.commit(claim, 1)
	s.wantStored("of a lane beside the one written", laneAt(other, 0, open[:3]))
}

func storeCommitsAndRollsBack(s *storeTrial) {
	claim := s.claim(trialLane("")).Claim
	move, open := moveOf("", "", "1"), []txn.OpenBatch{openBatch(1, "a"), openBatch(2, "b")}
	s.save(claim, open...)
	insistNoError(s.begin(claim, 1, move).Rollback(s.ctx), "Rollback")
	s.wantStored("after Rollback", laneAt(claim, 0, open))
	s.wantResults("after Rollback", 0)
	s.commit(claim, 1, move)
	s.wantStored("after Commit", laneAt(claim, 1, open[1:], move))
	s.wantResults("after Commit", 1)
}

// storeSharesTx passes a store whose transactions take one batch.
func storeSharesTx(s *storeTrial) {
	claim := s.claim(trialLane("")).Claim
	first, second := moveOf("a", "", "1"), []txn.Move{moveOf("a", "1", "2"), moveOf("b", "", "1")}
	for what, next := range map[string]txn.Commit{
		"with a txid that does not follow": {Claim: claim, TxID: 3, Moves: second},
		"from another position":            {Claim: claim, TxID: 2, Moves: []txn.Move{first}},
		"":                                 {Claim: claim, TxID: 2, Moves: second},
	} {
		tx := s.begin(claim, 1, first)
		shared, can := tx.(txn.SharedTx)
		if can {
			err := shared.Continue(s.ctx, next)
			insist(what == "" && err == nil || what != "" && errors.Is(err, txn.ErrFenced), "Continue %s returned %v", what, err)
		}
		if insistNoError(tx.Rollback(s.ctx), "Rollback"); !can {
			return
		}
		s.wantStored("after Continue and Rollback", laneAt(claim, 0, nil))
	}
	tx := s.begin(claim, 1, first).(txn.SharedTx)
	insistNoError(tx.Continue(s.ctx, txn.Commit{Claim: claim, TxID: 2, Moves: second}), "Continue")
	insistNoError(tx.Commit(s.ctx), "Commit")
	s.wantStored("after Continue and Commit", laneAt(claim, 2, nil, second...))
	s.wantResults("after Continue and Commit", 1)
}

func storeSharesPositions(s *storeTrial) {
	whole := s.claim(trialLane("")).Claim
	a, b := moveOf("a", "", "1"), moveOf("b", "", "1")
	s.commit(whole, 1, a, b)
	s.wantStored("of a new lane of the same spout", absentLane(trialLane("a"), a, b))
	split := s.claim(trialLane("a"))
	wantLaneState("Claim of a new lane of the same spout", split, laneAt(split.Claim, 0, nil, a, b))
	a = moveOf("a", "1", "2")
	s.commit(split.Claim, 1, a)
	s.wantStored("after another lane moved a partition", laneAt(whole, 1, nil, a, b))
	s.wantFenced("from where another lane has moved on", whole, 2, a)
	s.commit(whole, 2, moveOf("a", "2", "3"))
	s.wantStored("of another spout", absentLane(txn.Lane{Topology: "job", Spout: "other"}))
	s.wantStored("of another topology", absentLane(txn.Lane{Topology: "other", Spout: "in"}))
}

// storeHeadStart is the time that a call gets in which to return too early. On a
// busy machine a faulty store may pass, but a good one cannot fail.
const storeHeadStart = 100 * time.Millisecond

// meanwhile starts a call, gives it a head start, and returns a function that waits for it.
func (s *storeTrial) meanwhile(call func() error) (wait func() error) {
	result := make(chan error, 1)
	s.helpers.Go(func() { result <- call() })
	time.Sleep(storeHeadStart)
	return func() error { return <-result }
}

func storeWaitsForTx(s *storeTrial) {
	claim, second, position := s.claim(trialLane("")).Claim, s.open(), ""
	calls := []func(context.Context, txn.Lane) (txn.LaneState, error){s.store.Load, second.Load, s.store.Claim, second.Claim}
	for i, name := range []string{"Load", "Load through a second store", "Claim", "Claim through a second store"} {
		txid, move := int64(i+1), moveOf("", position, strconv.Itoa(i))
		s.save(claim, openBatch(txid, "a"))
		tx := s.begin(claim, txid, move)
		var state txn.LaneState
		wait := s.meanwhile(func() (err error) {
			state, err = pastOutages(s.ctx, calls[i], claim.Lane)
			return err
		})
		insistNoError(tx.Commit(s.ctx), "Commit during "+name)
		insistNoError(wait(), name)
		if strings.HasPrefix(name, "Claim") {
			claim.Epoch++
		}
		wantLaneState(name+", which must wait for the open Tx,", state, laneAt(claim, txid, nil, move))
		position = string(move.To)
	}
}

func storeEndsTxWithContext(s *storeTrial) {
	before := s.claim(trialLane(""))
	commit := txn.Commit{Claim: before.Claim, TxID: 1, Moves: []txn.Move{moveOf("", "", "1")}}
	for _, last := range []string{"Commit", "Rollback", "nothing"} {
		ctx, cancel := context.WithCancel(s.ctx)
		tx, err := s.tryBegin(ctx, s.store, commit)
		cancel()
		insistNoError(err, "Begin")
		s.wantStored("after the context of a Tx ended", before)
		switch last {
		case "Commit":
			insist(tx.Commit(s.ctx) != nil, "Commit succeeded after the context given to Begin had ended")
		case "Rollback":
			_ = tx.Rollback(s.ctx)
		}
		s.wantStored("after "+last+" on a Tx that had ended", before)
	}
	s.wantResults("after the context of a Tx ended", 0)

	// The end of a finished transaction's context is nothing to the next one.
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	tx, err := s.tryBegin(ctx, s.store, commit)
	insistNoError(err, "Begin")
	insistNoError(tx.Commit(s.ctx), "Commit")
	tx = s.begin(before.Claim, 2)
	cancel()
	time.Sleep(storeHeadStart)
	insistNoError(tx.Commit(s.ctx), "Commit after an earlier Tx's context ended")
	s.wantStored("after two commits", laneAt(before.Claim, 2, nil, commit.Moves...))
}

func storeReopens(s *storeTrial) {
	claim := s.claim(trialLane("")).Claim
	move, open := moveOf("p", "", "1"), []txn.OpenBatch{openBatch(2, "b")}
	s.commit(claim, 1, move)
	s.save(claim, open...)
	s.store = s.open()
	s.wantStored("through a second store", laneAt(claim, 1, open, move))
	insistNoError(s.closeAll(), "Close")
	s.store = s.open()
	claim.Epoch++
	wantLaneState("Claim after reopening", s.claim(claim.Lane), laneAt(claim, 1, open, move))
	s.wantResults("after reopening", 1)
}

func (s *storeTrial) wantLanes(topology string, want ...txn.LaneState) {
	got := s.lanes(topology)
	insist(len(got) == len(want), "Lanes of %q gave %d lanes, want %d", topology, len(got), len(want))
	for i := range got {
		wantLaneState(fmt.Sprintf("entry %d of Lanes", i), got[i], want[i])
	}
}

func storeListsLanes(s *storeTrial) {
	s.load(trialLane("only loaded"))
	s.wantLanes("job")
	sorted := []txn.Lane{{Topology: "job", Spout: "Z", Partition: "z"}, trialLane(""), trialLane("10"), trialLane("9"), trialLane("B"), trialLane("a")}
	s.claim(txn.Lane{Topology: "other", Spout: "in"})
	for i, lane := range slices.Backward(sorted) {
		claim := s.claim(lane).Claim
		s.commit(claim, 1, moveOf(lane.Partition, "", strconv.Itoa(i)))
		s.save(claim, openBatch(2, lane.String()))
	}
	var want []txn.LaneState
	for _, lane := range sorted {
		want = append(want, s.load(lane))
	}
	s.wantLanes("job", want...)
	s.wantLanes("job", want...) // the first wrote nothing
}

func storeResets(s *storeTrial) {
	s.reset("job")
	lanes := []txn.Lane{trialLane(""), trialLane("a"), {Topology: "job", Spout: "other"}, {Topology: "job2", Spout: "in"}}
	for _, lane := range lanes {
		claim := s.claim(lane).Claim
		s.commit(claim, 1, moveOf(lane.Partition, "", "1"))
		s.save(claim, openBatch(2, "b"))
	}
	kept := s.load(lanes[3])
	s.reset("job")
	s.wantLanes("job")
	for _, lane := range lanes[:3] {
		s.wantStored("after Reset", absentLane(lane))
		state := s.claim(lane)
		wantLaneState("Claim after Reset", state, laneAt(txn.Claim{Lane: lane, Lineage: state.Lineage, Epoch: 1}, 0, nil))
	}
	s.wantStored("after Reset of another topology", kept)
	s.wantResults("after Reset", len(lanes))
}

func storeKeepsOddNames(s *storeTrial) {
	names := []string{"a", "A", "a ", "a/a", "%", "_", "*", "1", "01", "é", "e\u0301", "風🌬", `'; DROP TABLE "x"; --\`, "$1 ? :a\n\t", strings.Repeat("long", 60)}
	lanes := []txn.Lane{{Topology: "x", Spout: "y/z"}, {Topology: "x", Spout: "y", Partition: "z"}, {Topology: "x/y", Spout: "z"}}
	for _, name := range names {
		lanes = append(lanes, txn.Lane{Topology: name, Spout: name, Partition: name})
	}
	var want []txn.LaneState
	for _, lane := range lanes {
		claim := s.claim(lane).Claim
		insist(claim.Lane == lane && claim.Epoch == 1, "the first Claim of %#v gave %#v", lane, claim)
		var moves []txn.Move
		for _, name := range slices.Sorted(slices.Values(names)) {
			moves = append(moves, moveOf(name, "", name))
		}
		// Text that a JSON or numeric column would tidy up.
		open := []txn.OpenBatch{openBatch(2, `{"b": 1.0,  "a":"\u0000"} `), openBatch(3, "007"), openBatch(4, lane.Spout)}
		s.commit(claim, 1, moves...)
		s.save(claim, open...)
		want = append(want, laneAt(claim, 1, open, moves...))
	}
	for _, state := range want[3:] {
		s.wantLanes(state.Lane.Topology, state)
		s.reset(state.Lane.Topology)
	}
	for _, state := range want[:3] {
		s.wantStored("of a lane with slashes in its names", state)
	}
}

func storeKeepsLargeBatch(s *storeTrial) {
	claim, large := s.claim(trialLane("")).Claim, strings.Repeat("0123456789abcdef", 1<<16)
	moves := []txn.Move{moveOf("", "", large)}
	for i := range 300 {
		moves = append(moves, moveOf(fmt.Sprintf("%03d", i), "", strconv.Itoa(i)))
	}
	open := []txn.OpenBatch{openBatch(2, large)}
	s.commit(claim, 1, moves...)
	s.save(claim, open...)
	s.wantStored("after a large batch", laneAt(claim, 1, open, moves...))
}

// storeSettlesRivalClaims has several stores claim a new lane over and over, and commit if they can.
func storeSettlesRivalClaims(s *storeTrial) {
	const rivals, rounds = 4, 10
	type outcome struct {
		state txn.LaneState
		err   error
	}
	outcomes := make(chan outcome, rivals*rounds)
	for range rivals {
		store := s.open()
		s.helpers.Go(func() {
			for range rounds {
				state, err := pastOutages(s.ctx, store.Claim, trialLane(""))
				if err == nil {
					move := moveOf("", string(state.Positions[""]), fmt.Sprint(state.TxID+1))
					err = s.tryCommit(store, txn.Commit{Claim: state.Claim, TxID: state.TxID + 1, Moves: []txn.Move{move}})
				}
				outcomes <- outcome{state, err}
			}
		})
	}
	s.helpers.Wait()
	close(outcomes)
	last, epochs, txids := s.load(trialLane("")), map[int64]bool{}, map[int64]bool{}
	for o := range outcomes {
		insist(o.err == nil || errors.Is(o.err, txn.ErrFenced), "a rival got %v, want success, txn.ErrFenced or an outage", o.err)
		insist(!epochs[o.state.Epoch] && o.state.Lineage == last.Lineage, "two rivals got epoch %d, or lineages of their own", o.state.Epoch)
		epochs[o.state.Epoch] = true
		if o.err == nil {
			insist(!txids[o.state.TxID+1], "two rivals committed txid %d", o.state.TxID+1)
			txids[o.state.TxID+1] = true
		}
	}
	insist(len(txids) > 0 && last.TxID == int64(len(txids)), "%d commits succeeded and the lane is at txid %d", len(txids), last.TxID)
	s.wantResults("after the rivals' commits", len(txids))
}

// storeSettlesRivalLanes has two lanes move one partition: first with no position stored, then with one.
func storeSettlesRivalLanes(s *storeTrial) {
	whole, split, second := s.claim(trialLane("")).Claim, s.claim(trialLane("p")).Claim, s.open()
	for i, move := range []txn.Move{moveOf("p", "", "1"), moveOf("p", "1", "2")} {
		tx := s.begin(whole, int64(i+1), move)
		wait := s.meanwhile(func() error {
			return s.tryCommit(second, txn.Commit{Claim: split, TxID: 1, Moves: []txn.Move{moveOf("p", string(move.From), "rival")}})
		})
		insistNoError(tx.Commit(s.ctx), "Commit of the first of two lanes to move a partition")
		err := wait()
		insist(errors.Is(err, txn.ErrFenced), "the second of two lanes to move a partition from %q got %v, want txn.ErrFenced", move.From, err)
		s.wantStored("of the lane that lost", laneAt(split, 0, nil, move))
	}
	s.wantResults("after the rivals' commits", 2)
}

func storeStaysFlat(s *storeTrial) {
	var sizes []int
	var claim txn.Claim
	position := ""
	for txid := int64(1); txid <= 50; txid++ {
		if txid%5 == 1 {
			claim = s.claim(trialLane("")).Claim
		}
		move, next := moveOf("", position, fmt.Sprintf("%02d", txid)), openBatch(txid+1, "next")
		s.save(claim, openBatch(txid, "this"), next)
		s.commit(claim, txid, move)
		position = string(move.To)
		if txid == 5 || txid == 50 {
			s.wantStored("after many commits", laneAt(claim, txid, []txn.OpenBatch{next}, move))
			if s.fixture.Size != nil {
				sizes = append(sizes, s.fixture.Size(s.t, s.database))
			}
		}
	}
	insist(sizes == nil || sizes[1] <= sizes[0], "the store's size after 5 and 50 commits is %v; keep nothing per commit or claim", sizes)
}
