package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/job"
	"github.com/gale/gale/txn"
)

const editRounds = 10

var (
	errWrongTotal = errors.New("a wrong total")
	errRefused    = errors.New("a harmless change was refused")
	errNoWayOn    = errors.New("a refusal's advice leads nowhere")
)

// editsTrial is a user who edits a job file and tidies up between runs, and follows each refusal's advice.
type editsTrial struct {
	dice
	dir    string
	counts tally
	// acceptAll plants a bug: the user accepts every refusal.
	acceptAll bool

	job      jobFile
	db       *sql.DB
	sales    []sale
	consumed []int // ids taken from the table of copies
	serial   int
	history  []string
}

// edit is one thing that a user does. A harmless one must pass with no refusal.
type edit struct {
	name     string
	harmless bool
	do       func(t *editsTrial, table *totals) error
}

func inFile(change func(t *editsTrial, table *totals)) func(*editsTrial, *totals) error {
	return func(t *editsTrial, table *totals) error { change(t, table); return nil }
}

var edits = []edit{
	{"changed the parallelism", true, inFile(func(t *editsTrial, _ *totals) { t.job.tasks, t.job.batchSize = t.between(1, 3), t.between(3, 40) })},
	{"renamed the bolts", true, inFile(func(t *editsTrial, _ *totals) { t.job.bolts = t.fresh("b") })},
	{"added or removed a filter", true, inFile(func(t *editsTrial, _ *totals) { t.job.filter = !t.job.filter })},
	{"moved the folder", true, (*editsTrial).moveFolder},
	{"left an editor's backup", true, (*editsTrial).leaveBackup},
	{"consumed the copies", true, func(t *editsTrial, _ *totals) error { return t.consume() }},
	{"removed a table", true, inFile(func(t *editsTrial, _ *totals) { t.job.tables = t.job.tables[:max(len(t.job.tables)-1, 1)] })},
	{"renamed the job", false, inFile(func(t *editsTrial, _ *totals) { t.job.name = pick(t.dice, "sales", "orders", t.fresh("job")) })},
	{"renamed the spout", false, inFile(func(t *editsTrial, _ *totals) { t.job.spout = pick(t.dice, "rows", "in", t.fresh("spout")) })},
	{"changed an aggregate", false, inFile(func(t *editsTrial, table *totals) { *table = t.newTotals(table.table) })},
	{"wrote to another table", false, inFile(func(t *editsTrial, table *totals) { table.table = t.unusedTable() })},
	{"added a table", false, inFile(func(t *editsTrial, _ *totals) { t.job.tables = append(t.job.tables, t.newTotals(t.unusedTable())) })},
	{"dropped a table", false, func(t *editsTrial, table *totals) error { return t.onTable("DROP TABLE ", table.table) }},
	{"emptied a table", false, func(t *editsTrial, table *totals) error { return t.onTable("DELETE FROM ", table.table) }},
}

func (t *editsTrial) fresh(stem string) string {
	t.serial++
	return fmt.Sprint(stem, t.serial)
}

// unusedTable may return a table that the job wrote earlier.
func (t *editsTrial) unusedTable() string {
	name := pick(t.dice, "a", "b", "c")
	if slices.ContainsFunc(t.job.tables, func(other totals) bool { return other.table == name }) {
		return t.fresh("t")
	}
	return name
}

func (t *editsTrial) newTotals(table string) totals {
	measure := pick(t.dice, "count", "sum", "max")
	// Only a job that adds is given state, whatever its guarantee.
	counted := measure != "count" && (t.oneIn(2) || t.job.raised)
	return totals{table, measure, counted, pick(t.dice, 0, time.Hour, 24*time.Hour), t.oneIn(2)}
}

func (t *editsTrial) path(names ...string) string {
	return filepath.Join(append([]string{t.dir}, names...)...)
}

// moveFolder copies and deletes, as a move to another disk does.
func (t *editsTrial) moveFolder(*totals) error {
	old := t.path(t.job.folder)
	t.job.folder = t.fresh("in")
	if err := os.CopyFS(t.path(t.job.folder), os.DirFS(old)); err != nil {
		return err
	}
	return os.RemoveAll(old)
}

func (t *editsTrial) leaveBackup(*totals) error {
	files, _ := filepath.Glob(t.path(t.job.folder, "*.csv"))
	name := pick(t.dice, files...)
	text, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	return os.WriteFile(name+"~", text, 0o600)
}

func (t *editsTrial) onTable(verb, table string) error {
	var exists bool
	err := t.db.QueryRow(`SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = $1)`, table).Scan(&exists)
	if exists {
		_, err = t.db.Exec(verb + table)
	}
	return err
}

func (t *editsTrial) addInput() error {
	text := []byte("id,k,v,at\n")
	for range t.between(1, 30) {
		s := sale{len(t.sales), t.IntN(3), t.IntN(100), time.Date(2026, 1, 30, t.IntN(72), t.IntN(60), 0, 0, time.UTC)}
		t.sales, text = append(t.sales, s), fmt.Appendf(text, "%d,%d,%d,%s\n", s.id, s.key, s.value, s.at.Format(time.RFC3339))
	}
	return os.WriteFile(t.path(t.job.folder, t.fresh("sales")+".csv"), text, 0o600)
}

