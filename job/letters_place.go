package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/connect/letter"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/retry"
	"github.com/gale/gale/job/internal/settings"
	"github.com/gale/gale/txn"
)

type letterSettings struct {
	File  settings.Path `job:"file,short,oneof" doc:"A JSON Lines file."`
	Table string        `job:"table,oneof" doc:"A table in the database of an exactly-once job's state."`
	Topic string        `job:"topic,oneof" doc:"A Kafka topic."`
}

// letterPlace is where a job's open letters are. Its methods open what they need.
type letterPlace interface {
	// read shows visit the letters of the job with that name.
	read(ctx context.Context, job string, visit func(letter.Letter)) error
	// drop takes the marks from [letter.Letter.Closing]. A file loses all that is closed.
	drop(ctx context.Context, closings []letter.Letter) error
	rename(ctx context.Context, from, to string) error
}

func (b *builder) setDeadLetters() {
	s, db := b.settings.DeadLetters, b.stateDatabase()
	line := b.Line(s)
	var stages []string
	inputs := map[string][]gale.Input[gale.DeadLetter]{}
	for _, r := range b.rejects {
		if inputs[r.stage] == nil {
			stages = append(stages, r.stage)
		}
		inputs[r.stage] = append(inputs[r.stage], r.input)
	}
	switch {
	case b.Faulty(s):
		return
	case s != nil:
	case db != nil && b.promisesExact():
		s = &letterSettings{Table: "dead_letters"}
	case b.kafkaStore != nil:
		s = &letterSettings{Topic: b.kafkaName() + ".dead-letters"}
		b.createTopic(s.Topic)
	default:
		s = &letterSettings{File: settings.Path(filepath.Join(b.dir, b.settings.Name+".dead.jsonl"))}
	}

	var committer letterCommitter
	manyLanes := b.exact && !b.oneOff && (len(stages) > 1 || b.settings.Cluster != nil)
	switch path := string(s.File); {
	case s.Topic != "":
		committer = b.lettersToTopic(line, s.Topic)
	case s.Table != "" && db == nil:
		b.ComplainAt(line, "dead letters go to a table only in an exactly-once job whose state is a database; use a file or a topic")
		return
	case s.Table != "":
		b.job.info.DeadLetters = fmt.Sprintf("table %s in %v", s.Table, db)
		committer = b.lettersToTable(s.Table)
	case path == standardStream:
		b.ComplainAt(line, "dead letters cannot go to standard output; name a file")
		return
	case manyLanes && (b.promisesExact() || db == nil):
		b.ComplainAt(line, "several spouts or workers commit apart, and cannot share a file exactly once; use a table or a topic")
		return
	default:
		b.claimFile(line, path, `"dead_letters"`)
		b.job.info.DeadLetters, b.job.letters = "file "+path, letterFile{b.job, path}
		b.letterPath, b.handle, committer = path, file.DeadLetterHandler(path), file.DeadLetterCommitter(path)
		if b.raisedBy != nil && db != nil {
			committer = b.asCopy(b.toHandler())
		} else if b.oneOff {
			committer = b.toHandler()
		}
	}
	for _, stage := range stages {
		txn.AddCommitter(b.t, lettersOf(stage), gale.Merge(inputs[stage]...), fileWith(committer, b.spreads()))
	}
}

func (b *builder) lettersToTable(table string) letterCommitter {
	b.job.letters = letterTable{b.job, table}
	return whenOpen(b.stateDatabase(), func(db *sqldb.DB) letterCommitter { return sqldb.DeadLetterCommitter(db, table) })
}

