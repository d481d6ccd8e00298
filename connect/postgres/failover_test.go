package postgres_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/txn"
)

func execute(t *testing.T, db *sqldb.DB, statements string) {
	t.Helper()
	_, err := db.SQL().Exec(statements)
	must(t, err)
}

func TestSilentServerIsNoTLSFailure(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0") // which accepts nobody
	must(t, err)
	defer listener.Close()
	wantRefusal(t, "postgres://ann@"+listener.Addr().String()+"/db?connect_timeout=1", "does not answer")
}

func TestConnectionsLeaveAServerThatTakesNoWrites(t *testing.T) {
	address := newDatabase(t)
	admin, db := open(t, address), open(t, address)
	setReadOnly := func(value string) {
		execute(t, admin, "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_read_only = "+value+"', current_database()); END $$")
	}
	setReadOnly("on")
	wantRefusal(t, address, "takes no writes")
	setReadOnly("off")

	execute(t, db, "SET default_transaction_read_only = on") // on its one connection
	must(t, wordCount("t", db, []string{"a", "a"}).Run(t.Context()))
	wantValue(t, db, "SELECT count FROM words", "2")
}

func TestStoreThatWentBack(t *testing.T) {
	db, words, batches := open(t, newDatabase(t)), slices.Repeat([]string{"a"}, 12), 0
	// The fifth commit leaves all as the first did.
	err := wordCount("t", db, words, func(ctx context.Context, tx *sqldb.Tx) (err error) {
		switch batches {
		case 0:
			_, err = tx.ExecContext(ctx, "CREATE TABLE old AS SELECT position FROM gale_positions")
		case 4:
			_, err = tx.ExecContext(ctx, `UPDATE words SET count = 1; UPDATE gale_lanes SET txid = 1;
				UPDATE gale_positions SET position = (TABLE old); DELETE FROM gale_batches`)
		}
		batches++
		return err
	}).Run(t.Context())
	if err == nil || !strings.Contains(err.Error(), "the store went back") || strings.Contains(err.Error(), "one process") {
		t.Fatalf("got %v, want to hear that the store went back", err)
	}
	must(t, wordCount("t", db, words).Run(t.Context()))
	wantValue(t, db, "SELECT count FROM words", "12")
}

func TestBehindAPooler(t *testing.T) {
	server := testservice.Shared(t, testservice.StartPostgres, testservice.Config{})
	direct := server.Database(t)
	execute(t, open(t, direct), "CREATE SCHEMA rep")
	address := strings.Replace(direct, server.Addr, testservice.Own(t, server.StartPooler, testservice.Config{}).Addr, 1) + "&search_path=rep"
	var workers sync.WaitGroup
	for worker := range 3 {
		topology := wordCount(fmt.Sprint("w", worker), open(t, address), slices.Repeat([]string{"a"}, 10))
		workers.Go(func() {
			if err := topology.Run(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	workers.Wait()
	reader := open(t, address, postgres.ReadOnly())
	wantValue(t, reader, "SELECT count FROM rep.words", "30")
	if state, err := reader.Load(t.Context(), txn.Lane{Topology: "w0", Spout: "in"}); state.TxID != 10 {
		t.Errorf("the lane is at txid %d, with the error %v", state.TxID, err)
	}
}
