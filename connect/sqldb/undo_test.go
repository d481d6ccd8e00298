package sqldb_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

// marking says of each batch whether it is provisional.
type marking struct {
	*sqldb.DB
	provisional bool
}

func (s marking) Begin(ctx context.Context, commit txn.Commit) (txn.Tx, error) {
	commit.Provisional = s.provisional
	return s.DB.Begin(ctx, commit)
}

func TestNextBatchUndoesAProvisionalOne(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		var words []string
		run := func(provisional bool, more ...string) {
			t.Helper()
			words = append(words, more...)
			topology := gale.New("t", gale.Logger(slog.New(slog.DiscardHandler)))
			in := txn.AddSpout(topology, "in", marking{db, provisional}, txn.FromSlice(words), txn.BatchSize(1000))
			word := sqldb.Text("word", func(w string) string { return w })
			at := sqldb.Time("at", func(w string) time.Time { return time.UnixMicro(int64(len(w))) })
			amount := sqldb.Decimal("amount", func(string) decimal.Decimal { return decimal.New(150, -2) })
			raw := sqldb.Bytes("raw", func(w string) []byte { return []byte("\x00" + w) }).NullIf(func(w string) bool { return w == "b" })
			ratio := sqldb.Float("ratio", func(w string) float64 { return 1 / float64(len(w)) })
			txn.AddCommitter(topology, "insert", in.Shuffle(), sqldb.Insert(db, "100% rows", word, at, amount, raw, ratio))
			txn.AddCommitter(topology, "upsert", in.Shuffle(), sqldb.Upsert(db, "totals", word.Key(), at.Key(), amount.Sum(), raw.Replace(), ratio.Max()))
			must(t, topology.Run(t.Context()))
		}
		const all = `SELECT word, at, amount, raw, ratio FROM "100% rows" UNION ALL SELECT word, at, amount, raw, ratio FROM totals ORDER BY 1, 3`
		run(false, "a", "b", `c"'\`)
		before := selectRows(t, db, all)
		more := []string{"a", "a", "b", `c"'\`}
		for i := range 300 {
			more = append(more, fmt.Sprint("new", i))
		}
		run(true, more...)
		wantRows(t, db, `SELECT amount FROM totals WHERE word = 'a'`, "4.50")
		exec(t, db, `DELETE FROM "100% rows" WHERE word = 'new7'`)
		run(false, "z")
		if after := selectRows(t, db, all); len(after) != len(before)+2 || !slices.Equal(after[:len(before)], before) {
			t.Errorf("got  %q\nwant %q and the rows of z", after, before)
		}
		wantRows(t, db, "SELECT count(*) FROM gale_undo", "0")
	})
}

// Whatever the turns that lanes take at one table, it shows their committed batches and each one's last if that is provisional.
func TestUndoKeepsWhatOtherLanesWrote(t *testing.T) {
	type record struct {
		Key   string
		Value int64
	}
	onBoth(t, func(t *testing.T, b backend) {
		db, random := b.fresh(t), rand.New(rand.NewPCG(1, 2))
		var input [3][]record
		var counted []record
		var open [3][]record
		for turn := range 16 {
			lane, provisional := random.IntN(3), random.IntN(3) > 0
			batch := []record{{"a", random.Int64N(20)}, {fmt.Sprint("k", turn/4), random.Int64N(20)}}
			if input[lane], open[lane] = append(input[lane], batch...), batch; !provisional {
				counted, open[lane] = append(counted, batch...), nil
			}
			topology := gale.New(fmt.Sprint("t", lane), gale.Logger(slog.New(slog.DiscardHandler)))
			in := txn.AddSpout(topology, "in", marking{db, provisional}, txn.FromSlice(input[lane]).Named(fmt.Sprint("input", lane)))
			value := func(name string) sqldb.Column[record] {
				return sqldb.Int(name, func(r record) int64 { return r.Value })
			}
			txn.AddCommitter(topology, "save", in.Shuffle(), sqldb.Upsert(db, "totals",
				sqldb.Text("k", func(r record) string { return r.Key }).Key(), sqldb.Count[record]("n"), value("total").Sum(), value("low").Min(), value("high").Max(),
				sqldb.Decimal("exact", func(r record) decimal.Decimal { return decimal.NewFromInt(r.Value) }).Sum()))
			must(t, topology.Run(t.Context()))

			values := map[string][]int64{}
			for _, r := range slices.Concat(counted, open[0], open[1], open[2]) {
				values[r.Key] = append(values[r.Key], r.Value)
			}
			var want []string
			for _, key := range slices.Sorted(maps.Keys(values)) {
				var sum int64
				for _, v := range values[key] {
					sum += v
				}
				want = append(want, fmt.Sprintf("%s|%d|%d|%d|%d|%[3]d", key, len(values[key]), sum, slices.Min(values[key]), slices.Max(values[key])))
			}
			if got := selectRows(t, db, "SELECT * FROM totals"); !slices.Equal(got, want) {
				t.Fatalf("after turn %d the table has %q, want %q", turn, got, want)
			}
		}
	})
}

func TestUndoInATableWithoutRowIDs(t *testing.T) {
	db := onSQLite.fresh(t)
	exec(t, db, "CREATE TABLE words (id BLOB PRIMARY KEY DEFAULT (randomblob(16)), word TEXT) WITHOUT ROWID")
	words := []string{"a", "a", "b", "c"}
	for _, n := range []int{1, 3, 4} {
		topology := gale.New("t", gale.Logger(slog.New(slog.DiscardHandler)))
		in := txn.AddSpout(topology, "in", marking{db, n == 3}, txn.FromSlice(words[:n]))
		txn.AddCommitter(topology, "insert", in.Shuffle(), sqldb.Insert(db, "words", sqldb.Text("word", func(w string) string { return w })))
		must(t, topology.Run(t.Context()))
	}
	wantRows(t, db, "SELECT word FROM words ORDER BY 1", "a", "c")
}

func TestUndoVersion1(t *testing.T) {
	text, err := os.ReadFile("testdata/undo-v1.txt")
	must(t, err)
	entry, err := hex.DecodeString(strings.TrimSpace(string(text)))
	must(t, err)
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		must(t, counting(db, "t", 1, countWords(db, "words")).Run(t.Context()))
		exec(t, db, "INSERT INTO words VALUES ('b', 1)")
		_, err := db.SQL().Exec("INSERT INTO gale_undo VALUES ('t', 'lines', 1, 'words', $1)", entry)
		must(t, err)
		must(t, counting(db, "t", 2, countWords(db, "words")).Run(t.Context()))
		wantRows(t, db, "SELECT * FROM words", "a|6")
	})
}
