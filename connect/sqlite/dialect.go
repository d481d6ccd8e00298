package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/internal/dialect"
)

func describe(name string, pool *sql.DB, readOnly bool) *dialect.Database {
	return &dialect.Database{
		Name: name, Pool: pool, ReadOnly: readOnly,
		OneWriter: true, FoldsNames: true, MaxNameBytes: 1024, MaxParameters: 32766,
		Types: map[dialect.Kind]string{
			dialect.Text: "TEXT", dialect.Int: "INTEGER", dialect.Float: "REAL", dialect.Bool: "INTEGER",
			dialect.Bytes: "BLOB", dialect.Decimal: "TEXT", dialect.Time: "TEXT", dialect.Bucket: "TEXT",
		},
		OrFail:           " OR FAIL",
		KeyedTableSuffix: " WITHOUT ROWID",
		Find:             find,
		NumericView:      numericView,
		BeginRead:        func(ctx context.Context) (*sql.Tx, error) { return pool.BeginTx(ctx, &sql.TxOptions{ReadOnly: true}) },
		BeginWrite:       func(ctx context.Context) (*sql.Tx, error) { return pool.BeginTx(ctx, nil) },
		FormOf:           formOf,
		Rows:             rows,
		Combine:          combine,
		Literal:          literal, Spell: spell, Remove: remove,
		Before:  `unixepoch(%s) < $1`,
		Mark:    mark,
		BadData: badData,
	}
}

func rows(types []string, n int) string {
	row := "(" + strings.Repeat(",?", len(types))[1:] + ")"
	return "VALUES " + strings.Repeat(","+row, n)[1:]
}

// formOf follows SQLite's rules of affinity, by which a column's declared type
// converts what is stored in it: "007" becomes 7 in any numeric column.
func formOf(column dialect.Column, kind dialect.Kind) (form dialect.Form, holds bool) {
	has := func(parts ...string) bool {
		for _, part := range parts {
			if strings.Contains(strings.ToUpper(column.Type), part) {
				return true
			}
		}
		return false
	}
	var text, untyped, floating bool
	switch {
	case has("INT"):
	case has("CHAR", "CLOB", "TEXT"):
		text = true
	case has("BLOB") || column.Type == "":
		untyped = true
	case has("REAL", "FLOA", "DOUB"): //nolint:misspell // SQLite matches these four letters
		floating = true
	}
	switch {
	case floating && (kind == dialect.Int || kind == dialect.Decimal):
		return dialect.Form{Float: true, Refuses: []dialect.Role{dialect.Key}}, true
	case kind == dialect.Text, kind == dialect.Decimal:
		return form, text || untyped
	case kind == dialect.Int:
		return dialect.Form{Range: dialect.IntRange(64)}, !text
	case kind == dialect.Bool:
		return form, !text && !floating
	case kind == dialect.Float:
		return form, !text
	}
	return form, true // bytes are never converted, and a time does not look like a number
}

func combine(kind dialect.Kind, role dialect.Role, stored, added string) string {
	switch {
	case kind == dialect.Decimal, kind == dialect.Float && role == dialect.Sum:
		return fmt.Sprintf("gale_decimal(%d, %s, %s)", role, stored, added)
	case role == dialect.Sum:
		// SQLite turns a sum that overflows into a float, and takes text for 0. Only those cases call Go.
		return fmt.Sprintf("CASE WHEN typeof(%[1]s) = 'integer' AND typeof(%[1]s + %[2]s) = 'integer' THEN %[1]s + %[2]s ELSE gale_add(%[1]s, %[2]s) END", stored, added)
	case role == dialect.Min:
		return fmt.Sprintf("coalesce(min(%[1]s COLLATE BINARY, %[2]s), %[1]s, %[2]s)", stored, added)
	}
	return fmt.Sprintf("coalesce(max(%[1]s COLLATE BINARY, %[2]s), %[1]s, %[2]s)", stored, added)
}

// codeOf returns an error's primary result code, or 0.
func codeOf(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xFF
	}
	return 0
}

func mark(err error) error {
	switch codeOf(err) {
	case codes.SQLITE_BUSY, codes.SQLITE_PROTOCOL:
		return gale.Outage(fmt.Errorf("another connection is writing to it: %w", err))
	case codes.SQLITE_FULL, codes.SQLITE_IOERR:
		return gale.Outage(err)
	case codes.SQLITE_NOTADB:
		return fmt.Errorf("it is not a SQLite database, or is damaged; give another path, or restore it from a backup: %w", err)
	case codes.SQLITE_CORRUPT:
		return fmt.Errorf("the file is damaged; restore it from a backup: %w", err)
	case codes.SQLITE_CANTOPEN:
		return fmt.Errorf("check the permissions of the file and its folder: %w", err)
	}
	return err
}

func badData(err error) bool {
	switch codeOf(err) {
	case codes.SQLITE_CONSTRAINT, codes.SQLITE_MISMATCH, codes.SQLITE_TOOBIG:
		return true
	case codes.SQLITE_ERROR:
		return strings.Contains(err.Error(), refusal)
	}
	return false
}
