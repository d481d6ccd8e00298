package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/internal/dialect"
	"github.com/gale/gale/internal/bulk"
)

// tableID names a table that a topology's committers write to.
type tableID struct{ topology, name string }

func (t *table) id(name string) tableID { return tableID{t.topology, strings.ToLower(name)} }

// sift writes a component's tuples in order, once all its tasks have handed theirs
// in, and gives reject those that the table refuses.
func (b *batchTx) sift(ctx context.Context, t *table, reject func(gale.DeadLetter) error) error {
	// A tuple is not to blame for a row that it refers to and the batch has yet to write.
	for _, parent := range t.found.Parents {
		if _, ours := b.db.committed.Load(t.id(parent)); ours && parent != t.found.Name && !slices.Contains(b.taken, t.id(parent)) {
			return nil
		}
	}
	stages := b.take(t, false)
	if len(stages) == 0 || b.failure != nil {
		return b.failure
	}
	tuples, err := tuplesOf(stages)
	if err == nil && len(tuples) > 0 {
		err = b.enter(ctx, t.layerName()) // before any savepoint
	}
	if err == nil && len(tuples) > 0 {
		s := sifter{table: t, writer: b.writer, tuples: tuples, reject: reject}
		err = s.run(ctx)
		b.noteWritten(t, len(tuples)-s.refused)
	}
	return b.fail(b.db.explain(orEnded(ctx, err)))
}

// sifter finds the tuples that a table refuses by trying them, behind a savepoint.
type sifter struct {
	*table
	writer     *rowWriter
	tuples     []row // a refused one has its letter's Cause set
	reject     func(gale.DeadLetter) error
	refused    int
	unfollowed map[string][]int // by key, the tuples that followSums has not seen
}

func (s *sifter) run(ctx context.Context) error {
	exec := func(statements string) error {
		_, err := s.writer.tx.ExecContext(ctx, statements)
		return err
	}
	if err := exec(s.found.CheckAtOnce + "SAVEPOINT gale_sift"); err != nil {
		return err
	}
	err := bulk.Sift(len(s.tuples), func(from, to int) error {
		open := s.tuples[from:to]
		if isRefused := func(r row) bool { return r.letter.Cause != nil }; slices.ContainsFunc(open, isRefused) {
			open = slices.DeleteFunc(slices.Clone(open), isRefused)
		}
		steps, err := s.steps(open)
		if err == nil {
			err = s.writer.write(ctx, steps)
		}
		if err == nil {
			return exec("RELEASE SAVEPOINT gale_sift; SAVEPOINT gale_sift")
		}
		if !s.db.isBadData(err) {
			return err
		}
		if lost := exec("ROLLBACK TO SAVEPOINT gale_sift"); lost != nil {
			return errors.Join(lost, errors.New("after: "+err.Error()))
		}
		return gale.Permanent(err)
	}, func(i int, cause error) error {
		if err := s.refuse(i, errors.Unwrap(cause)); err != nil {
			return err
		}
		return s.followSums(ctx, i)
	})
	if err != nil {
		return err
	}
	return exec(s.found.CheckLater + "RELEASE SAVEPOINT gale_sift")
}

func (s *sifter) refuse(i int, cause error) error {
	tuple := &s.tuples[i]
	if tuple.letter.Cause = cause; len(s.keys) > 0 {
		tuple.letter.Cause = fmt.Errorf("key %s: %w", s.showKey(tuple.Values), cause)
	}
	s.refused++
	return s.reject(*tuple.letter)
}

// followSums refuses the later tuples with a refused one's key that would take a
// sum out of range. A sum at its limit has many, and the database is asked only once.
func (s *sifter) followSums(ctx context.Context, refused int) error {
	if len(s.bounded) == 0 || s.constrained {
		return nil
	}
	if s.unfollowed == nil {
		s.unfollowed = map[string][]int{}
		for i := refused; i < len(s.tuples); i++ {
			s.unfollowed[s.tuples[i].key] = append(s.unfollowed[s.tuples[i].key], i)
		}
	}
	tuple := &s.tuples[refused]
	later := slices.DeleteFunc(s.unfollowed[tuple.key], func(i int) bool { return i <= refused })
	if delete(s.unfollowed, tuple.key); len(later) == 0 {
		return nil
	}
	sums, err := s.storedSums(ctx, tuple)
	if sums == nil {
		return err
	}
	next := slices.Clone(sums)
	for _, i := range later {
		var cause error
		for j, c := range s.bounded {
			f, v := &s.fields[c], &s.tuples[i].Values[c]
			added := v.Decimal
			if f.kind == dialect.Int {
				added = decimal.NewFromInt(v.Number)
			}
			if next[j] = sums[j].Add(added); !f.form.Range.Has(next[j]) {
				cause = s.failed(fmt.Errorf("column %q: the sum of %v and %v is out of the range of the type %s", f.name, sums[j], added, f.column.Type))
			}
		}
		if cause == nil {
			copy(sums, next)
		} else if err := s.refuse(i, cause); err != nil {
			return err
		}
	}
	return nil
}

// storedSums locks a tuple's row and returns its bounded sums, or nil if they are not all numbers.
func (s *sifter) storedSums(ctx context.Context, tuple *row) ([]decimal.Decimal, error) {
	var names []string
	texts, fields := make([]string, len(s.bounded)), make([]any, len(s.bounded))
	for j, c := range s.bounded {
		names, fields[j] = append(names, fmt.Sprintf("CAST(coalesce(kept.%s, 0) AS TEXT)", dialect.Quote(s.fields[c].name))), &texts[j]
	}
	statement := s.byKey(fmt.Sprintf("SELECT %s FROM %s AS kept,", strings.Join(names, ", "), s.found.SQL)) + s.db.d.LockRows
	switch err := s.writer.tx.QueryRowContext(ctx, statement, s.writer.arguments([]*row{tuple})...).Scan(fields...); {
	case errors.Is(err, sql.ErrNoRows):
		return nil, nil
	case s.db.isBadData(err): // the key is what the table refuses
		_, err = s.writer.tx.ExecContext(ctx, "ROLLBACK TO SAVEPOINT gale_sift")
		return nil, err
	case err != nil:
		return nil, err
	}
	sums := make([]decimal.Decimal, len(texts))
	for j, text := range texts {
		var malformed error
		if sums[j], malformed = decimal.NewFromString(text); malformed != nil || strings.ContainsAny(text, "eE") {
			return nil, nil
		}
	}
	// The savepoint moves on, so that the lock outlasts the next refusal.
	_, err := s.writer.tx.ExecContext(ctx, "RELEASE SAVEPOINT gale_sift; SAVEPOINT gale_sift")
	if err != nil {
		return nil, err
	}
	return sums, nil
}
