package job

import (
	"context"
	"errors"
	"io"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/connect/postgres"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/job/internal/settings"
	"github.com/gale/gale/txn"
)

type stateSettings struct {
	Database settings.Address `job:"database,short,oneof" doc:"A SQLite file or a PostgreSQL URL. The job's sql bolts write there."`
	Topic    string           `job:"topic,oneof" doc:"A Kafka topic, created if it is missing. The job's kafka bolts commit with it."`
}

// store is where an exactly-once job keeps its progress, under the name of its topology.
type store interface {
	txn.ShapeStore
	io.Closer
}

// access says what a store is opened for.
type access int

const (
	readOnly access = iota
	readWrite
)

// postgresAddress matches a URL, or libpq's keywords if they say where the database is.
var postgresAddress = regexp.MustCompile(`^postgres(ql)?://|^(\s*\w+\s*=.*\s)?\s*(host|hostaddr|dbname|service)\s*=`)

var errNotOpen = errors.New("job: run the topology with the Run method of its Job")

// unopened stands in for a store until the job is run.
type unopened struct{ txn.Store }

func (unopened) Claim(context.Context, txn.Lane) (txn.LaneState, error) {
	return txn.LaneState{}, errNotOpen
}

// database is one that the job uses. It has a DB only during a run.
type database struct {
	address settings.Address
	*sqldb.DB
}

// database returns the one at the address in a setting, and has it opened for each run.
func (b *builder) database(address *settings.Address) *database {
	if db := b.databases[*address]; db != nil {
		return db
	}
	if address.Remote() && !postgresAddress.MatchString(string(*address)) {
		b.ComplainAt(b.Line(address), "a database is a URL that begins with postgres://, or the path of a SQLite file; if this is one, begin it with ./")
	}
	db := &database{address: *address}
	b.databases[*address] = db
	b.job.resources = append(b.job.resources, func(ctx context.Context) (_ io.Closer, err error) {
		db.DB, err = db.open(ctx, readWrite)
		return db.DB, err
	})
	return db
}

func (db *database) open(ctx context.Context, mode access) (*sqldb.DB, error) {
	switch address := string(db.address); {
	case db.address.Remote() && mode == readOnly:
		return postgres.Open(ctx, address, postgres.ReadOnly())
	case db.address.Remote():
		return postgres.Open(ctx, address)
	case mode == readOnly:
		return sqlite.Open(ctx, address, sqlite.ReadOnly())
	default:
		return sqlite.Open(ctx, address)
	}
}

func (db *database) String() string {
	if !db.address.Remote() {
		return string(db.address)
	}
	return describeServer("PostgreSQL", db.address)
}

// describeServer leaves out the login, and all of a URL whose login may have spilled into the rest.
func describeServer(sort string, address settings.Address) string {
	u, err := url.Parse(string(address))
	if err != nil || u.Host == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return sort
	}
	return sort + " at " + u.Host + u.Path
}

// whenOpen delays making a prepare function until the database is open.
func whenOpen[B any](db *database, newPrepare func(*sqldb.DB) func(gale.Task) (B, error)) func(gale.Task) (B, error) {
	return func(task gale.Task) (none B, _ error) {
		if db.DB == nil {
			return none, errNotOpen
		}
		return newPrepare(db.DB)(task)
	}
}

// stateDatabase is nil unless the job commits in a database.
func (b *builder) stateDatabase() *database {
	if s := b.settings.State; s != nil {
		return b.databases[s.Database]
	}
	return nil
}

func (b *builder) setState() {
	s := b.settings.State
	b.store = unopened{}
	switch {
	case b.oneOff:
		b.commitInMemory()
	case b.settings.Guarantee == "" || s == nil && !b.exact || b.Faulty(s):
	case s == nil:
		b.ComplainAt(b.Line(&b.settings.Guarantee), `an exactly-once job needs "state": the SQLite file or PostgreSQL URL where it commits, or {topic: NAME}`)
	case !b.exact:
		b.ComplainAt(b.Line(s), `an at-least-once job keeps no state; remove it, and give each sql bolt its "database"`)
	case s.Topic != "":
		connection := b.kafkaConnection(b.Line(s), nil)
		b.kafkaStore = kafka.NewStore(connection, s.Topic)
		b.store, b.job.info.State = b.kafkaStore, "Kafka topic "+s.Topic
		open := func() store { return kafka.NewStore(connection, s.Topic) }
		b.job.openStore = func(context.Context, access) (store, error) { return open(), b.settings.Kafka.loadCertificates() }
		b.commitIn(open)
	default:
		db := b.database(&s.Database)
		b.job.info.State, b.job.openStore = db.String(), db.openExisting
		b.commitIn(func() store { return db.DB })
	}
}

// commitIn gives the batch spouts their store at the start of each run.
func (b *builder) commitIn(open func() store) {
	b.job.resources = append(b.job.resources, func(context.Context) (io.Closer, error) {
		opened := open()
		for _, spout := range engine.Slots[txn.Store]((*engine.Topology)(b.t)) {
			spout.Set((*engine.Topology)(b.t), opened)
		}
		if b.kafkaStore, _ = opened.(*kafka.Store); b.kafkaStore == nil {
			return nil, nil // a database is closed as such
		}
		return opened, nil
	})
}

func (db *database) openExisting(ctx context.Context, mode access) (store, error) {
	if !db.address.Remote() {
		if _, err := os.Stat(string(db.address)); errors.Is(err, os.ErrNotExist) {
			return nil, nil
		}
	}
	opened, err := db.open(ctx, mode)
	if err != nil {
		return nil, err
	}
	return opened, nil
}
