package job

import (
	"cmp"
	"strings"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/txn"
)

type kafkaConnection struct {
	Brokers  []string `job:"brokers,required,short" doc:"Some of the cluster's addresses as host:port, in a list or between commas."`
	SASL     string   `job:"sasl" enum:"PLAIN SCRAM-SHA-256 SCRAM-SHA-512" doc:"How to log in."`
	User     string   `job:"user" doc:"The user to log in as."`
	Password string   `job:"password" doc:"The password, best from a variable."`
	tlsSettings
	AllowCleartext bool `job:"allow_cleartext" doc:"Lets PLAIN without TLS send the password to a broker that is not on loopback."`
	AllowLostState bool `job:"allow_lost_state" doc:"Starts although a state topic, a crossing or a group's offsets are gone. Set it for one run."`
}

// kafkaConnection returns a component's own connection, or else the job's.
func (b *builder) kafkaConnection(line int, own *kafkaConnection) kafka.Connection {
	s := cmp.Or(own, b.settings.Kafka)
	if s == nil {
		if line > 0 {
			b.ComplainAt(line, `this needs a Kafka cluster; add "kafka: {brokers: HOST:PORT}" at the top of the job`)
		}
		return kafka.Connection{}
	}
	brokers := commaList(s.Brokers)
	if strings.ContainsAny(strings.Join(brokers, ""), "/@") {
		b.ComplainAt(b.Line(&s.Brokers), "a broker is written host:port, with no scheme and no login")
	}
	if !b.Faulty(s) && (s.SASL == "") != (s.User+s.Password == "") {
		b.ComplainAt(b.Line(s), "a login needs all of sasl, user and password")
	}
	return kafka.Connection{
		Brokers: brokers, TLS: b.tlsConfig(&s.tlsSettings), SASL: s.SASL, User: s.User, Password: s.Password,
		AllowCleartext: s.AllowCleartext, AllowLostState: s.AllowLostState,
	}
}

// commaList lets one variable give several names.
func commaList(entries []string) []string {
	return strings.Fields(strings.ReplaceAll(strings.Join(entries, " "), ",", " "))
}

type kafkaSpoutSettings struct {
	Topics          []string         `job:"topics,required,short" doc:"The topics, in a list or between commas."`
	Fields          []string         `job:"fields" enum:"value key topic partition offset time" doc:"What a record has of value (the default), key, topic, partition, offset and time."`
	Group           string           `job:"group" doc:"At least once: the consumer group. The default is JOB.SPOUT."`
	StartAtEnd      bool             `job:"start_at_end" doc:"Leaves out what the topics hold at the first run."`
	ReadToEnd       bool             `job:"read_to_end" doc:"Ends at the records that were last when the run began."`
	ReadUncommitted bool             `job:"read_uncommitted" doc:"Also reads open and aborted transactions."`
	AllowLoss       bool             `job:"allow_loss" doc:"Goes on when records were deleted before they were read."`
	SessionTimeout  time.Duration    `job:"session_timeout" doc:"How long the group waits for a silent member. The default is 20s."`
	Connection      *kafkaConnection `job:"connection" doc:"Another cluster than the job's."`
}

var kafkaFields = map[string]struct {
	record.Field
	get func(*kafka.Record) record.Value
}{
	"value":     {textField, func(r *kafka.Record) record.Value { return record.OfText(string(r.Value)) }},
	"key":       {textField, func(r *kafka.Record) record.Value { return record.OfText(string(r.Key)) }},
	"topic":     {textField, func(r *kafka.Record) record.Value { return record.OfText(r.Topic) }},
	"partition": {record.Field{Type: record.Int}, func(r *kafka.Record) record.Value { return record.OfInt(int64(r.Partition)) }},
	"offset":    {record.Field{Type: record.Int}, func(r *kafka.Record) record.Value { return record.OfInt(r.Offset) }},
	"time":      {record.Field{Type: record.Time}, func(r *kafka.Record) record.Value { return record.OfTime(r.Time) }},
}

