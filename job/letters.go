package job

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/settings"
	"github.com/gale/gale/txn"
)

type letterSettings struct {
	File  settings.Path `job:"file,short,oneof" doc:"A JSON Lines file."`
	Table string        `job:"table,oneof" doc:"A table in the database of an exactly-once job's state."`
	Topic string        `job:"topic,oneof" doc:"A Kafka topic."`
}

type letterCommitter = func(gale.Task) (func(txn.Attempt) txn.Committer[gale.DeadLetter, gale.None], error)

// rejects are the dead letters of one component of an exactly-once job.
type rejects struct {
	stage string
	input gale.Input[gale.DeadLetter]
}

func lettersOf(stage string) string { return stage + "/dead-letters" }

// collectRejects subscribes to the dead letters of a bolt whose input has the given
// schema. A connector rejects bare records, which get their names and origin here.
func (c *component) collectRejects(stream gale.AnyStream, in record.Schema) {
	if !c.exact {
		return
	}
	show := showRecord(in)
	c.rejects = append(c.rejects, rejects{c.stage, gale.Convert(txn.DeadLetters.Of(stream).Global(), func(letter gale.DeadLetter) gale.DeadLetter {
		if named, ok := letter.Value.(record.Named); ok {
			letter.Value = named.Record
		}
		if r, ok := letter.Value.(record.Record); ok {
			letter.Origin, letter.Value = r.Origin.String(), show(r)
		}
		return letter
	})})
}

// reject makes a dead letter of a record: in a batch the record itself, and otherwise the message that it came from.
func reject(ctx context.Context, out gale.AnyEmitter, schema record.Schema, r record.Record, cause error) error {
	if _, inBatch := txn.AttemptOf(ctx); inBatch {
		value := record.Named{Fields: schema.Fields, Record: r}.Letter()
		return txn.Reject(ctx, out, gale.DeadLetter{Stream: gale.DefaultStream, Origin: r.Origin.String(), Value: value, Cause: cause})
	}
	return gale.Permanent(cause)
}

// showRecord returns the function that gives a record in a dead letter the names of its fields.
func showRecord(schema record.Schema) func(any) any {
	return func(value any) any {
		if r, ok := value.(record.Record); ok {
			return record.Named{Fields: schema.Fields, Record: r}.Letter()
		}
		return value
	}
}

func (b *builder) setDeadLetters() {
	s, db := b.settings.DeadLetters, b.stateDatabase()
	line := b.Line(s)
	switch {
	case b.Faulty(s):
		return
	case s != nil:
	case db != nil:
		s = &letterSettings{Table: "dead_letters"}
	case b.kafkaStore != nil:
		s = &letterSettings{Topic: b.kafkaName() + ".dead-letters"}
		b.createTopic(s.Topic)
	default:
		s = &letterSettings{File: settings.Path(filepath.Join(b.dir, b.settings.Name+".dead.jsonl"))}
	}
	var stages []string
	inputs := map[string][]gale.Input[gale.DeadLetter]{}
	for _, r := range b.rejects {
		if inputs[r.stage] == nil {
			stages = append(stages, r.stage)
		}
		inputs[r.stage] = append(inputs[r.stage], r.input)
	}

	var committer letterCommitter
	switch path := string(s.File); {
	case s.Topic != "":
		committer = b.lettersToTopic(line, s.Topic)
	case s.Table != "" && db == nil:
		b.ComplainAt(line, "dead letters go to a table only in an exactly-once job whose state is a database; use a file or a topic")
		return
	case s.Table != "":
		b.job.info.DeadLetters = fmt.Sprintf("table %s in %v", s.Table, db)
		committer = whenOpen(db, func(db *sqldb.DB) letterCommitter { return sqldb.DeadLetterCommitter(db, s.Table) })
	case path == standardStream:
		b.ComplainAt(line, "dead letters cannot go to standard output; name a file")
	case line > 0 && b.exact && (len(stages) > 1 || b.settings.Cluster != nil):
		b.ComplainAt(line, "several spouts or workers commit apart, and cannot share a file exactly once; use a table or a topic")
	default:
		b.claimFile(line, path, `"dead_letters"`)
		b.job.info.DeadLetters, b.handle, committer = "file "+path, file.DeadLetterHandler(path), file.DeadLetterCommitter(path)
	}
	for _, stage := range stages {
		txn.AddCommitter(b.t, lettersOf(stage), gale.Merge(inputs[stage]...), committer)
	}
}

func (b *builder) lettersToTopic(line int, topic string) letterCommitter {
	connection := b.kafkaConnection(line, nil)
	b.job.info.DeadLetters = "Kafka topic " + topic
	if b.kafkaStore != nil {
		return produce(b, topic, kafka.EncodeLetter)
	}
	if !b.exact {
		b.job.resources = append(b.job.resources, func(ctx context.Context) (io.Closer, error) {
			letters, err := kafka.OpenDeadLetterTopic(ctx, connection, topic)
			b.handle = letters.Handle
			return letters, err
		})
	}
	return kafka.AtLeastOnceCommitter(connection, topic, kafka.EncodeLetter)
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
		return nil, conn.EnsureTopic(ctx, client, topic, 1, nil, nil)
	})
}

// kafkaName is the job's name as topics and groups can have it.
func (b *builder) kafkaName() string { return strings.ReplaceAll(b.settings.Name, " ", "-") }
