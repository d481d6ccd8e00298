package sqldb_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/letter"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

func lettersIn(t *testing.T, db *sqldb.DB, topology string) (all []letter.Letter) {
	t.Helper()
	must(t, db.ReadLetters(t.Context(), "letters", topology, func(l letter.Letter) { all = append(all, l) }))
	return all
}

// commitLetters commits each letter in a batch of its own, in the topology "test".
func commitLetters(t *testing.T, db *sqldb.DB, letters ...gale.DeadLetter) error {
	topology := newTopology("test")
	in := txn.AddSpout(topology, "in", db, txn.FromSlice(letters), txn.BatchSize(1))
	txn.AddCommitter(topology, "out", in.Global(), sqldb.DeadLetterCommitter(db, "letters"))
	return topology.Run(t.Context())
}

func TestDeadLetterTableVersion1(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		fixture, err := os.ReadFile("testdata/letters-v1.sql")
		must(t, err)
		script := strings.ReplaceAll(string(fixture), "'sales'", "'test'")
		script = strings.Replace(script, `"time" TEXT`, pick(b, `"time" TEXT`, `"time" timestamptz`), 1)
		script = strings.Replace(script, "INTEGER", pick(b, "INTEGER", "bigint"), 1)
		db := b.fresh(t)
		exec(t, db, script+"INSERT INTO letters SELECT * FROM letters;") // a word that was twice on its line
		old := lettersIn(t, db, "test")
		if len(old) != 2 || old[0].ID == old[1].ID || !old[0].Old || old[0].Value != "caf\xe9" || old[0].Time.Minute() != 5 {
			t.Fatalf("the letters are %+v", old)
		}

		fresh := gale.DeadLetter{Component: "parse", Origin: "in.csv:4", Cause: errors.New("not a number"), Value: "x"}
		must(t, commitLetters(t, db, fresh, old[0].Closing().Dead()))
		wantRows(t, db, `SELECT origin, "value", version FROM letters ORDER BY 1`, `in.csv:3|"caf\xe9"|1`, "in.csv:4|x|2")
		must(t, db.DropLetters(t.Context(), "letters", "test", []string{old[1].ID}))
		must(t, db.RenameLetters(t.Context(), "letters", "test", "renamed"))
		if left := lettersIn(t, db, "renamed"); len(left) != 1 || left[0].Origin != "in.csv:4" {
			t.Errorf("the letters are %+v", left)
		}
	})
}

func TestDeadLetterTableVersion2(t *testing.T) {
	db := sqliteWith(t, "testdata/letters-v2.sql")
	l := lettersIn(t, db, "sales")[0]
	if got := fmt.Sprintf("%s %s %s %v", l.ID, l.Value, l.Replay, l.Old); got != `abcdefgh2345 {"n":"x"} {"entry":"parse"} false` {
		t.Errorf("the letter is %s", got)
	}
	must(t, commitLetters(t, db, l.Dead()))
	wantRows(t, db, `SELECT count(*) FROM letters GROUP BY "time", component, origin, cause, "value", encoding, version, id, replay`, "2")

	exec(t, db, "UPDATE letters SET version = 3")
	wantError(t, db.ReadLetters(t.Context(), "letters", "sales", nil), "version 3", "upgrade")
}

func TestALetterIsClosedOnlyOnce(t *testing.T) {
	db := sqliteWith(t, "testdata/letters-v2.sql")
	must(t, db.RenameLetters(t.Context(), "letters", "sales", "test"))
	closing := lettersIn(t, db, "test")[0].Closing().Dead()
	wantError(t, commitLetters(t, db, closing, closing), "txid 2", "another run")
}
