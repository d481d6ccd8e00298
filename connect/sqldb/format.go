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
const formatVersion = 1

// stateTables are created together, in one transaction: there are all or none.
var stateTables = []struct{ name, columns, key string }{
	{"gale_format", "version BIGINT", "version"},
	{"gale_lanes", "topology TEXT, spout TEXT, part TEXT, lineage TEXT, epoch BIGINT, txid BIGINT, positions BIGINT", "topology, spout, part"},
	{"gale_batches", "topology TEXT, spout TEXT, part TEXT, txid BIGINT, metadata TEXT", "topology, spout, part, txid"},
	{"gale_positions", "topology TEXT, spout TEXT, part TEXT, position TEXT", "topology, spout, part"},
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("gale's state is damaged: %s; restore the database from a backup", fmt.Sprintf(format, args...))
}

// hasState reports whether the state tables exist, and refuses a version other than ours.
func (db *DB) hasState(ctx context.Context, tx *sql.Tx) (bool, error) {
	if columns, err := db.columnsOf(ctx, tx, "gale_format"); err != nil || len(columns) == 0 {
		return false, err
	}
	versions, err := query(ctx, tx, func(v *int64) []any { return []any{v} }, `SELECT * FROM gale_format`)
	switch {
	case err != nil:
		return false, err
	case len(versions) > 0 && slices.Max(versions) > formatVersion:
		return false, fmt.Errorf("gale's state has format version %d, which is newer than this program's %d; use a newer release of gale", slices.Max(versions), formatVersion)
	case !slices.Equal(versions, []int64{formatVersion}):
		return false, damaged("the table gale_format holds %v, want the one version", versions)
	}
	return true, nil
}

// checkState refuses state tables that are newer or incomplete. It writes nothing.
func (db *DB) checkState(ctx context.Context, tx *sql.Tx) error {
	exists, err := db.hasState(ctx, tx)
	if err != nil {
		return err
	}
	for _, table := range stateTables[1:] {
		found, err := db.columnsOf(ctx, tx, table.name)
		switch {
		case err != nil:
			return err
		case !exists && len(found) > 0:
			return damaged("the table gale_format is missing")
		case !exists:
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

func (db *DB) ensureState(ctx context.Context, tx *sql.Tx) error {
	if exists, err := db.hasState(ctx, tx); err != nil || exists {
		return err
	}
	if err := db.lockSchema(ctx, tx); err != nil {
		return err
	}
	if exists, err := db.hasState(ctx, tx); err != nil || exists {
		return err
	}
	for _, table := range stateTables {
		columns := strings.ReplaceAll(table.columns+",", ",", " NOT NULL,")
		if _, err := tx.ExecContext(ctx, fmt.Sprintf("CREATE TABLE %s (%s PRIMARY KEY (%s))", table.name, columns, table.key)); err != nil {
			return fmt.Errorf("creating the table %s: %w", table.name, err)
		}
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO gale_format VALUES ($1)`, formatVersion)
	return err
}
