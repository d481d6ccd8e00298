package job

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
	"github.com/gale/gale/job/internal/tally"
	"github.com/gale/gale/txn"
)

type sqlSettings struct {
	Table    string           `job:"table,required,short" doc:"The table, which is created if it is missing."`
	Database settings.Address `job:"database" doc:"A SQLite file or a PostgreSQL URL. In an exactly-once job it is that of the state."`
	Fields   []string         `job:"fields" doc:"The fields to write, each to the column of its name. The default is all."`
	Key      []string         `job:"key" doc:"Keeps one row for each value of these fields: the latest. An aggregate brings its own key."`
	Latest   string           `job:"latest" doc:"With key: the field that is greatest in the latest row, such as a time or a version. By default the source's order decides."`
	Keep     time.Duration    `job:"keep" doc:"For a table of windows: deletes the rows of those that lie further back than this in event time, such as 90d."`
}

func addSQL(c *component, s *sqlSettings) {
	db, fields := c.sqlDatabase(s), c.sqlFields(s)
	columns := make([]sqldb.Column[record.Record], len(fields))
	for i, f := range fields {
		if columns[i] = columnOf(f); f.Name == s.Latest {
			columns[i] = columns[i].Latest()
		}
	}
	has := func(role record.Role) bool {
		return slices.ContainsFunc(fields, func(f record.Field) bool { return f.Role == role })
	}
	if !c.unplaced || !has(record.Replace) {
		columns = append(columns, sqldb.Place(placeOf))
	}
	if has(record.Sum) {
		c.addsToTotals()
	}
	if c.totals {
		c.needEmptyTable(db, s.Table)
	}
	c.noteView(db, s.Table)
	keys := slices.DeleteFunc(slices.Clone(fields), func(f record.Field) bool { return f.Role != record.Key })
	var key keyFunc
	if has(record.Replace) {
		c.needOneOwner(keys)
		key = func(r record.Record) gale.Key { return tally.KeyOf(keys, r) }
	}
	write := sqldb.Upsert[record.Record]
	if len(keys) == 0 {
		write = sqldb.Insert[record.Record]
	}
	keep := c.retention(db, s, fields)
	addSink(c, c.guardLatest(c.input(key), db, s, columns, key), fmt.Sprintf("table %s in %v", s.Table, db),
		whenOpen(db, func(db *sqldb.DB) func(gale.Task) (gale.Bolt[record.Record, gale.None], error) {
			return sqldb.Sink(db, s.Table, columns)
		}),
		whenOpen(db, func(db *sqldb.DB) func(gale.Task) (func(txn.Attempt) txn.Committer[record.Record, gale.None], error) {
			return keep(write(db, s.Table, columns...))
		}))
}

// needEmptyTable refuses a run whose totals, which are of its own input alone, would stand beside those of another.
func (c *component) needEmptyTable(db *database, table string) {
	c.job.resources = append(c.job.resources, func(ctx context.Context) (io.Closer, error) {
		used, err := db.HasRows(ctx, table)
		if used {
			err = fmt.Errorf("job: bolt %q: the table %q has rows, and this job's totals are of one run alone, since other bolts take them too; "+
				"empty the table, or let only sql and redis bolts take the aggregate, which then add to what is stored", c.name, table)
		}
		return nil, err
	})
}

// noteView has the summary name the view in which SQLite compares a table's decimals as numbers.
func (c *component) noteView(db *database, table string) {
	c.job.notes = append(c.job.notes, func() string {
		if view := db.NumericView(table); view != "" {
			return fmt.Sprintf("The table %s keeps its decimals as exact text. To compare or sort them, query the view %s.", table, view)
		}
		return ""
	})
}

func (c *component) sqlDatabase(s *sqlSettings) *database {
	state := c.stateDatabase()
	switch {
	case c.kafkaStore != nil:
		c.needsAtLeastOnce(nil, "a table commits only with a state in its own database, and the job's is in Kafka; move the state")
	case state != nil && s.Database != "" && absolute(string(s.Database)) != absolute(string(state.address)):
		c.needsAtLeastOnce(&s.Database, "no transaction spans its database and that of the job's state; use one for both")
	case state != nil:
		return state
	case s.Database != "":
		return c.database(&s.Database)
	case !c.exact && c.settings.Guarantee != "" && c.settings.State == nil:
		c.complain(nil, `it needs "database": a SQLite file or a PostgreSQL URL`)
	}
	return new(database)
}

