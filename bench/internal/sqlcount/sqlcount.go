// Package sqlcount writes the table word_counts(word, count), and reads results back from tables.
package sqlcount

import (
	"context"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

// Add adds the committer "count".
func Add(t *gale.Topology, db *sqldb.DB, words gale.Stream[string]) {
	txn.AddCommitter(t, "count", words.ByKey(gale.StringKey), sqldb.Upsert(db, "word_counts",
		sqldb.Text("word", func(word string) string { return word }).Key(), sqldb.Count[string]("count")))
}

// Commits counts the batches that a run of the spout "lines" has committed.
func Commits(t *gale.Topology) (n int64) {
	for _, lane := range t.Stats().Component("lines/coordinator").Lanes {
		n += lane.Commits
	}
	return n
}

// Read returns the table.
func Read(ctx context.Context, db Querier) (map[string]int64, error) {
	rows, err := db.QueryContext(ctx, "SELECT word, count FROM word_counts")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	counts := map[string]int64{}
	for rows.Next() {
		var word string
		var count int64
		if err := rows.Scan(&word, &count); err != nil {
			return nil, err
		}
		counts[word] = count
	}
	return counts, rows.Err()
}
