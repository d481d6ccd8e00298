package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/txn"
)

var types = map[dialect.Kind]string{
	dialect.Text: "TEXT", dialect.Int: "BIGINT", dialect.Float: "DOUBLE PRECISION", dialect.Bool: "BOOLEAN",
	dialect.Bytes: "BYTEA", dialect.Decimal: "NUMERIC", dialect.Time: "TIMESTAMPTZ",
}

// columnsQuery reads the catalog itself, not through to_regclass, whose cache
// may not know of a table that was created while we waited for the schema lock.
const columnsQuery = `
	SELECT attname, format_type(atttypid, atttypmod), attnotnull AND NOT atthasdef AND attidentity = '',
		CASE WHEN atttypid = 'varchar'::regtype THEN greatest(atttypmod - 4, 0) ELSE 0 END
	FROM pg_attribute
	WHERE attnum > 0 AND NOT attisdropped AND attrelid = (
		SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relname = $1 AND n.nspname = ANY (current_schemas(false))
		ORDER BY array_position(current_schemas(false), n.nspname) LIMIT 1)
	ORDER BY attnum`

// evictStatement ends the session whose transaction has a lane's row locked, if
// it has been waiting for its client for too long. The server's idle timeout
// misses a client that froze in the middle of a statement.
const evictStatement = `
	SELECT pg_terminate_backend(pid) FROM pg_stat_activity
	WHERE backend_xid = (SELECT xmax FROM gale_lanes WHERE topology = $1 AND spout = $2 AND part = $3)
		AND wait_event_type = 'Client' AND state_change < clock_timestamp() - $4::bigint * interval '1 ms'`

func describe(name string, pool *sql.DB, s settings, ownSync bool) *dialect.Database {
	// Set for each transaction, so that they hold behind a pooler too.
	setUp := fmt.Sprintf("SELECT set_config('idle_in_transaction_session_timeout', '%d', true)", s.freezeTimeout.Milliseconds())
	if !ownSync {
		setUp += ", CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END"
	}
	return &dialect.Database{
		Name: name, Pool: pool, ReadOnly: s.readOnly,
		StrictText: true, MaxNameBytes: 63, MaxParameters: 65535,
		// An entry of a B-tree has at most 2,704 bytes; the rest is for the headers of up to 32 columns.
		MaxKeyBytes:  2400,
		Types:        types,
		LockRows:     " FOR UPDATE",
		LockSchema:   "SELECT pg_advisory_xact_lock(x'67616c65'::bigint)", // "gale" in ASCII
		ColumnsQuery: columnsQuery,
		Snapshot:     sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true},
		BeginWrite: func(ctx context.Context) (*sql.Tx, error) {
			// A statement that waited for a lock must see what its holder committed.
			tx, err := pool.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
			if err != nil {
				return nil, err
			}
			if _, err := tx.ExecContext(ctx, setUp); err != nil {
				_ = tx.Rollback()
				return nil, err
			}
			return tx, nil
		},
		Evict: func(ctx context.Context, lane txn.Lane) error {
			_, err := pool.ExecContext(ctx, evictStatement, lane.Topology, lane.Spout, lane.Partition, s.freezeTimeout.Milliseconds())
			return err
		},
		Holds:     holds,
		Parameter: func(n int, kind dialect.Kind) string { return fmt.Sprintf("$%d::%s", n, types[kind]) },
		Combine:   combine,
		Mark:      mark,
		BadData:   badData,
	}
}

// holds allows the types that keep a value or refuse it, and none that round.
func holds(declared string, kind dialect.Kind) bool {
	switch kind {
	case dialect.Text:
		return declared == "text" || strings.HasPrefix(declared, "character varying") && !strings.HasSuffix(declared, "[]")
	case dialect.Int:
		return slices.Contains([]string{"bigint", "integer", "smallint", "numeric"}, declared) ||
			strings.HasPrefix(declared, "numeric(") && strings.HasSuffix(declared, ")") && !strings.Contains(declared, "-")
	case dialect.Time:
		return declared == "timestamp with time zone" || declared == "timestamp(6) with time zone"
	default:
		return strings.EqualFold(declared, types[kind])
	}
}

func combine(kind dialect.Kind, role dialect.Role, stored, added string) string {
	if kind == dialect.Text {
		stored += ` COLLATE "C"` // by bytes, as within a batch
	}
	switch role {
	case dialect.Min:
		return fmt.Sprintf("least(%s, %s)", stored, added)
	case dialect.Max:
		return fmt.Sprintf("greatest(%s, %s)", stored, added)
	default:
		return fmt.Sprintf("coalesce(%[1]s + %[2]s, %[1]s, %[2]s)", stored, added)
	}
}

const (
	cannotConnectNow  = "57P03"
	idleInTransaction = "25P03"
)

// codeOf returns an error's SQLSTATE, if the server sent it.
func codeOf(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

func hasCode(err error, prefixes ...string) bool {
	code := codeOf(err)
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(code, prefix) })
}

func mark(err error) error {
	switch {
	case errors.Is(err, gale.ErrOutage), errors.Is(err, gale.ErrPermanent), errors.Is(err, context.Canceled):
		return err
	case hasCode(err, idleInTransaction):
		return gale.Outage(fmt.Errorf("this worker was frozen, or a committer is slower than postgres.FreezeTimeout: %w", err))
	// A lost connection; a deadlock or the like; a server short of resources, or
	// shutting down; a lock not had in time; a standby, in the midst of a failover.
	case hasCode(err, "08", "40001", "40003", "40P01", "53", "57P", "58030", "55P03", "25006", "25P04"):
		return gale.Outage(err)
	case codeOf(err) == "" && isLostConnection(err):
		return gale.Outage(err)
	}
	return err
}

func isLostConnection(err error) bool {
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	_, network := errors.AsType[*net.OpError](err)
	return connecting || network || slices.ContainsFunc(
		[]error{driver.ErrBadConn, sql.ErrConnDone, pgconn.ErrConnClosed, io.EOF, io.ErrUnexpectedEOF},
		func(lost error) bool { return errors.Is(err, lost) })
}

// badData matches a wrong value, a broken constraint, a value past a limit, and a trigger's refusal.
func badData(err error) bool { return hasCode(err, "22", "23", "44", "54000", "P0001") }
