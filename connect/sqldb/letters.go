package sqldb

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/letter"
	"github.com/gale/gale/internal/retry"
	"github.com/gale/gale/txn"
)

// DeadLetterCommitter returns a committer for the streams [txn.DeadLetters]. Its
// table has the columns time, topology, component, origin, cause, value, encoding,
// version, which is that of the row's format, id and replay. A table of version 1
// gets the last two. A mark from [letter.Letter.Closing] deletes its letter's row.
//
// The encoding says how to read the value: "text" for a string or bytes as they
// were, "quoted" for those with a NUL or invalid UTF-8, which [strconv.Unquote]
// restores, "json" for other values, and "go" for those that JSON would change
// or refuse, in the syntax of fmt's %#v.
func DeadLetterCommitter(db *DB, table string) func(gale.Task) (func(txn.Attempt) txn.Committer[gale.DeadLetter, gale.None], error) {
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[gale.DeadLetter, gale.None], error) {
		text := func(name string, get func(letter.Letter) string) Column[gale.DeadLetter] {
			return Text(name, func(l gale.DeadLetter) string { return quoteIfNeeded(get(letter.Of(l))) })
		}
		insert := Insert(db, table,
			Time("time", func(l gale.DeadLetter) time.Time { return letter.Of(l).Time }),
			text("topology", func(letter.Letter) string { return task.Topology }),
			text("component", func(l letter.Letter) string { return l.Component }),
			text("origin", func(l letter.Letter) string { return l.Origin }),
			text("cause", func(l letter.Letter) string { return l.Cause }),
			text("value", func(l letter.Letter) string { value, _ := encodeValue(l.Value); return value }),
			text("encoding", func(l letter.Letter) string { _, encoding := encodeValue(l.Value); return encoding }),
			Int("version", func(gale.DeadLetter) int64 { return letter.Version }),
			text("id", func(l letter.Letter) string { return l.ID }),
			text("replay", func(l letter.Letter) string { return string(l.Replay) }),
		)
		if db == nil {
			return insert(task) // which says so
		}
		ctx := task.Context()
		upgrade := func() error {
			return retry.Outages(ctx, task.SetOutage, func() error { return db.changeLetters(ctx, table, nil) })
		}
		if err := upgrade(); err != nil {
			return nil, err
		}
		newInserter, err := insert(task)
		if err == nil {
			err = upgrade() // a new table needs its index
		}
		return func(a txn.Attempt) txn.Committer[gale.DeadLetter, gale.None] {
			return &letterCommitter{Committer: newInserter(a), db: db, table: table, topology: task.Topology}
		}, err
	}
}

type letterCommitter struct {
	txn.Committer[gale.DeadLetter, gale.None]
	db              *DB
	table, topology string
	closed          []string
}

func (c *letterCommitter) Execute(ctx context.Context, in gale.DeadLetter, out *gale.Emitter[gale.None]) error {
	l := letter.Of(in)
	if l.Closed {
		c.closed = append(c.closed, l.ID)
		return nil
	}
	return c.Committer.Execute(ctx, l.Dead(), out)
}

// errLetterGone fails the attempt, since whoever took the letter may have counted its record.
var errLetterGone = errors.New("sqldb: a dead letter was dropped or replayed by another run meanwhile")

// FinishBatch deletes first, since a letter that has failed again keeps its id.
func (c *letterCommitter) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	if len(c.closed) > 0 {
		err := c.db.InTransaction(ctx, func(tx *Tx) error {
			found, err := c.db.d.Find(ctx, tx.batch.tx.Tx, c.table)
			if err != nil {
				return err
			}
			deleted, err := deleteLetters(ctx, tx.batch.tx.Tx, found.SQL, c.topology, c.closed)
			if err == nil && deleted < len(c.closed) {
				return errLetterGone
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return c.Committer.FinishBatch(ctx, out)
}

func deleteLetters(ctx context.Context, tx *sql.Tx, table, topology string, ids []string) (deleted int, _ error) {
	for some := range slices.Chunk(ids, 500) {
		args, parameters := []any{quoteIfNeeded(topology)}, make([]string, len(some))
		for i, id := range some {
			args, parameters[i] = append(args, id), "$"+strconv.Itoa(i+2)
		}
		result, err := tx.ExecContext(ctx, "DELETE FROM "+table+" WHERE topology = $1 AND id IN ("+strings.Join(parameters, ",")+")", args...)
		if err != nil {
			return 0, err
		}
		n, err := result.RowsAffected()
		if deleted += int(n); err != nil {
			return 0, err
		}
	}
	return deleted, nil
}

func quoteIfNeeded(s string) string {
	if isPlainText(s) {
		return s
	}
	return strconv.Quote(s)
}

func encodeValue(value any) (text, encoding string) {
	switch v := value.(type) {
	case []byte:
		return encodeValue(string(v))
	case string:
		if isPlainText(v) {
			return v, "text"
		}
		return strconv.Quote(v), "quoted"
	}
	if encoded, err := json.Marshal(value); err == nil && !losesData(encoded) {
		return string(encoded), "json"
	}
	return quoteIfNeeded(fmt.Sprintf("%#v", value)), "go"
}

// losesData reports whether encoding/json may have replaced invalid UTF-8, or found no exported field.
func losesData(encoded []byte) bool {
	s := string(encoded)
	return s == "{}" || strings.Contains(s, `\ufffd`) || strings.ContainsRune(s, utf8.RuneError)
}
