package job_test

import (
	"os"
	"testing"
	"time"

	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/job"
)

const namedOrders = `spouts:
  orders: {file: {path: in.txt, format: json, fields: {customer: "int?", n: int}}}
bolts:
  named:
    input: orders
    parallelism: 2
    lookup: {file: customers.csv, on: {customer: id}, fields: {name: text, rate: "decimal?"}}
  save: {input: named, sql: {table: named, fields: [n, name, rate]}}
`

const (
	threeOrders = `{"customer":1,"n":1}` + "\n" + `{"customer":2,"n":2}` + "\n" + `{"customer":3,"n":3}` + "\n"
	customers   = "ID;Name;Rate\n001;Ada;1,50\n2;Bo;\n;Nobody;\n"
)

// finishFile writes a file that nobody has touched for a while.
func finishFile(t *testing.T, name, text string) {
	must(t, os.WriteFile(name, []byte(text), 0o600))
	must(t, os.Chtimes(name, time.Time{}, time.Now().Add(-time.Hour)))
}

func TestLookupInAFile(t *testing.T) {
	inFolder(t, "in.txt", threeOrders)
	finishFile(t, "customers.csv", customers)
	j := run(t, exactlyOnce+namedOrders)
	equal(t, query(t, j, "SELECT * FROM named"), "1 Ada 1.50; 2 Bo")
	contains(t, openLetters(t, j)[0].Cause, `customers.csv has no row with id "3"`, `"text?"`)

	finishFile(t, "customers.csv", customers+"3;Cy;2\n")
	equal(t, replay(t, j, job.Selection{}), "1 tried, 0 failed")
	equal(t, query(t, j, "SELECT * FROM named"), "1 Ada 1.50; 2 Bo; 3 Cy 2")

	for text, want := range map[string]string{
		customers + "1;Twin;\n": `line 5 has id "1", and so has line 2`,
		customers + "x;Cy;\n":   `line 5: field "id"`,
		customers + "3\n":       "customers.csv:5",
		"ID;Name\n1;Ada\n":      "rate",
	} {
		finishFile(t, "customers.csv", text)
		contains(t, j.Run(t.Context()), `bolt "named" cannot look up in customers.csv`, want)
	}
}

func TestChangedLookupIsRefusedBesideTotals(t *testing.T) {
	inFolder(t, "in.txt", threeOrders)
	finishFile(t, "customers.csv", customers)
	text := exactlyOnce + namedOrders + "  counts: {input: named, aggregate: {by: name, count: orders}}\n  totals: {input: counts, sql: totals}\n"
	run(t, text)
	refusal(t, edited(text, "{customer: id}", "{n: id}"), "name of the row whose id is customer")
}

const customerTable = `CREATE TABLE customers (id BIGINT, name TEXT, rate NUMERIC); INSERT INTO customers VALUES (1, 'Ada', 1.5), (2, 'Bo', NULL), (NULL, 'Nobody', 1)`

func lookUpInTable(t *testing.T, db string) {
	j := run(t, atLeastOnce+edited(namedOrders, "file: customers.csv", `table: customers, database: "${db}", into: c`, "name: text", `name: "text?"`,
		"sql: {table: named, fields: [n, name, rate]}", "file: {path: out.csv, fields: [n, c.name, c.rate]}"), job.Set("db", db))
	equal(t, sortedLines(t, "out.csv")+refused(t, j), "1,Ada,1.5; 2,Bo,; 3,,; n,c.name,c.rate")
}

func TestLookupInATable(t *testing.T) {
	inFolder(t, "in.txt", threeOrders)
	execute(t, customerTable)
	lookUpInTable(t, "test.db")
	j := run(t, exactlyOnce+edited(namedOrders, "file: customers.csv", "table: customers"))
	equal(t, query(t, j, "SELECT * FROM named")+" | "+refused(t, j), "1 Ada 1.5; 2 Bo | named in.txt:3")
	execute(t, "ALTER TABLE customers RENAME name TO names")
	contains(t, j.Run(t.Context()), `no column "name"; did you mean "names"`)
}

func TestLookupOnPostgres(t *testing.T) {
	address := testservice.Shared(t, testservice.StartPostgres, testservice.Config{}).Database(t)
	inFolder(t, "in.txt", threeOrders)
	db, err := postgres.Open(t.Context(), address)
	must(t, err)
	defer db.Close()
	_, err = db.SQL().Exec(customerTable)
	must(t, err)
	lookUpInTable(t, address)
}

func TestMistakesInLookups(t *testing.T) {
	for _, c := range [][3]string{
		{"{customer: id}", "custmer", `job.yaml:10: bolt "named": its input has no field "custmer"; did you mean "customer"`},
		{"{name: text,", "{n: int, name: text,", `its input has a field "n" already`},
		{"file: customers.csv", "table: named", `the bolt "save" writes this table`},
		{"file: customers.csv", "table: t, delimiter: tab", "delimiter is for a file"},
		{"sql: {table: named, fields: [n, name, rate]}", "file: customers.csv", "which the job also reads"},
	} {
		_, err := load(t, edited(exactlyOnce+namedOrders, c[0], c[1]))
		contains(t, err, c[2])
	}
}
