package cluster

import (
	"cmp"
	"errors"
	"testing"

	"github.com/gale/gale/txn"
)

func commitMove(t *testing.T, store txn.Store, state txn.LaneState, move txn.Move) error {
	tx, err := store.Begin(t.Context(), txn.Commit{Claim: state.Claim, TxID: state.TxID + 1, Moves: []txn.Move{move}})
	if err != nil {
		return err
	}
	return tx.Commit(t.Context())
}

func TestSurrenderedPositionsMoveNoMore(t *testing.T) {
	for _, partition := range []string{"", "in/0"} {
		store := txn.NewMemoryStore()
		frozen, err := store.Claim(t.Context(), txn.Lane{Topology: "t", Spout: "s", Partition: partition})
		if err := cmp.Or(err, commitMove(t, store, frozen, txn.Move{Partition: "in/0", To: []byte("5")})); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			positions, err := retirePositions(t.Context(), store, txn.Lane{Topology: "t", Spout: "s"}, "app")
			if err != nil || len(positions) != 1 || string(positions["in/0"]) != "5" {
				t.Errorf("lane %q: got %q, %v", partition, positions, err)
			}
		}
		frozen.TxID++
		if err := commitMove(t, store, frozen, txn.Move{Partition: "in/0", From: []byte("5"), To: []byte("9")}); !errors.Is(err, txn.ErrFenced) {
			t.Errorf("lane %q commits what the crossing will carry again: %v", partition, err)
		}
	}
}
