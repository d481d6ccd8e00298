package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/letter"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/kafka/write"
)

const (
	maxHeaderText = 4096 // characters
	// maxReplayBytes leaves room for a letter in a topic of the default size.
	maxReplayBytes = 512 << 10
	// letterTimeout is short because the spout's task waits meanwhile.
	letterTimeout = 5 * time.Second
)

// DeadLetterTopic writes dead letters to a topic, in the form of [EncodeLetter].
type DeadLetterTopic struct{ producer *write.Producer }

// OpenDeadLetterTopic connects and checks the topic. Give the result's Handle
// method to [gale.DeadLetters], and close it after the run.
func OpenDeadLetterTopic(ctx context.Context, connection Connection, topic string) (*DeadLetterTopic, error) {
	producer, err := write.Open(ctx, write.Config{Connection: conn.Settings(connection), Topic: topic, MessageTimeout: 2 * letterTimeout, Letters: true})
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	return &DeadLetterTopic{producer}, nil
}

// Handle returns nil once the broker has confirmed the letter, and a [gale.Outage]
// if it has not within 5 seconds. It is safe for concurrent use.
func (d *DeadLetterTopic) Handle(ctx context.Context, dead gale.DeadLetter) error {
	record, err := EncodeLetter(dead)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, letterTimeout)
	defer cancel()
	outcome := make(chan error, 1)
	d.producer.Send(ctx, record.toClient(), func(err error) { outcome <- err })
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return gale.Outage(fmt.Errorf("kafka: the broker has not confirmed a dead letter: %w", ctx.Err()))
	}
}

// Close disconnects.
func (d *DeadLetterTopic) Close() error {
	d.producer.Close()
	return nil
}

// EncodeLetter is the encoder for dead letters. A [Record] keeps its key, value and
// headers; a string or a byte slice becomes the value; anything else is written as
// JSON, or failing that as fmt prints it.
//
// The headers gale-id, gale-time, gale-origin, gale-cause, gale-component,
// gale-stream and gale-attempts hold the rest of the letter, and in a job's also
// gale-topology and gale-replay. gale-value says which form the value has: record,
// bytes, json or text, or closed for the mark that closes the letter with that id.
// gale-letter is the format's version, 2.
func EncodeLetter(dead gale.DeadLetter) (Record, error) {
	var r Record
	l, form := letter.Of(dead), "bytes"
	switch value := l.Value.(type) {
	case Record:
		// Not its time, by which retention might delete the letter at once.
		r, form = Record{Key: value.Key, Value: value.Value, Headers: value.Headers}, "record"
	case []byte:
		r.Value = value
	case string:
		r.Value = []byte(value)
	default:
		var err error
		if r.Value, err = json.Marshal(value); err == nil {
			form = "json"
		} else {
			r.Value, form = fmt.Appendf(nil, "%+v", value), "text"
		}
	}
	if l.Closed {
		r.Value, form = []byte{}, "closed"
	}
	if len(l.Replay) > maxReplayBytes {
		l.Replay = []byte("{}")
	}
	header := func(key, text string) Header { return Header{key, fmt.Appendf([]byte{}, "%.*s", maxHeaderText, text)} }
	r.Headers = replaceHeaders(r.Headers, []Header{
		header("gale-letter", strconv.Itoa(letter.Version)), header("gale-id", l.ID), header("gale-time", l.Time.Format(time.RFC3339Nano)),
		header("gale-topology", l.Topology), header("gale-origin", l.Origin), header("gale-cause", l.Cause),
		header("gale-component", l.Component), header("gale-stream", l.Stream), header("gale-attempts", strconv.Itoa(l.Attempts)),
		{"gale-replay", append([]byte{}, l.Replay...)}, header("gale-value", form),
	})
	return r, nil
}

var errNoLetter = errors.New("kafka: the record is no dead letter")

// decodeLetter reads what [EncodeLetter] wrote. Of a [Record] it gives the value.
func decodeLetter(r Record) (letter.Letter, error) {
	headers := map[string]string{}
	for _, h := range r.Headers {
		headers[h.Key] = string(h.Value)
	}
	version, _ := strconv.Atoi(headers["gale-letter"])
	if version < 1 {
		return letter.Letter{}, errNoLetter
	} else if version > letter.Version {
		return letter.Letter{}, fmt.Errorf("kafka: the dead letter has version %d, and this release reads up to %d; upgrade gale", version, letter.Version)
	}
	l := letter.Letter{
		ID: headers["gale-id"], Topology: headers["gale-topology"], Component: headers["gale-component"], Stream: headers["gale-stream"],
		Origin: headers["gale-origin"], Cause: headers["gale-cause"], Value: string(r.Value), Replay: []byte(headers["gale-replay"]),
		Closed: headers["gale-value"] == "closed", Old: version == 1,
	}
	if _, cut := headers["gale-cut"]; cut {
		l.Replay = []byte("{}")
	}
	l.Attempts, _ = strconv.Atoi(headers["gale-attempts"]) // it is only shown
	if headers["gale-value"] == "json" && json.Valid(r.Value) {
		l.Value = json.RawMessage(r.Value)
	}
	var err error
	if l.Old {
		l.ID, l.Time = letter.IDOf(origin(r.Topic, r.Partition, r.Offset)), r.Time.UTC()
	} else if l.Time, err = time.Parse(time.RFC3339Nano, headers["gale-time"]); err != nil || l.ID == "" {
		return letter.Letter{}, errNoLetter
	}
	return l, nil
}

// replaceHeaders adds ours, in place of any with their keys from an earlier hop. It changes neither slice.
func replaceHeaders(theirs, ours []Header) []Header {
	if len(theirs) == 0 {
		return ours
	}
	kept := slices.DeleteFunc(slices.Clone(theirs), func(h Header) bool {
		return slices.ContainsFunc(ours, func(our Header) bool { return our.Key == h.Key })
	})
	return append(kept, ours...)
}
