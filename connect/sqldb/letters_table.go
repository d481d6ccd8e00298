package sqldb

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/connect/letter"
)

// ReadLetters shows visit each of a topology's letters in a table of
// [DeadLetterCommitter], the oldest first. It writes nothing, and a missing table has none.
func (db *DB) ReadLetters(ctx context.Context, table, topology string, visit func(letter.Letter)) error {
	return db.read(ctx, func(tx *sql.Tx) error {
		t, err := db.findLetters(ctx, tx, table)
		if t == nil {
			return err
		}
		return t.scan(ctx, tx, func(l letter.Letter, _ any) { visit(l) }, "topology = $1", quoteIfNeeded(topology))
	})
}

// DropLetters deletes those of a topology's letters that have one of the ids.
func (db *DB) DropLetters(ctx context.Context, table, topology string, ids []string) error {
	return db.changeLetters(ctx, table, func(tx *sql.Tx, name string) error {
		_, err := deleteLetters(ctx, tx, name, topology, ids)
		return err
	})
}

// RenameLetters gives one topology's letters to another.
func (db *DB) RenameLetters(ctx context.Context, table, from, to string) error {
	return db.changeLetters(ctx, table, func(tx *sql.Tx, name string) error {
		_, err := tx.ExecContext(ctx, "UPDATE "+name+" SET topology = $1 WHERE topology = $2", quoteIfNeeded(to), quoteIfNeeded(from))
		return err
	})
}

// letterTable is a table of dead letters that exists.
type letterTable struct {
	name    string // as SQL has it
	row     string // the expression that tells one row from all others
	columns []dialect.Column
}

// findLetters returns nil for a table that is missing. One that is no table of
// letters is left to Insert, which says what it lacks.
func (db *DB) findLetters(ctx context.Context, tx *sql.Tx, table string) (*letterTable, error) {
	found, err := db.d.Find(ctx, tx, table)
	t := &letterTable{name: found.SQL, row: "ctid", columns: found.Columns}
	if db.d.OneWriter {
		t.row = "rowid"
	}
	for _, name := range []string{"time", "topology", "component", "origin", "cause", "value", "encoding", "version"} {
		if !t.has(name) {
			return nil, err
		}
	}
	return t, nil
}

func (t *letterTable) has(column string) bool {
	return slices.ContainsFunc(t.columns, func(c dialect.Column) bool { return c.Name == column })
}

// changeLetters brings the table up to date, if it exists, and then calls change, if there is one.
func (db *DB) changeLetters(ctx context.Context, table string, change func(tx *sql.Tx, name string) error) error {
	return db.write(ctx, func(tx *sql.Tx) error {
		if err := db.lockSchema(ctx, tx); err != nil {
			return err
		}
		t, err := db.findLetters(ctx, tx, table)
		if t == nil {
			return err
		}
		if err := t.upgrade(ctx, tx); err != nil {
			return fmt.Errorf("giving the table %q the columns id and replay: %w", table, err)
		}
		if change == nil {
			return nil
		}
		return change(tx, t.name)
	})
}

// upgrade gives the rows of version 1 the ids under which they have been listed. They stay of version 1.
func (t *letterTable) upgrade(ctx context.Context, tx *sql.Tx) error {
	for _, column := range []string{"id", "replay"} {
		if t.has(column) {
			continue
		}
		if _, err := tx.ExecContext(ctx, "ALTER TABLE "+t.name+" ADD COLUMN "+column+" TEXT"); err != nil {
			return err
		}
	}
	// Only a table's owner can index it, and the letters are right without.
	index := "CREATE INDEX IF NOT EXISTS gale_letters_" + letter.IDOf(t.name) + " ON " + t.name + " (id)"
	if _, err := tx.ExecContext(ctx, "SAVEPOINT gale_index"); err != nil {
		return err
	} else if _, err := tx.ExecContext(ctx, index); err != nil {
		if _, err := tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT gale_index"); err != nil {
			return err
		}
	}
	var updates [][]any
	err := t.scan(ctx, tx, func(l letter.Letter, row any) { updates = append(updates, []any{l.ID, row}) }, "id IS NULL")
	for i := 0; err == nil && i < len(updates); i++ {
		_, err = tx.ExecContext(ctx, "UPDATE "+t.name+" SET id = $1 WHERE "+t.row+" = $2", updates[i]...)
	}
	return err
}

func (t *letterTable) scan(ctx context.Context, tx *sql.Tx, visit func(l letter.Letter, row any), where string, args ...any) error {
	newer := "NULL, NULL"
	if t.has("id") && t.has("replay") {
		newer = "id, replay"
	}
	rows, err := tx.QueryContext(ctx, fmt.Sprintf(`SELECT CAST(%s AS TEXT), "time", topology, component, origin, cause, "value", encoding, version, %s
		FROM %s WHERE %s ORDER BY "time"`, t.row, newer, t.name, where), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	twins := map[string]int{}
	for rows.Next() {
		var l letter.Letter
		var row, made, value, encoding string
		var id, replay sql.NullString
		var version int
		if err := rows.Scan(&row, &made, &l.Topology, &l.Component, &l.Origin, &l.Cause, &value, &encoding, &version, &id, &replay); err != nil {
			return err
		}
		if version > letter.Version {
			return fmt.Errorf("a dead letter in %s has version %d, and this release reads up to %d; upgrade gale", t.name, version, letter.Version)
		}
		l.Time, _ = time.Parse(time.RFC3339Nano, made) // it is only shown
		l.ID, l.Time, l.Value, l.Replay, l.Old = id.String, l.Time.UTC(), decodeValue(value, encoding), json.RawMessage(replay.String), version == 1
		if !id.Valid {
			same := letter.IDOf(l.Time.String(), l.Topology, l.Component, l.Origin, l.Cause, value)
			twins[same]++
			l.ID = letter.IDOf(same, strconv.Itoa(twins[same]))
		}
		visit(l, row)
	}
	return rows.Err()
}

func decodeValue(text, encoding string) any {
	if encoding == "json" && json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	if plain, err := strconv.Unquote(text); encoding == "quoted" && err == nil {
		return plain
	}
	return text
}
