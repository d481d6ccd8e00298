package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/gale/gale/connect/internal/dialect"
)

// formatVersion is the one row of gale_format.
const formatVersion = 2

// stateTables are created in one transaction: there are all of a version's, or none.
var stateTables = []struct {
	name, columns, key string
	since              int64 // the version that added it
}{
	{"gale_format", "version BIGINT", "version", 1},
	{"gale_lanes", "topology TEXT, spout TEXT, part TEXT, lineage TEXT, epoch BIGINT, txid BIGINT, positions BIGINT", "topology, spout, part", 1},
	{"gale_batches", "topology TEXT, spout TEXT, part TEXT, txid BIGINT, metadata TEXT", "topology, spout, part, txid", 1},
	{"gale_positions", "topology TEXT, spout TEXT, part TEXT, position TEXT", "topology, spout, part", 1},
	{"gale_shapes", "topology TEXT, spout TEXT, shape TEXT", "topology, spout", 2},
	{"gale_filled", "name TEXT", "name", 2},
	{"gale_spaces", "topology TEXT, name TEXT, id BIGINT, spout TEXT, description TEXT", "topology, name", 2},
	// No value is NULL, but to check that SQLite would copy each page that a statement reuses to a journal.
	{"gale_keys", "space BIGINT, key BYTEA, hash BIGINT, value BYTEA NULL, due BIGINT NULL, wake BIGINT NULL", "space, key", 2},
	{"gale_items", "space BIGINT, key BYTEA, name BYTEA, value BYTEA NULL", "space, key, name", 2},
	{"gale_undo", "topology TEXT, spout TEXT, step BIGINT, name TEXT, entry BYTEA", "topology, spout, step", 2},
}

// progressTables are those that Reset empties, in the order in which they are locked.
var progressTables = []string{"gale_lanes", "gale_batches", "gale_positions"}

func damaged(format string, args ...any) error {
	return fmt.Errorf("gale's state is damaged: %s; restore the database from a backup", fmt.Sprintf(format, args...))
}

// stateVersion is 0 if the state tables do not exist. It refuses a newer version than ours.
func (db *DB) stateVersion(ctx context.Context, tx *sql.Tx) (int64, error) {
	if columns, err := db.columnsOf(ctx, tx, "gale_format"); err != nil || len(columns) == 0 {
		return 0, err
	}
	versions, err := query(ctx, tx, func(v *int64) []any { return []any{v} }, `SELECT * FROM gale_format`)
	switch {
	case err != nil:
		return 0, err
	case len(versions) > 0 && slices.Max(versions) > formatVersion:
		return 0, fmt.Errorf("gale's state has format version %d, which is newer than this program's %d; use a newer release of gale", slices.Max(versions), formatVersion)
	case len(versions) != 1 || versions[0] < 1:
		return 0, damaged("the table gale_format holds %v, want the one version", versions)
	}
	return versions[0], nil
}

func (db *DB) hasState(ctx context.Context, tx *sql.Tx) (bool, error) {
	version, err := db.stateVersion(ctx, tx)
	return version > 0, err
}

// checkState refuses state tables that are newer or incomplete. It writes nothing.
func (db *DB) checkState(ctx context.Context, tx *sql.Tx) error {
	version, err := db.stateVersion(ctx, tx)
	if err != nil {
		return err
	}
	for _, table := range stateTables[1:] {
		found, err := db.columnsOf(ctx, tx, table.name)
		switch {
		case err != nil:
			return err
		case version == 0 && len(found) > 0:
			return damaged("the table gale_format is missing")
		case version < table.since:
			continue
		case len(found) == 0:
			return damaged("the table %s is missing", table.name)
		}
		for column := range strings.SplitSeq(table.columns, ", ") {
			name, _, _ := strings.Cut(column, " ")
			if !slices.ContainsFunc(found, func(c dialect.Column) bool { return c.Name == name }) {
				return damaged("the table %s has no column %s", table.name, name)
			}
		}
	}
	return nil
}

// ensureState creates the state tables, or adds those that an older version lacks.
func (db *DB) ensureState(ctx context.Context, tx *sql.Tx) error {
	if version, err := db.stateVersion(ctx, tx); err != nil || version == formatVersion {
		return err
	}
	if err := db.lockSchema(ctx, tx); err != nil {
		return err
	}
	version, err := db.stateVersion(ctx, tx)
	if err != nil || version == formatVersion {
		return err
	}
	for _, table := range stateTables {
		if table.since <= version {
			continue
		}
		columns := strings.NewReplacer(" NULL,", ",", ",", " NOT NULL,", "BYTEA", db.d.Types[dialect.Bytes]).Replace(table.columns + ",")
		statements := []string{fmt.Sprintf("CREATE TABLE %s (%s PRIMARY KEY (%s))", table.name, columns, table.key)}
		if table.name == "gale_keys" {
			statements = append(statements, keyIndexes...)
		}
		// Most of these values are soon replaced, and compressing them would take longer than writing them.
		if db.d.Uncompressed != "" && strings.Contains(table.columns, "value BYTEA") {
			statements = append(statements, fmt.Sprintf(db.d.Uncompressed, table.name, "value"))
		}
		for _, statement := range statements {
			if _, err := tx.ExecContext(ctx, statement); err != nil {
				return fmt.Errorf("creating the table %s: %w", table.name, err)
			}
		}
	}
	statement := `UPDATE gale_format SET version = $1`
	if version == 0 {
		statement = `INSERT INTO gale_format VALUES ($1)`
	}
	_, err = tx.ExecContext(ctx, statement, formatVersion)
	return err
}
