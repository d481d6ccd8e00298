package sqldb

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/internal/aggregate"
	"github.com/gale/gale/txn"
)

// Provisional rows lie in layers on top of a table's final ones, in the order of their
// steps' numbers. Taking a layer back restores what was under it, so nothing may come
// in between: a lane that writes to the table lifts the other lanes' layers, and lays
// them again before it commits. No arithmetic could do that for a Min or a Max.

// layer is an undo step of some spout.
type layer struct {
	spout  txn.Lane
	number int64
	entry  []byte
	step   undoStep
}

// layerName is the same for all spellings of a table's name. That others may share it costs only time.
func (t *table) layerName() string { return strings.ToLower(t.found.Name) }

// undo takes back what the spout's last batch wrote, if that was provisional.
func (b *batchTx) undo(ctx context.Context) error {
	const ofSpout = ` FROM gale_undo WHERE topology = $1 AND spout = $2`
	own := b.commit.Lane
	names, err := query(ctx, b.tx, dialect.One[string], `SELECT DISTINCT name`+ofSpout+` ORDER BY name`, own.Topology, own.Spout)
	for _, name := range names {
		if err == nil {
			err = b.enter(ctx, name)
		}
	}
	if err == nil && len(names) > 0 {
		_, err = b.tx.ExecContext(ctx, `DELETE`+ofSpout, own.Topology, own.Spout)
	}
	return err
}

// write writes rows under the layers of other lanes, or in a provisional batch on top of them.
func (b *batchTx) write(ctx context.Context, rows []row) error {
	var names []string
	for i := range rows {
		if t := rows[i].table; len(t.keys) > 0 && (i == 0 || t != rows[i-1].table) {
			names = append(names, t.layerName())
		}
	}
	slices.Sort(names)
	for _, name := range names {
		if err := b.enter(ctx, name); err != nil {
			return err
		}
	}
	return b.writer.write(ctx, rows)
}

// enter comes before the transaction's first write to a table. It takes all layers off, and keeps new ones from coming.
func (b *batchTx) enter(ctx context.Context, name string) error {
	if slices.Contains(b.entered, name) {
		return nil
	}
	b.entered = append(b.entered, name)
	lock := b.db.d.ShareName
	if b.commit.Provisional {
		lock = b.db.d.LockName
	}
	if lock != "" {
		if _, err := b.tx.ExecContext(ctx, lock, name); err != nil {
			return err
		}
	}
	layers, err := query(ctx, b.tx, func(l *layer) []any { return []any{&l.spout.Topology, &l.spout.Spout, &l.number, &l.entry} },
		`SELECT topology, spout, step, entry FROM gale_undo WHERE name = $1 ORDER BY step, topology, spout`+b.db.d.LockRows, name)
	if err != nil {
		return err
	}
	var steps []undoStep
	for _, l := range layers {
		if l.step, err = decodeStep(l.entry); err != nil {
			return err
		}
		b.writer.steps = max(b.writer.steps, l.number)
		// Rows without a key hide no others.
		if own := l.spout == b.commit.Lane; own {
			steps = append(steps, l.step)
		} else if len(l.step.Keys) > 0 {
			steps, b.lifted = append(steps, l.step), append(b.lifted, l)
		}
	}
	slices.Reverse(steps)
	if err := b.takeBackAll(ctx, steps); err != nil || !b.commit.Provisional {
		return err
	}
	return b.layAgain(ctx)
}

// layAgain writes the lifted layers, and notes what is under them now.
func (b *batchTx) layAgain(ctx context.Context) error {
	lifted := b.lifted
	b.lifted = nil
	for _, l := range lifted {
		rows, err := b.rowsOfLayer(ctx, l)
		if err == nil && len(rows) > 0 {
			if l.entry, err = b.writer.writeUndoably(ctx, rows); err == nil {
				_, err = b.tx.ExecContext(ctx, `UPDATE gale_undo SET entry = $4 WHERE topology = $1 AND spout = $2 AND step = $3`, l.spout.Topology, l.spout.Spout, l.number, l.entry)
			}
		}
		if err != nil {
			return fmt.Errorf("keeping the results of the open windows of %q in the table %q: %w", l.spout, l.step.Table, err)
		}
	}
	return nil
}

// rowsOfLayer returns none if the table is gone.
func (b *batchTx) rowsOfLayer(ctx context.Context, l layer) (rows []*row, err error) {
	s := l.step
	t := &table{db: b.db, name: s.Table, keys: s.Keys, latest: s.Latest, topology: l.spout.Topology, component: s.Component}
	for i, name := range s.Columns {
		t.fields = append(t.fields, field{name: name, kind: s.Kinds[i], role: s.Roles[i], latest: i == s.Latest})
	}
	if t.found, err = b.find(ctx, s.Table); err != nil || !t.found.Exists() {
		return nil, err
	}
	if err := t.match(t.found.Columns); err != nil {
		return nil, err
	}
	for given := range slices.Chunk(s.Given, len(t.fields)) {
		r := &row{table: t, how: s.How, Row: aggregate.Row{Values: make([]aggregate.Value, len(given))}}
		for i := range given {
			if !t.fields[i].restore(given[i], &r.Values[i]) {
				return nil, errDamagedStep
			}
		}
		rows = append(rows, r)
	}
	return rows, nil
}

// givenOf returns the values of rows as a step stores them.
func givenOf(rows []*row) (given []any) {
	fields := rows[0].table.fields
	for _, r := range rows {
		for i := range fields {
			switch v, kind := &r.Values[i], fields[i].compared(); {
			case v.Null:
				given = append(given, nil)
			case kind == aggregate.Text:
				given = append(given, v.Text)
			case kind == aggregate.Decimal:
				given = append(given, dialect.FormatDecimal(v.Decimal))
			default:
				given = append(given, v.Number)
			}
		}
	}
	return given
}

// restore reads what givenOf has made of a value, and reports whether it is that.
func (f *field) restore(given any, v *aggregate.Value) (ok bool) {
	switch kind := f.compared(); {
	case given == nil:
		v.Null, ok = true, true
	case kind == aggregate.Text:
		v.Text, ok = given.(string)
	case kind == aggregate.Decimal:
		text, _ := given.(string)
		var err error
		v.Decimal, err = decimal.NewFromString(text)
		ok = err == nil && !strings.ContainsAny(text, "eE")
	default:
		v.Number, ok = given.(int64)
	}
	return ok
}