func addKafkaSpout(c *component, s *kafkaSpoutSettings) {
	if c.continues(s.ReadToEnd); c.promisesExact() {
		c.refuse("is for at-least-once jobs; an exactly-once job keeps its offsets in its state", map[string]any{"group": &s.Group})
	}
	var options []kafka.Option
	use := func(wanted bool, option kafka.Option) {
		if wanted {
			options = append(options, option)
		}
	}
	group := cmp.Or(s.Group, c.kafkaName()+"."+c.name)
	use(c.raisedBy != nil, kafka.StartAtGroup(group))
	use(s.StartAtEnd, kafka.StartAtEnd())
	use(s.ReadToEnd, kafka.ReadToEnd())
	use(s.ReadUncommitted, kafka.ReadUncommitted())
	use(s.AllowLoss, kafka.AllowLoss())
	use(s.SessionTimeout > 0, kafka.SessionTimeout(s.SessionTimeout))

	if len(s.Fields) == 0 {
		s.Fields = []string{"value"}
	}
	var schema record.Schema
	var getters []func(*kafka.Record) record.Value
	for _, name := range s.Fields {
		f := kafkaFields[name]
		f.Name = name
		schema, getters = schema.With(f.Field), append(getters, f.get)
	}
	decode := func(in kafka.Record) (record.Record, error) {
		if in.Value == nil {
			return record.Record{}, kafka.ErrSkip
		}
		r := record.New(len(getters), record.Origin{Name: in.Topic, Partition: in.Partition, Position: in.Offset, Kafka: true, Stored: storedAt(in.Time)})
		for i, get := range getters {
			r.Values[i] = get(&in)
		}
		return r, nil
	}
	connection, topics := c.kafkaConnection(c.Line(s), s.Connection), commaList(s.Topics)
	c.outlets[gale.DefaultStream] = spoutOutlet(c, feed[record.Record, kafka.ID]{
		plain:   kafka.Spout(connection, group, topics, decode, options...),
		batches: kafka.Source(connection, topics, decode, options...),
		letter:  showRecord(schema),
	}, schema, nil)
}

type kafkaSinkSettings struct {
	Topic      string           `job:"topic,required,short" doc:"The topic, which must exist."`
	Key        string           `job:"key" doc:"The field that is the record's key."`
	Value      string           `job:"value" doc:"The field that is the record's value as it is. The default is a JSON object."`
	Fields     []string         `job:"fields" doc:"The fields of the JSON object. The default is all."`
	Connection *kafkaConnection `job:"connection" doc:"Unless the job's state is in a topic: another cluster than the job's."`
	outboxSettings
}

func addKafkaSink(c *component, s *kafkaSinkSettings) {
	c.refusePartial()
	if c.relays = c.promisesExact() && c.stateDatabase() != nil; !c.relays {
		c.refuse("is for an exactly-once job whose state is in a database", map[string]any{"backlog": &s.Backlog, "patience": &s.Patience})
	}
	if c.promisesExact() && !c.relays && s.Connection != nil {
		c.needsAtLeastOnce(&s.Connection, "it must write to the cluster that has the job's state; remove connection")
	}
	fields := c.fields(s.Fields)
	var key, value record.Field
	if s.Key != "" {
		key, _ = c.field(&s.Key)
	}
	if s.Value != "" {
		value, _ = c.field(&s.Value)
		c.refuse("does not go with value; keep one of them", map[string]any{"fields": &s.Fields})
	}
	encode := func(r record.Record) (out kafka.Record, err error) {
		if s.Key != "" && !r.Get(key.Slot).IsNull() {
			out.Key = []byte(r.Get(key.Slot).Canonical())
		}
		if s.Value == "" {
			out.Value, err = record.Named{Fields: fields, Record: r}.MarshalJSON()
		} else if v := r.Get(value.Slot); !v.IsNull() {
			out.Value = []byte(v.String())
		}
		return out, err
	}
	connection := c.kafkaConnection(c.Line(s), s.Connection)
	committer := produce(c.builder, s.Topic, encode)
	var order []record.Field
	if c.raisedBy != nil {
		committer = kafka.AtLeastOnceCommitter(connection, s.Topic, encode)
	} else if c.relays {
		if committer = kafka.Outbox(connection, s.Topic, encode, s.options()...); s.Key != "" {
			order = []record.Field{key}
		}
	}
	addSink(c, c.inputInOrder(order), "Kafka topic "+s.Topic, kafka.Sink(connection, s.Topic, encode), committer)
}

// produce writes in the transactions of the store that the run has.
func produce[T any](b *builder, topic string, encode func(T) (kafka.Record, error)) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		return kafka.Committer(b.kafkaStore, topic, encode)(task)
	}
}
