package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/retry"
	"github.com/gale/gale/internal/txnrun"
	"github.com/gale/gale/txn"
)

// A crossing moves the positions of the stage before it from the user's store to
// Kafka. Those left behind grow stale, and a run that started from them would count
// records again. So a note goes among them that no source takes for a position, and
// that the refusal quotes.
const movedPartition = "moved to Kafka"

const movedVersion = 1

func movedNote(app string) []byte {
	return fmt.Appendf(nil, `{"version":%d,"moved":"a crossing keeps this spout's positions in Kafka, so run it with cluster.Cross","application":%q}`, movedVersion, app)
}

func checkNote(stored []byte, app string) error {
	var note struct {
		Version     int
		Application string
	}
	switch err := json.Unmarshal(stored, &note); {
	case note.Version > movedVersion:
		return fmt.Errorf("the note that its positions have moved to Kafka has format version %d, and this gale reads up to %d; upgrade gale", note.Version, movedVersion)
	case err != nil || note.Version < 1:
		return errors.New("the note that its positions have moved to Kafka is damaged; restore the store from a backup")
	case note.Application != app:
		return fmt.Errorf("its positions have moved to the topics of another application, %q; use that name, or reset the state", note.Application)
	}
	return nil
}

// moveToKafka moves a spout's positions to Kafka, unless one of the two stores has lost its half of that.
// The mark in Kafka comes before the note and the lanes after it, so they are read in the other order.
func (w *worker) moveToKafka(ctx context.Context, store txn.Store, spout txn.Lane) error {
	state := inKafka(w.state)
	err := retry.Outages(ctx, nil, func() error {
		lanes, err := state.Lanes(ctx, spout.Topology)
		if err != nil {
			return err
		}
		stored, err := store.Load(ctx, spout)
		if err != nil {
			return err
		}
		if stored.Positions[txnrun.CrossingNote] != nil {
			return errors.New("it has sent tuples through the outbox, which may still hold some, and its stage no longer has a committer; keep one there, or reset the state and give the application a new name")
		}
		note := stored.Positions[movedPartition]
		if note != nil {
			if err := checkNote(note, w.app); err != nil {
				return err
			}
		} else if slices.ContainsFunc(lanes, func(s txn.LaneState) bool { return s.Lane.Spout == spout.Spout }) && !w.connection.AllowLostState {
			return fmt.Errorf("%w: its store is new or was reset, while its positions in Kafka have gone on, so the results would lack what was read so far; to start over give the application a new name, or to go on from there %s", kafka.ErrLost, conn.AllowLostState)
		}
		return state.Mark(ctx, spout.Topology, note != nil)
	})
	if err != nil {
		return err
	}
	positions, err := retirePositions(ctx, store, spout, w.app)
	state.Inherit(spout.Topology, spout.Spout, positions)
	return err
}

// retirePositions leaves the note, fences all who could still move the spout's positions, and returns those as they stay for good.
func retirePositions(ctx context.Context, store txn.Store, spout txn.Lane, app string) (positions map[string][]byte, err error) {
	err = contend(ctx, func() error {
		positions, err = tryRetire(ctx, store, spout, app)
		return err
	})
	return positions, err
}

// contend repeats a step in which workers that start together fence each other.
func contend(ctx context.Context, step func() error) error {
	for {
		err := step()
		if !errors.Is(err, txn.ErrFenced) && !errors.Is(err, gale.ErrOutage) || backoff.Sleep(ctx, rand.N(100*time.Millisecond)) != nil {
			return err
		}
	}
}

// noteOutbox is for a stage that sends through the outbox, and keeps its positions where they are.
// The note stops a run in one process, which would go on without the tuples on their way.
func noteOutbox(ctx context.Context, store txn.Store, spout txn.Lane) error {
	return contend(ctx, func() error {
		switch state, err := store.Load(ctx, spout); {
		case err != nil || state.Positions[txnrun.CrossingNote] != nil:
			return err
		case state.Positions[movedPartition] != nil:
			return errors.New("a crossing has moved its positions to Kafka, and its stage now has a committer, which needs them in the database; add Cross for that committer")
		}
		return leaveNote(ctx, store, spout, txn.Move{Partition: txnrun.CrossingNote, To: txnrun.NewCrossingNote()})
	})
}

func tryRetire(ctx context.Context, store txn.Store, spout txn.Lane, app string) (map[string][]byte, error) {
	state, err := store.Load(ctx, spout)
	if err != nil {
		return nil, err
	}
	if note := state.Positions[movedPartition]; note != nil {
		err = checkNote(note, app)
	} else {
		err = leaveNote(ctx, store, spout, txn.Move{Partition: movedPartition, To: movedNote(app)})
	}
	if err == nil {
		err = fenceLanes(ctx, store, spout)
	}
	if err == nil {
		state, err = store.Load(ctx, spout)
	}
	delete(state.Positions, movedPartition)
	return state.Positions, err
}

// fenceLanes stops a frozen worker from waking and committing a batch that the
// crossing will carry again. Whoever claims a lane after this finds the note.
func fenceLanes(ctx context.Context, store txn.Store, spout txn.Lane) error {
	states, err := store.Lanes(ctx, spout.Topology)
	for _, s := range states {
		if err == nil && s.Lane.Spout == spout.Spout && s.Lane.Partition != "" {
			_, err = store.Claim(ctx, s.Lane)
		}
	}
	return err
}

// leaveNote also fences a run in one process, and takes back the provisional results with which that has ended.
func leaveNote(ctx context.Context, store txn.Store, lane txn.Lane, note txn.Move) error {
	state, err := store.Claim(ctx, lane)
	if err != nil {
		return err
	}
	tx, err := store.Begin(ctx, txn.Commit{Claim: state.Claim, TxID: state.TxID + 1, Moves: []txn.Move{note}})
	if err != nil {
		return err
	}
	return tx.Commit(ctx)
}
