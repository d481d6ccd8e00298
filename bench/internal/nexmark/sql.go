package nexmark

import (
	"context"
	"database/sql"
	"errors"

	_ "modernc.org/sqlite" // the driver

	"github.com/gale/gale/bench/internal/sqlcount"
	"github.com/gale/gale/bench/internal/work"
)

const schema = `
	CREATE TABLE events (kind, number, time, person, auction, price, category, expires, text);
	CREATE VIEW people AS SELECT * FROM events WHERE kind = 0;
	CREATE VIEW auctions AS SELECT * FROM events WHERE kind = 1;
	CREATE VIEW bids AS SELECT * FROM events WHERE kind = 2`

var statements = map[string]string{
	"q0": `SELECT auction, person, price, time, length(text) FROM bids`,
	"q4": `
		SELECT expires / 10000 * 10000, category, sum(best) / count(*) FROM (
			SELECT a.expires, a.category, max(b.price) AS best
			FROM auctions a JOIN bids b ON b.auction = a.auction AND b.time BETWEEN a.time AND a.expires
			GROUP BY a.auction)
		GROUP BY 1, 2`,
	"q5": `
		SELECT ends, auction, n FROM (
			SELECT *, max(n) OVER (PARTITION BY ends) AS most FROM (
				SELECT (time / 2000 + column1) * 2000 AS ends, auction, count(*) AS n
				FROM bids, (VALUES (1), (2), (3), (4), (5)) GROUP BY 1, 2))
		WHERE n = most`,
	"q8": `
		SELECT person, length(text), time / 10000 * 10000 FROM people
		WHERE (person, time / 10000) IN (SELECT person, time / 10000 FROM auctions)`,
	"q11": `
		SELECT person, count(*), min(time), max(time) FROM (
			SELECT *, sum(begins) OVER (PARTITION BY person ORDER BY time) AS session FROM (
				SELECT person, time, coalesce(time - lag(time) OVER (PARTITION BY person ORDER BY time) > 10000, 1) AS begins FROM bids))
		GROUP BY person, session`,
	"q18": `
		SELECT auction, person, price, time, length(text) FROM (
			SELECT *, row_number() OVER (PARTITION BY person, auction ORDER BY time DESC, number DESC) AS place FROM bids)
		WHERE place = 1`,
}

// Answer is what [Run] must return. It puts the events in a table, and asks SQLite.
func Answer(ctx context.Context, query string, n int64, at func(int64) Event) (work.Digest, error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return work.Digest{}, err
	}
	defer db.Close()
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return work.Digest{}, err
	}
	defer tx.Rollback() //nolint:errcheck // nothing is kept
	if err := load(tx, n, at); err != nil {
		return work.Digest{}, err
	}
	return sqlcount.Digest(ctx, tx, statements[query])
}

func load(tx *sql.Tx, n int64, at func(int64) Event) error {
	_, schemaErr := tx.Exec(schema)
	insert, err := tx.Prepare("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")
	if err := errors.Join(schemaErr, err); err != nil {
		return err
	}
	defer insert.Close()
	for i := range n {
		e := at(i)
		if _, err := insert.Exec(e.Kind, e.Number, e.Time, e.Person, e.Auction, e.Price, e.Category, e.Expires, e.Text); err != nil {
			return err
		}
	}
	return nil
}
