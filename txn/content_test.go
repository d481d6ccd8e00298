package txn_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// leftAt returns a database in which txid 1 took partition "a" to a position, and a batch is open.
func leftAt(t *testing.T, position string, open ...txn.OpenBatch) *database {
	return movedTo(t, txn.Move{Partition: "a", To: []byte(position)}, open...)
}

func movedTo(t *testing.T, move txn.Move, open ...txn.OpenBatch) *database {
	db, ctx := newDatabase(), context.Background()
	state, _ := db.Claim(ctx, theLane)
	tx, _ := db.Begin(ctx, txn.Commit{Claim: state.Claim, TxID: 1, Moves: []txn.Move{move}})
	err := tx.Commit(ctx)
	for _, b := range open {
		err = errors.Join(err, db.Save(ctx, state.Claim, b))
	}
	if err != nil {
		t.Fatal(err)
	}
	return db
}

func TestMetadataFormat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stored, records := fixture(t, "metadata-v1.json"), newTopic(3, "a")
		records.add("b", 4)
		db := leftAt(t, "1")
		wantError(t, runJob(t, copyJob(db.with(failing("Begin", gale.Permanent(errBoom))), records.partitioned())), "boom")
		want(t, "written", string(stateOf(t, db).Open[0].Metadata), stored)

		db = leftAt(t, "1", txn.OpenBatch{TxID: 2, Metadata: []byte(stored)})
		mustRun(t, copyJob(db, records.partitioned(), txn.BatchSize(1)))
		db.wantRows(t, []int{2, 3, 4})
		want(t, "txid", stateOf(t, db).TxID, 2)
	})
}

func TestSliceRangeFormat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stored, db := fixture(t, "slice-range-v1.json"), newDatabase()
		mustRun(t, copyJob(db, txn.FromSlice(upTo(3)), txn.BatchSize(2)))
		want(t, "written", string(stateOf(t, db).Positions[""]), stored)

		db = movedTo(t, txn.Move{To: []byte(stored)})
		mustRun(t, copyJob(db, txn.FromSlice(upTo(5))))
		db.wantRows(t, []int{4, 5})

		for version, problem := range map[string]string{"2": "format version 2", "0": "damaged"} {
			db = movedTo(t, txn.Move{To: []byte(strings.Replace(stored, "1", version, 1))})
			wantError(t, runJob(t, copyJob(db, txn.FromSlice(upTo(5)))), problem)
		}
	})
}

func TestUnreadableStateIsRefusedAndLeftUntouched(t *testing.T) {
	stored := fixture(t, "metadata-v1.json")
	edited := func(old, new string) string { return strings.Replace(stored, old, new, 1) }
	for name, c := range map[string]struct {
		position, metadata string
		txid               int64
		problem            string
	}{
		"newer":             {"1", `{"version":4,"parts":"other"}`, 2, "txid 2 has format version 4"},
		"cut short":         {"1", stored[:40], 2, "txid 2 is damaged"},
		"empty":             {"1", "", 2, "txid 2 is damaged"},
		"no version":        {"1", edited(`"version":1,`, ""), 2, "txid 2 is damaged"},
		"garbled name":      {"1", edited(`"from"`, `"frum"`), 2, "txid 2 is damaged"},
		"partition twice":   {"1", edited(`"b"`, `"a"`), 2, "txid 2 is damaged"},
		"negative count":    {"1", edited(`"records":2`, `"records":-2`), 2, "txid 2 is damaged"},
		"gap":               {"1", stored, 3, "txid 3 open where 2 should be"},
		"foreign end":       {"1", edited(`"to":3`, `"to":"x"`), 2, `position "x" is not one of this source`},
		"foreign position":  {`{"line":1}`, stored, 2, `position {"line":1} is not one of this source`},
		"newer position":    {`{"version":2,"line":1}`, stored, 2, "has format version 2"},
		"null position":     {"null", stored, 2, "position null is not"},
		"trailing position": {"1 2", stored, 2, "position 1 2 is not"},
	} {
		bubble(t, name, func(t *testing.T) {
			db := leftAt(t, c.position, txn.OpenBatch{TxID: c.txid, Metadata: []byte(c.metadata)})
			before := stateOf(t, db)
			wantError(t, runJob(t, copyJob(db, newTopic(9, "a", "b").partitioned())), `lane "job/in"`, c.problem)
			want(t, "state", stateOf(t, db), before)
		})
	}
}
