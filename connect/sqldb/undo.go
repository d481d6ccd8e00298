package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/fxamacker/cbor/v2"

	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/txn"
)

const undoVersion = 1

// undoStep takes back one statement of a provisional batch. It is stored as CBOR in
// gale_undo, in that batch's transaction, so a statement that is rolled back leaves none.
type undoStep struct {
	Version int
	Table   string
	Columns []string
	Kinds   []dialect.Kind
	Keys    []int // indexes in Columns
	// Of a table without a key: the rows that were added, as the dialect spells them.
	Added []string
	// Of a table with one: the rows as they were, and the keys that had none, value after value.
	Before, Absent []any
	// Likewise what was written, and how, so that it can be written again.
	Given     []any
	Roles     []dialect.Role
	Latest    int // an index in Columns, or -1
	How       manner
	Component string
}

var undoDecoding, _ = cbor.DecOptions{IntDec: cbor.IntDecConvertSignedOrFail, UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: 1<<31 - 1}.DecMode()

func (*gatherer[T]) CanUndo()     {}
func (*combiner[T]) CanUndo()     {}
func (*letterCommitter) CanUndo() {}

func (*committer[T]) Contained() bool    { return true }
func (*letterCommitter) Contained() bool { return true }

func (t *table) columns() (columns []dialect.Column) {
	for _, f := range t.fields {
		columns = append(columns, f.column)
	}
	return columns
}

// writeUndoably is writeSome for a provisional batch. It returns the step, encoded.
func (w *rowWriter) writeUndoably(ctx context.Context, rows []*row) (_ []byte, err error) {
	t := rows[0].table
	step := undoStep{Version: undoVersion, Table: t.name, Keys: t.keys, Latest: t.latest, How: rows[0].how &^ blind, Component: t.component}
	for _, f := range t.fields {
		step.Columns, step.Kinds, step.Roles = append(step.Columns, f.name), append(step.Kinds, f.kind), append(step.Roles, f.role)
	}
	if len(t.keys) == 0 {
		step.Added, err = selectPrepared(ctx, w.preparer, dialect.One[string], t.statement(rows[0].how, len(rows))+" RETURNING "+t.db.d.Spell(t.columns()), w.arguments(rows))
	} else if err = w.readBefore(ctx, rows, &step); err == nil {
		step.Given, err = givenOf(rows), w.writeSome(ctx, rows)
	}
	if err != nil {
		return nil, err
	}
	return cbor.Marshal(step)
}

func (w *rowWriter) writeProvisionally(ctx context.Context, rows []*row) error {
	entry, err := w.writeUndoably(ctx, rows)
	if w.steps++; err == nil {
		_, err = w.tx.ExecContext(ctx, `INSERT INTO gale_undo (topology, spout, step, name, entry) VALUES ($1, $2, $3, $4, $5)`,
			w.provisional.Topology, w.provisional.Spout, w.steps, rows[0].table.layerName(), entry)
	}
	return err
}

func (w *rowWriter) readBefore(ctx context.Context, rows []*row, step *undoStep) error {
	t := rows[0].table
	var selected, same []string
	for _, f := range t.fields {
		selected = append(selected, t.db.d.Literal("kept."+dialect.Quote(f.name), f.column))
	}
	for _, i := range t.keys {
		name := dialect.Quote(t.fields[i].name)
		same = append(same, fmt.Sprintf("kept.%[1]s = given.%[1]s", name))
		selected = append(selected, t.db.d.Literal("given."+name, t.fields[i].column))
	}
	names, query := t.source(len(rows))
	found, err := selectPrepared(ctx, w.preparer, func(values *[]any) (pointers []any) {
		*values = make([]any, len(selected))
		for i := range *values {
			pointers = append(pointers, &(*values)[i])
		}
		return pointers
	}, fmt.Sprintf("WITH given (%s) AS (%s) SELECT %s FROM given LEFT JOIN %s AS kept ON %s",
		names, query, strings.Join(selected, ", "), t.found.SQL, strings.Join(same, " AND ")), w.arguments(rows))
	for _, values := range found {
		if values[t.keys[0]] == nil {
			step.Absent = append(step.Absent, values[len(t.fields):]...)
		} else {
			step.Before = append(step.Before, values[:len(t.fields)]...)
		}
	}
	return err
}

func decodeStep(entry []byte) (step undoStep, _ error) {
	err := undoDecoding.Unmarshal(entry, &step)
	if step.Version > undoVersion {
		return step, fmt.Errorf("gale_undo has format version %d, which is newer than this program's; use a newer release of gale", step.Version)
	} else if err != nil || !step.sound() {
		return step, errDamagedStep
	}
	return step, nil
}

