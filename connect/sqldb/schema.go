package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/internal/aggregate"
	"github.com/gale/gale/internal/retry"
)

// HasRows reports whether a table exists and has a row.
func (db *DB) HasRows(ctx context.Context, table string) (has bool, err error) {
	err = db.read(ctx, func(tx *sql.Tx) error {
		found, err := db.d.Find(ctx, tx, table)
		if err != nil || !found.Exists() {
			return err
		}
		return tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM "+found.SQL+")").Scan(&has)
	})
	return has, err
}

// NumericView returns the name of the view that shows a table's decimals as
// numbers, or "" if it has none. A SQLite table with a [Decimal] gets one when a
// topology starts writing to it. It may be called after Close.
func (db *DB) NumericView(table string) string {
	view, _ := db.views.Load(table)
	name, _ := view.(string)
	return name
}

// prepare creates the table if it is missing, and checks it. It waits out an outage.
func (t *table) prepare(task gale.Task) error {
	ctx := task.Context()
	return t.named(retry.Outages(ctx, task.SetOutage, func() error {
		return t.db.write(ctx, func(tx *sql.Tx) error { return t.ensure(ctx, tx) })
	}))
}

func (t *table) ensure(ctx context.Context, tx *sql.Tx) (err error) {
	db := t.db
	if err := db.lockSchema(ctx, tx); err != nil {
		return err
	}
	if t.found, err = db.d.Find(ctx, tx, t.name); err != nil {
		return err
	}
	for _, state := range stateTables {
		if strings.EqualFold(t.found.Name, state.name) {
			return errors.New("gale keeps its own state there; choose another name")
		}
	}
	if !t.found.Exists() {
		if _, err := tx.ExecContext(ctx, t.createStatement()); err != nil {
			return err
		}
		if t.found, err = db.d.Find(ctx, tx, t.name); err != nil {
			return err
		}
	}
	if t.found.Unlogged {
		return errors.New("it is unlogged, or a partition of it is, so a crash or a failover would empty it while its input stays done; run ALTER TABLE ... SET LOGGED")
	}
	if t.found.Foreign && t.inBatches {
		return errors.New("it is a foreign table, or a partition of it is, and commits apart from the batch; connect to the database that holds it")
	}
	if err := t.match(t.found.Columns); err != nil && t.inBatches {
		return fmt.Errorf("%w; or rebuild the results, which creates the table anew", err)
	} else if err != nil {
		return err
	}
	t.makePlan()
	// Planning the statement shows whether the key has its unique index.
	rows, err := tx.QueryContext(ctx, "EXPLAIN "+t.statement(0, 1), make([]any, len(t.fields))...)
	if err == nil {
		err = errors.Join(rows.Close(), rows.Err())
	}
	switch {
	case err != nil && strings.Contains(err.Error(), "ON CONFLICT"):
		return fmt.Errorf("it needs a primary key or a unique index on exactly (%s): %w", t.keyList(), err)
	case err != nil:
		return err
	}
	return t.ensureView(ctx, tx)
}

func (t *table) ensureView(ctx context.Context, tx *sql.Tx) error {
	var decimals []string
	for _, f := range t.fields {
		if f.kind == dialect.Decimal && !f.form.Float {
			decimals = append(decimals, f.column.Name)
		}
	}
	if len(decimals) == 0 || t.db.d.NumericView == nil {
		return nil
	}
	view, err := t.db.d.NumericView(ctx, tx, t.found, decimals)
	t.db.views.Store(t.name, view)
	return err
}

// match checks that the table which exists takes our rows, and notes how.
func (t *table) match(existing []dialect.Column) error {
	var mistakes []error
	for i := range t.fields {
		f := &t.fields[i]
		at := slices.IndexFunc(existing, func(c dialect.Column) bool { return t.db.sameName(c.Name, f.name) })
		if at < 0 && len(t.keys) > 0 {
			mistakes = append(mistakes, fmt.Errorf("it has no column %q; add one of type %s, and then rebuild the table, or the rows that it has will lack their share", f.name, t.db.d.Types[f.kind]))
		} else if at < 0 {
			mistakes = append(mistakes, fmt.Errorf("it has no column %q; add one of type %s", f.name, t.db.d.Types[f.kind]))
		} else if err := f.match(existing[at], t.db.d); err != nil {
			mistakes = append(mistakes, fmt.Errorf("its column %q %w", f.name, err))
		}
	}
	for _, c := range existing {
		if c.Required && !slices.ContainsFunc(t.fields, func(f field) bool { return t.db.sameName(c.Name, f.name) }) {
			mistakes = append(mistakes, fmt.Errorf("its column %q is NOT NULL and gets no value; give it one, or a default", c.Name))
		}
	}
	return errors.Join(mistakes...)
}

func (f *field) match(column dialect.Column, d *dialect.Database) error {
	form, holds := d.FormOf(column, f.kind)
	refuses := func(role dialect.Role) bool { return slices.Contains(form.Refuses, role) }
	switch {
	case !holds:
		return fmt.Errorf("has the type %s, which could change a %v or lose digits of it; make it %s", column.Type, f.kind, d.Types[f.kind])
	case refuses(f.role), f.latest && (refuses(dialect.Key) || refuses(dialect.Max)):
		return fmt.Errorf("has the type %s, which does not compare or add exactly as a %v does, and the column's role needs that; make it %s", column.Type, f.kind, d.Types[f.kind])
	case f.role == dialect.Key && column.Lax && f.compared() == aggregate.Text:
		return errors.New("is a key, and has a collation by which different texts are equal; give it one that tells them apart, and fold the keys before they are written")
	}
	column.Checked = column.Checked || f.nullable && column.NotNull
	f.column, f.form, f.least, f.most = column, form, math.MinInt64, math.MaxInt64
	if r := form.Range; r != nil {
		f.least, f.most = decimal.Max(r.Least, decimal.NewFromInt(f.least)).IntPart(), decimal.Min(r.Most, decimal.NewFromInt(f.most)).IntPart()
		f.reach = r.Most.InexactFloat64()
	}
	return nil
}

func (t *table) makePlan() {
	columns := make([]aggregate.Column, len(t.fields))
	t.bounded, t.constrained = nil, false
	for i, f := range t.fields {
		columns[i] = aggregate.Column{Name: f.name, Kind: f.compared(), Op: f.op()}
		// A count only grows, so its last value is all that a limit needs to see.
		if f.count || f.role == dialect.Key || f.role == dialect.Plain {
			continue
		}
		if f.role == dialect.Sum && f.form.Range != nil {
			t.bounded = append(t.bounded, i)
		}
		t.constrained = t.constrained || f.column.Checked || f.column.Linked || f.column.Indexed && f.compared() == aggregate.Text
	}
	t.plan = aggregate.NewPlan(columns...)
}