func (t *editsTrial) run(rounds int) error {
	t.job = jobFile{name: "sales", spout: "rows", folder: "in", raised: t.oneIn(4), bolts: "b", tasks: 1, batchSize: 10, copies: t.oneIn(2)}
	t.job.tables = []totals{t.newTotals("a")}
	db, err := sqlite.Open(context.Background(), t.path("out.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	t.db = db.SQL()
	if err := os.Mkdir(t.path(t.job.folder), 0o700); err != nil {
		return err
	}
	for round := range rounds {
		harmless := true
		for range min(round, 1) * t.between(1, 3) {
			e := pick(t.dice, edits...)
			harmless = harmless && e.harmless
			t.note("edit: " + e.name)
			if err := e.do(t, &t.job.tables[t.IntN(len(t.job.tables))]); err != nil {
				return err
			}
		}
		if round == 0 || !t.oneIn(4) {
			err = t.addInput()
		}
		if err := errors.Join(err, t.runJob(harmless)); err != nil {
			return fmt.Errorf("round %d: %w", round, err)
		}
		if err := t.check(); err != nil {
			return fmt.Errorf("round %d: %w", round, err)
		}
	}
	return nil
}

func (t *editsTrial) note(event string) {
	t.counts[event]++
	t.history = append(t.history, event)
}

// runJob runs the job until it ends by itself. Now and then the user stops a command early.
func (t *editsTrial) runJob(harmless bool) error {
	t.history = append(t.history, t.job.String())
	if err := os.WriteFile(t.path("job.yaml"), []byte(t.job.String()), 0o600); err != nil {
		return err
	}
	j, err := job.Load(t.path("job.yaml"), job.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	for refusals := 0; refusals < 5; {
		limit := time.Minute
		if t.oneIn(4) {
			limit = t.millis(1, 60)
		}
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		err := j.Run(ctx)
		change, refused := errors.AsType[*txn.ChangeError](err)
		if refused && !harmless {
			t.history = append(t.history, change.Problem)
			err = t.follow(ctx, j, change)
		}
		stopped := ctx.Err() != nil && limit < time.Minute
		cancel()
		switch {
		case refused && harmless:
			return fmt.Errorf("%w: %w", errRefused, err)
		case err != nil && stopped:
			t.note("commands stopped early")
		case err != nil || !refused:
			return err
		default:
			refusals++
		}
	}
	return errNoWayOn
}

func (t *editsTrial) follow(ctx context.Context, j *job.Job, change *txn.ChangeError) (err error) {
	switch {
	case t.acceptAll:
		_, err = j.Accept(ctx)
	case change.RenamedFrom != "":
		t.note("advice followed: rename")
		_, err = j.RenameFrom(ctx, change.RenamedFrom)
	default:
		t.note("advice followed: rebuild")
		if _, err = j.Rebuild(ctx); err != nil {
			err = fmt.Errorf("rebuilding: %w", err)
		}
	}
	return err
}

// copies returns the ids in the table of copies.
func (t *editsTrial) copies() (ids []int, err error) {
	if !t.job.copies {
		return nil, nil
	}
	err = t.query(`SELECT id FROM copies`, func(rows *sql.Rows) error {
		ids = append(ids, 0)
		return rows.Scan(&ids[len(ids)-1])
	})
	return ids, err
}

func (t *editsTrial) consume() error {
	ids, err := t.copies()
	t.consumed = append(t.consumed, ids...)
	return errors.Join(err, t.onTable("DELETE FROM ", "copies"))
}

func (t *editsTrial) query(statement string, scan func(*sql.Rows) error) error {
	rows, err := t.db.Query(statement)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (t *editsTrial) check() error {
	for _, table := range t.job.tables {
		got := map[[2]int64][2]int64{}
		statement := fmt.Sprintf("SELECT k, %s, v, %s FROM %s", map[bool]string{true: "unixepoch(at)", false: "0"}[table.every > 0], map[bool]string{true: "n", false: "0"}[table.counted], table.table)
		err := t.query(statement, func(rows *sql.Rows) error {
			var key, row [2]int64
			err := rows.Scan(&key[0], &key[1], &row[0], &row[1])
			got[key] = [2]int64{got[key][0] + row[0], got[key][1] + row[1]}
			return err
		})
		if want := table.want(t.sales); err != nil || !maps.Equal(got, want) {
			return errors.Join(fmt.Errorf("%w: table %s has %v, want %v", errWrongTotal, table.table, got, want), err)
		}
		t.counts["tables checked after edits"]++
	}
	ids, err := t.copies()
	if ids = slices.Sorted(slices.Values(append(ids, t.consumed...))); t.job.copies && (len(ids) != len(t.sales) || len(slices.Compact(ids)) != len(t.sales)) {
		return errors.Join(fmt.Errorf("%w: %d copies were inserted for %d records", errWrongTotal, len(ids), len(t.sales)), err)
	}
	return err
}
