package sqldb_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

// counting gives the word "a" so many times to each committer.
func counting(db *sqldb.DB, name string, words int, committers ...committer[string]) *gale.Topology {
	topology := newTopology(name)
	in := txn.AddSpout(topology, "lines", db, txn.FromSlice(strings.Fields(strings.Repeat("a ", words))).Named("words"))
	for i, prepare := range committers {
		txn.AddCommitter(topology, fmt.Sprint("out", i), in.Shuffle(), prepare, gale.Parallelism(2))
	}
	return topology
}

func wantChange(t *testing.T, err error, parts ...string) {
	t.Helper()
	if wantError(t, err, parts...); !errors.As(err, new(*txn.ChangeError)) {
		t.Fatalf("%v is no ChangeError", err)
	}
}

func TestFormatVersion2(t *testing.T) {
	script, err := os.ReadFile("testdata/state-v2.sql")
	must(t, err)
	onBoth(t, func(t *testing.T, b backend) {
		db := b.fresh(t)
		exec(t, db, string(script))
		shapes := selectRows(t, db, "SELECT * FROM gale_shapes")
		topology := counting(db, "wordcount", 3, countWords(db, "words"))
		must(t, topology.Run(t.Context()))
		wantRows(t, db, "SELECT * FROM words", "a|3")
		wantRows(t, db, "SELECT * FROM gale_shapes", shapes...)
		wantChange(t, counting(db, "wordcount", 3, countWords(db, "former")).Run(t.Context()), "while nothing wrote to it")

		exec(t, db, "DELETE FROM words")
		wantChange(t, topology.Run(t.Context()), "emptied", "txn.Rebuild")
		for shape, want := range map[string]string{`{"version":2}`: "format version 2", "{": "damaged"} {
			exec(t, db, "UPDATE gale_shapes SET shape = '"+shape+"'")
			wantError(t, topology.Run(t.Context()), want)
		}
	})
}

func TestVersion1IsMigratedByItsFirstRun(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		_, db := loadFixture(t, b)
		before := selectRows(t, db, "SELECT * FROM gale_positions")
		exec(t, db, "CREATE TABLE words (word TEXT PRIMARY KEY, count BIGINT); INSERT INTO words VALUES ('a', 700)")
		wantChange(t, counting(db, "renamed", 1, countWords(db, "words")).Run(t.Context()), `txn.Rename from "wordcount"`)
		wantRows(t, db, "SELECT * FROM gale_format", "1")

		must(t, counting(db, "another", 1, countWords(db, "others")).Run(t.Context()))
		wantRows(t, db, "SELECT * FROM gale_format", "2")
		wantRows(t, db, "SELECT * FROM gale_positions WHERE topology = 'wordcount'", before...)
		wantRows(t, db, "SELECT txid, metadata FROM gale_batches", `8|{"to":800}`)
	})
}

func TestProgramIsRenamedAndRebuilt(t *testing.T) {
	onBoth(t, func(t *testing.T, b backend) {
		db, ctx := b.fresh(t), t.Context()
		words, copies := countWords(db, "words"), sqldb.Insert(db, "copies", sqldb.Text("word", itself[string]))
		must(t, counting(db, "old", 2, words, copies).Run(ctx))

		renamed := counting(db, "new", 3, words, copies)
		wantChange(t, renamed.Run(ctx), `txn.Rename from "old"`)
		_, err := txn.Rename(ctx, renamed.Run, "old")
		must(t, errors.Join(err, renamed.Run(ctx)))
		wantRows(t, db, "SELECT * FROM words", "a|3")

		length := func(word string) int64 { return int64(len(word)) }
		for i, changed := range []committer[string]{
			sqldb.Upsert(db, "words", sqldb.Text("word", itself[string]).Key(), sqldb.Count[string]("count"), sqldb.Int("longest", length).Max()),
			sqldb.Upsert(db, "words", sqldb.Text("word", itself[string]).Max(), sqldb.Count[string]("count"), sqldb.Int("longest", length).Key()),
		} {
			topology := counting(db, "new", 4+i, changed, copies)
			wantChange(t, topology.Run(ctx), "two meanings")
			_, err = txn.Rebuild(ctx, topology.Run)
			must(t, errors.Join(err, topology.Run(ctx)))
			wantRows(t, db, "SELECT word, count, longest, (SELECT count(*) FROM copies) FROM words", fmt.Sprintf("a|%d|1|%[1]d", 4+i))
			wantRows(t, db, fmt.Sprint("SELECT count FROM words_old_", i+1), fmt.Sprint(3+i))
		}
		wantRows(t, db, "SELECT topology FROM gale_lanes", "new")
	})
}

// growing has the word "a" so many times.
type growing int

func (growing) Partitions(context.Context) ([]string, error) { return []string{""}, nil }

func (g growing) Read(_ context.Context, _ string, from, _ int) (txn.Part[string, int], error) {
	return txn.Part[string, int]{Records: slices.Repeat([]string{"a"}, int(g)-from), End: int(g)}, io.EOF
}

func TestRebuildCatchesUpWithGrowingInput(t *testing.T) {
	db, ctx, size := onSQLite.fresh(t), t.Context(), growing(0)
	topology := newTopology("growing")
	in := txn.AddSpout(topology, "in", db, txn.Opaque(func(gale.Task) (growing, error) { size = min(size+1, 9); return size, nil }))
	for _, table := range []string{"rebuilt", "kept"} {
		txn.AddCommitter(topology, table, in.Shuffle(), countWords(db, table))
	}
	must(t, topology.Run(ctx))
	_, err := txn.Rebuild(ctx, topology.Run, "rebuilt")
	must(t, errors.Join(err, topology.Run(ctx)))
	wantRows(t, db, "SELECT rebuilt.count, kept.count FROM rebuilt, kept", "9|9")
}
