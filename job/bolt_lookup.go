package job

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/gale/gale/job/internal/lookup"
	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
	"github.com/gale/gale/txn"
)

type lookupSettings struct {
	File     settings.Path    `job:"file,oneof" doc:"A CSV file with a header."`
	Table    string           `job:"table,oneof" doc:"A table or a view."`
	Database settings.Address `job:"database" doc:"For a table: a SQLite file or a PostgreSQL URL. The default is that of the state."`
	On       fieldList        `job:"on,required,names" doc:"The fields of the key, each alone or with the column that it must equal, as in {customer: id}."`
	Into     string           `job:"into" doc:"Stands before the names of the new fields, as in customer.name."`
	Encoding string           `job:"encoding" doc:"For a file without a byte order mark, such as windows-1252. The default is utf-8."`
	csvDialect
	reading
}

// lookupTable is what the tasks of a lookup share.
type lookupTable struct {
	*lookup.Table // during a run

	name    string         // for messages
	keys    []record.Field // of the input
	columns []record.Field // the wanted ones, and then one for each key
	cells   bool           // they come from CSV
	// required is a column that cannot be null, for want of which a miss is a dead letter.
	required *record.Field
	report   func(error)
}

func addLookup(c *component, s *lookupSettings) {
	c.refusePartial()
	if !c.needFields(&s.reading, "columns") {
		return
	}
	t := &lookupTable{columns: typed(s.Fields, textField)}
	options, width := c.parseOptions(&s.notation), len(t.columns)
	out := c.withNewFields(c.in.WithoutRoles(), t.columns, s.Fields, &s.Into, options)
	for i, on := range s.On {
		key, _ := c.field(&s.On[i].Name)
		column := record.Field{Name: cmp.Or(on.Value, on.Name), Type: key.Type, Optional: true}
		t.keys, t.columns = append(t.keys, key), append(t.columns, column)
	}
	for i := width - 1; i >= 0; i-- {
		if !t.columns[i].Optional {
			t.required = &t.columns[i]
		}
	}
	open := c.queriedTable
	if s.File != "" {
		open = c.fileTable
	}
	c.keepTable(t, open(s, t, options))
	addTransform(c, out, func() *lookupBolt { return &lookupBolt{table: t, in: c.in, width: out.Width} })
}

// keepTable has the table read before each run.
func (c *component) keepTable(t *lookupTable, open func(context.Context) (lookup.Source, io.Closer, error)) {
	openBatches := 3
	for _, other := range c.all {
		if other.spout != nil {
			openBatches = max(openBatches, other.spout.MaxOpenBatches)
		}
	}
	t.report = func(err error) {
		cmp.Or(c.logger, slog.Default()).Error("a lookup goes on with its table as it last was, since the new version cannot be used", "bolt", c.name, "table", t.name, "error", err)
	}
	c.job.resources = append(c.job.resources, func(ctx context.Context) (io.Closer, error) {
		source, closer, err := open(ctx)
		if err == nil {
			if t.Table, err = lookup.Open(ctx, source, openBatches); err != nil && closer != nil {
				_ = closer.Close()
			}
		}
		if err != nil {
			return nil, fmt.Errorf("job: bolt %q cannot look up in %s: %w", c.name, t.name, err)
		}
		return closer, nil
	})
	c.job.notes = append(c.job.notes, func() string {
		if t.Table == nil || t.Last().Problem == nil {
			return ""
		}
		return fmt.Sprintf("The bolt %s went on with an earlier version of %s: %v.", c.name, t.name, t.Last().Problem)
	})
}

// appendKey adds a part of a key. It fails for one that matches nothing.
func (t *lookupTable) appendKey(key []byte, v record.Value) ([]byte, bool) {
	if t.cells && v.Type == record.Text {
		v = parse.Cell(v.Text)
	}
	text := v.Canonical()
	return append(binary.AppendUvarint(key, uint64(len(text))), text...), !v.IsNull() && (text != "" || !t.cells)
}

func (t *lookupTable) describeKey(part func(i int) record.Value) string {
	parts := make([]string, len(t.keys))
	for i, column := range t.columns[len(t.columns)-len(t.keys):] {
		if parts[i] = fmt.Sprintf("%s %.60q", column.Name, part(i)); part(i).IsNull() {
			parts[i] = column.Name + " null"
		}
	}
	return strings.Join(parts, " and ")
}

type lookupBolt struct {
	table *lookupTable
	in    record.Schema
	width int
	key   []byte
	slab  record.Slab

	call   context.Context // the last, whose batch has the version pinned
	pinned *lookup.Version
}

func (l *lookupBolt) Execute(ctx context.Context, in record.Record, out *emitter) error {
	if ctx != l.call {
		l.call, l.pinned = ctx, nil
		if attempt, inBatch := txn.AttemptOf(ctx); inBatch {
			l.pinned = l.table.For(ctx, attempt, l.table.report)
		}
	}
	version := l.pinned
	if version == nil {
		version = l.table.Current(ctx, l.table.report)
	}
	r, err := l.find(version, in)
	if err != nil {
		return reject(ctx, out, in, err)
	}
	out.Emit(r)
	return nil
}

func (l *lookupBolt) find(version *lookup.Version, in record.Record) (record.Record, error) {
	t, usable := l.table, true
	l.key = l.key[:0]
	for i := 0; usable && i < len(t.keys); i++ {
		l.key, usable = t.appendKey(l.key, in.Get(t.keys[i].Slot))
	}
	var values []record.Value
	if usable {
		values = version.Find(l.key)
	}
	if values == nil && t.required != nil {
		miss := fmt.Sprintf("%s has no row with %s", t.name, t.describeKey(func(i int) record.Value { return in.Get(t.keys[i].Slot) }))
		if version.Problem != nil {
			return in, fmt.Errorf("%s, and its newest version cannot be used: %w", miss, version.Problem)
		}
		return in, fmt.Errorf(`%s; add it and replay the letter, or if %q may be null, give it the type "%v?"`, miss, t.required.Name, t.required.Type)
	}
	r := l.slab.Widen(in, l.width)
	clear(r.Values[l.in.Width:])
	copy(r.Values[l.in.Width:], values)
	return r, nil
}

// lookedUp describes a field that the bolt adds, for the job's shape. The table may move, and its rows may change.
func (t tracer) lookedUp(c *component, s *lookupSettings, f record.Field) string {
	var keys []string
	for _, on := range s.On {
		keys = append(keys, cmp.Or(on.Value, on.Name)+" is "+t.input(c, on.Name).From)
	}
	return shortened(s.Fields[f.Slot-c.in.Width].Name + " of the row whose " + strings.Join(keys, " and "))
}