// sqlFields returns the fields to write, each with the role of its column.
func (c *component) sqlFields(s *sqlSettings) []record.Field {
	fields := slices.Clone(c.fields(s.Fields))
	written := record.Schema{Fields: fields}
	isKey := func(f record.Field) bool { return f.Role == record.Key }
	aggregated := slices.ContainsFunc(c.in.Fields, func(f record.Field) bool { return f.Role != record.Plain })
	if len(s.Key) == 0 {
		c.refuse(`needs "key": the fields for each value of which the latest row is kept`, map[string]any{"latest": &s.Latest})
	}
	switch {
	case aggregated && !slices.ContainsFunc(c.in.Fields, isKey):
		c.complain(nil, `the aggregate has no key by which to find its row; give it "by", if need be a constant from a map`)
	case aggregated:
		c.refuse("comes from the aggregate; remove it", map[string]any{"key": &s.Key})
		for _, f := range c.in.Fields {
			if _, ok := written.Find(f.Name); !ok && isKey(f) {
				c.complain(&s.Fields, "fields must have %q, a key of the aggregate", f.Name)
			}
		}
	case len(s.Key) > 0:
		for _, f := range c.fields(s.Key) {
			if _, ok := written.Find(f.Name); !ok {
				c.complain(&s.Key, "the key %q is not among the fields that are written", f.Name)
			} else if f.Optional {
				c.complain(&s.Key, `the key %q may be null; give it a type without "?" where it is read, or a default with ?? in a map`, f.Name)
			}
		}
		for i, f := range fields {
			if fields[i].Role = record.Replace; slices.Contains(s.Key, f.Name) {
				fields[i].Role = record.Key
			}
		}
		c.checkLatest(s, written)
	}
	return fields
}

func (c *component) checkLatest(s *sqlSettings, written record.Schema) {
	if s.Latest == "" {
		if len(written.Fields) > len(s.Key) {
			c.needOneOrder(&s.Key, func(name string) bool { return slices.Contains(s.Key, name) }, `name the field that decides in "latest", such as a time or a version`)
		}
		return
	}
	f, ok := c.field(&s.Latest)
	switch column, _ := written.Find(s.Latest); {
	case !ok:
	case column.Role != record.Replace:
		c.complain(&s.Latest, "latest must be among the fields that are written, and no part of the key")
	case f.Type == record.Any:
		c.complain(&s.Latest, "the field %q is any, which has no order; give it a type where it is read", f.Name)
	}
}

func columnOf(f record.Field) (column sqldb.Column[record.Record]) {
	slot := f.Slot
	switch f.Type {
	case record.Int:
		column = sqldb.Int(f.Name, func(r record.Record) int64 { return r.Get(slot).Number })
	case record.Decimal:
		column = sqldb.Decimal(f.Name, func(r record.Record) decimal.Decimal { return r.Get(slot).Decimal() })
	case record.Bool:
		column = sqldb.Bool(f.Name, func(r record.Record) bool { return r.Get(slot).Number != 0 })
	case record.Time:
		column = sqldb.Time(f.Name, func(r record.Record) time.Time { return r.Get(slot).Time().In(cmp.Or(f.Zone, time.UTC)) })
		if f.Bucket {
			column = sqldb.Bucket(f.Name, func(r record.Record) string { return r.Get(slot).ShownIn(f.Zone) })
		}
	default:
		column = sqldb.Text(f.Name, func(r record.Record) string { return r.Text(slot) })
		if f.Bucket {
			column = sqldb.Bucket(f.Name, func(r record.Record) string { return r.Text(slot) })
		}
	}
	if f.Optional {
		column = column.NullIf(func(r record.Record) bool { return r.Get(slot).IsNull() })
	}
	switch f.Role {
	case record.Key:
		return column.Key()
	case record.Sum:
		return column.Sum()
	case record.Min:
		return column.Min()
	case record.Max:
		return column.Max()
	case record.Replace:
		return column.Replace()
	}
	return column
}
