package sqldb_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/txn"
)

func TestWriteThatAlwaysOutlastsTheTimeout(t *testing.T) {
	// Attempts are unlimited, since a loaded machine may miss so short a timeout.
	options := []gale.SpoutOption{gale.MessageTimeout(200 * time.Millisecond), gale.Retry(gale.RetryPolicy{Attempts: -1, MaxBackoff: 100 * time.Millisecond})}
	for name, add := range map[string]func(*gale.Topology, *sqldb.DB){
		"committer": func(topology *gale.Topology, db *sqldb.DB) {
			in := txn.AddSpout(topology, "in", db, txn.FromSlice([]int64{1}), options...)
			txn.AddCommitter(topology, "out", in.Shuffle(), sqldb.Insert(db, "t", numbers...))
		},
		"sink": func(topology *gale.Topology, db *sqldb.DB) {
			in := gale.AddSpout(topology, "in", gale.FromSeq(slices.Values([]int64{1})), options...)
			gale.AddBolt(topology, "out", in.Shuffle(), sqldb.Sink(db, "t", numbers))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, topology := onPostgres.fresh(t), newTopology("t")
			exec(t, db, "CREATE TABLE t (n BIGINT CHECK (pg_sleep(0.3) IS NOT NULL))")
			add(topology, db)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			must(t, topology.Run(ctx))
			wantRows(t, db, "SELECT DISTINCT n FROM t", "1")
		})
	}
}
