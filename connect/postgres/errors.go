package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gale/gale"
)

const (
	cannotConnectNow  = "57P03"
	idleInTransaction = "25P03"
	readOnlyServer    = "25006"
	pastALimit        = "54000"
	sequenceIsFull    = "2200H"
)

// codeOf returns an error's SQLSTATE, if the server sent it.
func codeOf(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

func hasCode(err error, prefixes ...string) bool {
	code := codeOf(err)
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(code, prefix) })
}

func mark(err error) error {
	switch {
	case errors.Is(err, gale.ErrOutage), errors.Is(err, gale.ErrPermanent), errors.Is(err, context.Canceled):
		return err
	case hasCode(err, idleInTransaction):
		return gale.Outage(fmt.Errorf("this worker was frozen, or a committer is slower than postgres.FreezeTimeout: %w", err))
	case hasCode(err, "42P05", "26000"):
		return fmt.Errorf("a prepared statement was lost or met another, as behind a pooler; use Exec and Query without Prepare, and no default_query_exec_mode in the URL: %w", err)
	// A lost connection; a deadlock or the like; a server short of resources, or shutting
	// down; a lock or an answer not had in time; a standby, in the midst of a failover.
	case hasCode(err, "08", "40001", "40003", "40P01", "53", "57", "58030", "55P03", readOnlyServer, "25P04"),
		hasCode(err, sequenceIsFull, pastALimit) && !badData(err):
		return gale.Outage(err)
	case codeOf(err) == "" && isLostConnection(err):
		return gale.Outage(err)
	}
	return err
}

func isLostConnection(err error) bool {
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	_, network := errors.AsType[*net.OpError](err)
	return connecting || network || slices.ContainsFunc(
		[]error{driver.ErrBadConn, sql.ErrConnDone, pgconn.ErrConnClosed, io.EOF, io.ErrUnexpectedEOF},
		func(lost error) bool { return errors.Is(err, lost) })
}

// badData matches a wrong value, a broken constraint, a value past a limit, and a trigger's refusal.
func badData(err error) bool {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == pastALimit {
		// The code is also that of a server out of transaction ids. Unlike the message, the file's name is not translated.
		return sizeLimits.MatchString(e.File)
	}
	return hasCode(err, "22", "23", "44", "P0001") && !hasCode(err, sequenceIsFull)
}

// sizeLimits matches the server's source files that limit the size of a row, an index entry or a value.
var sizeLimits = regexp.MustCompile(`^(hio|indextuple|nbt|gin|gist|hash|spg|brin|json|ts|to_tsany|array)`)