var errDamagedStep = damaged("a row of gale_undo cannot be read")

func (s *undoStep) sound() bool {
	width := len(s.Columns)
	return s.Version > 0 && width > 0 && len(s.Kinds) == width && len(s.Roles) == width && s.Latest < width &&
		len(s.Before)%width == 0 && len(s.Given)%width == 0 && len(s.Absent)%max(len(s.Keys), 1) == 0 && (len(s.Keys) == 0 || len(s.Given) > 0) &&
		!slices.ContainsFunc(s.Keys, func(i int) bool { return i < 0 || i >= width }) &&
		!slices.ContainsFunc(s.Kinds, func(k dialect.Kind) bool { return k > dialect.Bucket })
}

// takeBackAll takes back steps, in the order given.
func (b *batchTx) takeBackAll(ctx context.Context, all []undoStep) error {
	var steps []undoStep
	for _, step := range all {
		// Finding added rows may take a pass over their table, so it is done once for each.
		if at := slices.IndexFunc(steps, func(s undoStep) bool {
			return len(s.Keys)+len(step.Keys) == 0 && s.Table == step.Table && slices.Equal(s.Columns, step.Columns)
		}); at >= 0 {
			steps[at].Added = append(steps[at].Added, step.Added...)
		} else {
			steps = append(steps, step)
		}
	}
	for _, step := range steps {
		found, err := b.find(ctx, step.Table)
		if err == nil && found.Exists() {
			err = b.takeBack(ctx, step, found)
		}
		if err != nil {
			return fmt.Errorf("taking the results of open windows out of the table %q: %w", step.Table, err)
		}
	}
	return nil
}

func (b *batchTx) find(ctx context.Context, name string) (found dialect.Table, err error) {
	found, known := b.found[name]
	if !known {
		found, err = b.db.d.Find(ctx, b.tx, name)
		b.found[name] = found
	}
	return found, err
}

func (b *batchTx) takeBack(ctx context.Context, step undoStep, found dialect.Table) error {
	var columns []dialect.Column
	var names, types, keys, keyTypes, changes []string
	for i, name := range step.Columns {
		at := slices.IndexFunc(found.Columns, func(c dialect.Column) bool { return b.db.sameName(c.Name, name) })
		if at < 0 {
			return fmt.Errorf("its column %q is gone; put it back, or rebuild the table", name)
		}
		form, _ := b.db.d.FormOf(found.Columns[at], step.Kinds[i])
		columns, names, types = append(columns, found.Columns[at]), append(names, dialect.Quote(name)), append(types, form.Parameter)
		changes = append(changes, fmt.Sprintf("%[1]s = excluded.%[1]s", names[i]))
	}
	if len(step.Keys) == 0 {
		counts := map[string]int{}
		for _, spelled := range step.Added {
			counts[spelled]++
		}
		return b.db.d.Remove(ctx, b.tx, found, b.db.d.Spell(columns), counts)
	}
	for _, i := range step.Keys {
		keys, keyTypes = append(keys, names[i]), append(keyTypes, types[i])
	}
	key := strings.Join(keys, ", ")
	err := b.execInBulk(ctx, bulkStatement{"WITH gone (" + key + ") AS (", fmt.Sprintf(") DELETE FROM %s WHERE (%s) IN (SELECT * FROM gone)", found.SQL, key)}, keyTypes, step.Absent)
	if err != nil {
		return err
	}
	return b.execInBulk(ctx, bulkStatement{
		fmt.Sprintf("INSERT INTO %s (%s) ", found.SQL, strings.Join(names, ", ")),
		fmt.Sprintf(" ON CONFLICT (%s) DO UPDATE SET %s", key, strings.Join(changes, ", ")),
	}, types, step.Before)
}

// moveKeys gives one spout's keyed state and undo steps to another, in place of its own.
func moveKeys(ctx context.Context, tx *sql.Tx, from, to txn.Lane) error {
	const ofSpout = `topology = $1 AND spout = $2`
	err := deleteKeys(ctx, tx, ofSpout, to.Topology, to.Spout)
	for _, table := range []string{"gale_spaces", "gale_undo"} {
		if err == nil {
			_, err = tx.ExecContext(ctx, `UPDATE `+table+` SET topology = $3, spout = $4 WHERE `+ofSpout, from.Topology, from.Spout, to.Topology, to.Spout)
		}
	}
	return err
}
