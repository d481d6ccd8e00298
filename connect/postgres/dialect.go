package postgres

import (
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/txn"
)

// evictStatement ends the session whose transaction has a lane's row locked, if
// it has been waiting for its client for too long. The server's idle timeout
// misses a client that froze in the middle of a statement.
const evictStatement = `
	SELECT pg_terminate_backend(pid) FROM pg_stat_activity
	WHERE backend_xid = (SELECT xmax FROM gale_lanes WHERE topology = $1 AND spout = $2 AND part = $3)
		AND wait_event_type = 'Client' AND state_change < clock_timestamp() - $4::bigint * interval '1 ms'`

// session is how each transaction begins.
type session struct {
	pool *sql.DB
	// local has the settings that are made for each transaction, so that they hold behind a pooler too.
	local   map[string]string
	ownSync bool // the user has set synchronous_commit
}

func (s session) beginner(options sql.TxOptions, calls ...string) func(context.Context) (*sql.Tx, error) {
	var args []any
	for name, value := range s.local {
		args = append(args, name, value)
		calls = append(calls, fmt.Sprintf("set_config($%d, $%d, true)", len(args)-1, len(args)))
	}
	return func(ctx context.Context) (*sql.Tx, error) {
		tx, err := s.pool.BeginTx(ctx, &options)
		if err != nil || len(calls) == 0 {
			return tx, err
		}
		if _, err := tx.ExecContext(ctx, "SELECT "+strings.Join(calls, ", "), args...); err != nil {
			_ = tx.Rollback()
			return nil, err
		}
		return tx, nil
	}
}

func describe(name string, session session, s settings) *dialect.Database {
	setUp := []string{fmt.Sprintf("set_config('idle_in_transaction_session_timeout', '%d', true)", s.freezeTimeout.Milliseconds())}
	if !session.ownSync {
		setUp = append(setUp, "CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END")
	}
	// A statement that waited for a lock must see what its holder committed.
	beginWrite := session.beginner(sql.TxOptions{Isolation: sql.LevelReadCommitted}, setUp...)
	return &dialect.Database{
		Name: name, Pool: session.pool, ReadOnly: s.readOnly,
		StrictText: true, MaxNameBytes: maxNameBytes, MaxParameters: 65535,
		// An entry of a B-tree has at most 2,704 bytes; the rest is for the headers of up to 32 columns.
		MaxKeyBytes:  2400,
		Types:        types,
		Uncompressed: "ALTER TABLE %s ALTER %s SET STORAGE EXTERNAL",
		LockRows:     " FOR UPDATE",
		LockSchema:   "SELECT pg_advisory_xact_lock(x'67616c65'::bigint)", // "gale" in ASCII
		LockName:     "SELECT pg_advisory_xact_lock(x'67616c65'::int, hashtext($1))",
		ShareName:    "SELECT pg_advisory_xact_lock_shared(x'67616c65'::int, hashtext($1))",
		Find:         find,
		BeginRead:    session.beginner(sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}),
		BeginWrite:   beginWrite,
		Evict: func(ctx context.Context, lane txn.Lane) error {
			tx, err := beginWrite(ctx)
			if err != nil {
				return err
			}
			_, err = tx.ExecContext(ctx, evictStatement, lane.Topology, lane.Spout, lane.Partition, s.freezeTimeout.Milliseconds())
			return errors.Join(err, tx.Rollback())
		},
		FormOf:       formOf,
		Rows:         rows,
		Arrays:       arrays,
		BinaryArrays: binaryArrays,
		Combine:      combine,
		Literal:      literal, Spell: spell, Remove: remove,
		Before:  `CAST(%s AS timestamptz) < to_timestamp(CAST($1 AS bigint))`,
		Mark:    mark,
		BadData: badData,
	}
}

func rows(types []string, _ int) string {
	arrays := make([]string, len(types))
	for i, name := range types {
		arrays[i] = fmt.Sprintf("$%d::%s[]", i+1, name)
	}
	return "SELECT * FROM unnest(" + strings.Join(arrays, ", ") + ")"
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// arrays spells its arrays out, which the driver can send as any type, an enum's too.
func arrays(values []any, columns int) []any {
	// In this mode the driver does not first ask for the types, as it otherwise would after each refused row.
	parameters := []any{pgx.QueryExecModeExec}
	var text []byte
	for column := range columns {
		text = append(text[:0], '{')
		for i := column; i < len(values); i += columns {
			switch v := values[i].(type) {
			case nil:
				text = append(text, "NULL"...)
			case string:
				text = append(append(append(text, '"'), escaper.Replace(v)...), '"')
			case []byte:
				text = append(hex.AppendEncode(append(text, `"\\x`...), v), '"')
			case int64:
				text = strconv.AppendInt(text, v, 10)
			default:
				text = fmt.Append(text, v)
			}
			text = append(text, ',')
		}
		text[len(text)-1] = '}'
		parameters = append(parameters, string(text))
	}
	return parameters
}

func binaryArrays(values []any, columns []string) (parameters []any) {
	for column, name := range columns {
		var numbers []pgtype.Int8
		var blobs [][]byte
		for i := column; i < len(values); i += len(columns) {
			if name == types[dialect.Int] {
				n, valid := values[i].(int64)
				numbers = append(numbers, pgtype.Int8{Int64: n, Valid: valid})
			} else {
				blob, valid := values[i].([]byte)
				if valid && blob == nil {
					blob = []byte{}
				}
				blobs = append(blobs, blob)
			}
		}
		if numbers != nil {
			parameters = append(parameters, numbers)
		} else {
			parameters = append(parameters, blobs)
		}
	}
	return parameters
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
	}
	if kind == dialect.Float {
		// A float's shortest spelling is the exact sum so far, while that has at most 15 digits.
		stored, added = stored+"::text::numeric", added+"::text::numeric"
	}
	return fmt.Sprintf("coalesce(%[1]s + %[2]s, %[1]s, %[2]s)", stored, added)
}