func (b *builder) lettersToTopic(line int, topic string) letterCommitter {
	connection := b.kafkaConnection(line, nil)
	b.job.info.DeadLetters, b.job.letters = "Kafka topic "+topic, letterTopic{b.settings.Kafka, connection, topic}
	if b.kafkaStore != nil {
		return produce(b, topic, kafka.EncodeLetter)
	}
	if b.stateDatabase() != nil {
		return b.asCopy(kafka.AtLeastOnceCommitter(connection, topic, kafka.EncodeLetter))
	}
	b.job.resources = append(b.job.resources, func(ctx context.Context) (io.Closer, error) {
		letters, err := kafka.OpenDeadLetterTopic(ctx, connection, topic)
		b.handle = letters.Handle
		return letters, err
	})
	return b.toHandler()
}

// asCopy is for a place that gets the letters at least once, although the job's state is
// in a database. A table there commits with the batches, and says which letters are open.
func (b *builder) asCopy(copying letterCommitter) letterCommitter {
	place := b.job.letters
	committer := both(copying, b.lettersToTable("gale_letters"))
	b.job.letters = copiedLetters{b.job.letters, place}
	return committer
}

type copiedLetters struct {
	letterPlace
	copies letterPlace
}

// read also shows the letters from before there was a table.
func (c copiedLetters) read(ctx context.Context, job string, visit func(letter.Letter)) error {
	return errors.Join(c.copies.read(ctx, job, func(l letter.Letter) {
		if l.Old {
			visit(l)
		}
	}), c.letterPlace.read(ctx, job, visit))
}

func (c copiedLetters) drop(ctx context.Context, closings []letter.Letter) error {
	return errors.Join(c.letterPlace.drop(ctx, closings), c.copies.drop(ctx, closings))
}

// handling gives letters to the job's handler.
type handling struct{ *builder }

func (b *builder) toHandler() letterCommitter {
	return txn.PerAttempt(func(txn.Attempt) txn.Committer[gale.DeadLetter, gale.None] { return handling{b} })
}

func (handling) CommitPhase() {}

func (handling) FinishBatch(context.Context, *gale.Emitter[gale.None]) error { return nil }

func (h handling) Execute(ctx context.Context, dead gale.DeadLetter, _ *gale.Emitter[gale.None]) error {
	return h.handle(ctx, dead)
}

func both(first, second letterCommitter) letterCommitter {
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[gale.DeadLetter, gale.None], error) {
		newFirst, err := first(task)
		if err != nil {
			return nil, err
		}
		newSecond, err := second(task)
		return func(a txn.Attempt) txn.Committer[gale.DeadLetter, gale.None] { return pair{newFirst(a), newSecond(a)} }, err
	}
}

type pair [2]txn.Committer[gale.DeadLetter, gale.None]

func (pair) CommitPhase() {}

func (p pair) Execute(ctx context.Context, dead gale.DeadLetter, out *gale.Emitter[gale.None]) error {
	return errors.Join(p[0].Execute(ctx, dead, out), p[1].Execute(ctx, dead, out))
}

func (p pair) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	if err := p[0].FinishBatch(ctx, out); err != nil {
		return err
	}
	return p[1].FinishBatch(ctx, out)
}

// createTopic has a topic of gale's own choosing made before the run.
func (b *builder) createTopic(topic string) {
	connection := b.kafkaConnection(0, nil)
	b.job.resources = append(b.job.resources, func(ctx context.Context) (io.Closer, error) {
		client, err := conn.Settings(connection).Dial(ctx)
		if err != nil {
			return nil, err
		}
		defer client.Close()
		return nil, conn.Topic{Name: topic, Partitions: 1}.Ensure(ctx, client)
	})
}

// kafkaName is the job's name as topics and groups can have it.
func (b *builder) kafkaName() string { return strings.ReplaceAll(b.settings.Name, " ", "-") }

// protectLetters keeps a file of letters that exists from being more readable than an input.
func (b *builder) protectLetters(input os.FileInfo) {
	if letters, err := os.Stat(b.letterPath); err == nil {
		if mode := letters.Mode().Perm() &^ (0o044 &^ input.Mode().Perm()); mode != letters.Mode().Perm() {
			_ = os.Chmod(b.letterPath, mode) // another user's file is as that user wants it
		}
	}
}

