package sqldb

import (
	"context"
	"database/sql"

	"github.com/gale/gale/connect/internal/dialect"
)

// preparer runs a transaction's long statements, whose parsing can cost as much as running them.
// Where they take arrays they are short, and a pooler would lose track of prepared ones.
type preparer struct {
	db    *DB
	tx    *sql.Tx
	ready map[string]*sql.Stmt // by their text; closed when the transaction ends
}

// querier returns what to give a statement to.
func (p *preparer) querier(ctx context.Context, text string) (_ dialect.Querier, err error) {
	if p.db.d.Arrays != nil {
		return p.tx, nil
	}
	statement := p.ready[text]
	if statement != nil {
		return prepared{statement}, nil
	}
	if kept, ok := p.db.statements.Load(text); ok {
		statement = p.tx.StmtContext(ctx, kept.(*sql.Stmt))
	} else if statement, err = p.tx.PrepareContext(ctx, text); err != nil {
		return nil, err
	}
	p.ready[text] = statement
	return prepared{statement}, nil
}

func (p *preparer) exec(ctx context.Context, text string, args []any) (changed int64, _ error) {
	q, err := p.querier(ctx, text)
	if err != nil {
		return 0, err
	}
	result, err := q.ExecContext(ctx, text, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func selectPrepared[V any](ctx context.Context, p *preparer, fields func(*V) []any, text string, args []any) ([]V, error) {
	q, err := p.querier(ctx, text)
	if err != nil {
		return nil, err
	}
	return dialect.Select(ctx, q, fields, text, args...)
}

// keep leaves the statements prepared for later transactions. It needs a connection, so it comes after the end of this one.
func (p *preparer) keep(ctx context.Context) {
	for text := range p.ready {
		if _, ok := p.db.statements.Load(text); ok {
			continue
		}
		statement, err := p.db.d.Pool.PrepareContext(ctx, text)
		if err != nil {
			return // the next transaction prepares its own
		}
		if _, raced := p.db.statements.LoadOrStore(text, statement); raced {
			_ = statement.Close()
		}
	}
}

// prepared is a [dialect.Querier] that has its statement already.
type prepared struct{ *sql.Stmt }

func (p prepared) ExecContext(ctx context.Context, _ string, args ...any) (sql.Result, error) {
	return p.Stmt.ExecContext(ctx, args...)
}

func (p prepared) QueryContext(ctx context.Context, _ string, args ...any) (*sql.Rows, error) {
	return p.Stmt.QueryContext(ctx, args...)
}

func (p prepared) QueryRowContext(ctx context.Context, _ string, args ...any) *sql.Row {
	return p.Stmt.QueryRowContext(ctx, args...)
}
