package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/txn"
)

// A crossing moves the positions of the stage before it from the user's store to
// Kafka. Those left behind grow stale, and a run that started from them would count
// records again. So a note goes among them that no source takes for a position, and
// that the refusal quotes.
const movedPartition = "moved to Kafka"

func movedNote(app string) []byte {
	return fmt.Appendf(nil, `{"version":1,"moved":"a crossing keeps this spout's positions in Kafka, so run it with cluster.Cross","application":%q}`, app)
}

// surrender leaves the note, which fences a run in one process, and returns the positions as they stay for good.
func surrender(ctx context.Context, store txn.Store, lane txn.Lane, app string) (map[string][]byte, error) {
	for {
		state, err := store.Load(ctx, lane)
		if note := state.Positions[movedPartition]; err == nil && note != nil {
			if !bytes.Equal(note, movedNote(app)) {
				return nil, fmt.Errorf("its positions have moved to another application's topics (%s); use that name, or reset the state", note)
			}
			delete(state.Positions, movedPartition)
			return state.Positions, nil
		}
		if err == nil {
			err = leaveNote(ctx, store, lane, app)
		}
		if err != nil && !errors.Is(err, txn.ErrFenced) && !errors.Is(err, gale.ErrOutage) {
			return nil, err
		}
		// Workers that start together fence each other here.
		if err := backoff.Sleep(ctx, rand.N(100*time.Millisecond)); err != nil {
			return nil, err
		}
	}
}

func leaveNote(ctx context.Context, store txn.Store, lane txn.Lane, app string) error {
	state, err := store.Claim(ctx, lane)
	if err != nil {
		return err
	}
	tx, err := store.Begin(ctx, txn.Commit{Claim: state.Claim, TxID: state.TxID + 1, Moves: []txn.Move{{Partition: movedPartition, To: movedNote(app)}}})
	if err != nil {
		return err
	}
	return tx.Commit(ctx)
}