type letterTable struct {
	job   *Job
	table string
}

func (t letterTable) with(ctx context.Context, mode access, use func(*sqldb.DB) error) error {
	return t.job.withStore(ctx, mode, func(s store) error { return use(s.(*sqldb.DB)) })
}

func (t letterTable) read(ctx context.Context, job string, visit func(letter.Letter)) error {
	return t.with(ctx, readOnly, func(db *sqldb.DB) error { return db.ReadLetters(ctx, t.table, job, visit) })
}

func (t letterTable) drop(ctx context.Context, closings []letter.Letter) error {
	if len(closings) == 0 {
		return nil
	}
	ids := make([]string, len(closings))
	for i, l := range closings {
		ids[i] = l.ID
	}
	return t.with(ctx, readWrite, func(db *sqldb.DB) error { return db.DropLetters(ctx, t.table, t.job.topology.Name(), ids) })
}

func (t letterTable) rename(ctx context.Context, from, to string) error {
	return t.with(ctx, readWrite, func(db *sqldb.DB) error { return db.RenameLetters(ctx, t.table, from, to) })
}

type letterFile struct {
	job  *Job
	path string
}

func (f letterFile) lanes(ctx context.Context) ([]txn.LaneState, error) {
	if !f.job.info.ExactlyOnce {
		return nil, nil
	}
	return f.job.Lanes(ctx)
}

// belongs allows for a letter of version 1, which names no job in a file or a topic.
func belongs(l letter.Letter, job string) bool { return l.Topology == job || l.Old }

func (f letterFile) read(ctx context.Context, job string, visit func(letter.Letter)) error {
	if _, err := os.Stat(f.path); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	lanes, err := f.lanes(ctx)
	if err != nil {
		return err
	}
	return file.ReadLetters(f.path, lanes, func(l letter.Letter) {
		if belongs(l, job) {
			visit(l)
		}
	})
}

// rewrite waits a moment for a batch that a running job is committing.
func (f letterFile) rewrite(ctx context.Context, keep func(*letter.Letter) bool) error {
	waiting, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	return retry.Outages(waiting, nil, func() error {
		lanes, err := f.lanes(ctx)
		if err != nil {
			return err
		}
		return file.RewriteLetters(f.path, lanes, keep)
	})
}

func (f letterFile) drop(ctx context.Context, closings []letter.Letter) error {
	closed := make(map[string]time.Time, len(closings))
	for _, l := range closings {
		closed[l.ID] = l.Time
	}
	return f.rewrite(ctx, func(l *letter.Letter) bool {
		at, ok := closed[l.ID]
		return !ok || !at.Equal(l.Time)
	})
}

func (f letterFile) rename(ctx context.Context, from, to string) error {
	return f.rewrite(ctx, func(l *letter.Letter) bool {
		if l.Topology == from {
			l.Topology = to
		}
		return true
	})
}

type letterTopic struct {
	settings   *kafkaConnection
	connection kafka.Connection
	topic      string
}

func (t letterTopic) read(ctx context.Context, job string, visit func(letter.Letter)) error {
	if err := t.settings.loadCertificates(); err != nil {
		return err
	}
	return kafka.ReadLetters(ctx, t.connection, t.topic, func(l letter.Letter) {
		if belongs(l, job) {
			visit(l)
		}
	})
}

func (t letterTopic) drop(ctx context.Context, closings []letter.Letter) error {
	return kafka.WriteLetters(ctx, t.connection, t.topic, closings)
}

func (t letterTopic) rename(ctx context.Context, from, to string) error {
	var renamed []letter.Letter
	err := t.read(ctx, from, func(l letter.Letter) {
		if l.Topology = to; !l.Old {
			renamed = append(renamed, l.Replacing(l))
		}
	})
	if err != nil {
		return err
	}
	return kafka.WriteLetters(ctx, t.connection, t.topic, renamed)
}
