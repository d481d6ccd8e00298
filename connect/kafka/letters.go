package kafka

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/kafka/write"
)

const (
	letterVersion = "1"
	maxHeaderText = 4096 // characters
	// letterTimeout is short because the spout's task waits meanwhile.
	letterTimeout = 5 * time.Second
)

// DeadLetterTopic writes dead letters to a topic, in the form of [EncodeLetter].
type DeadLetterTopic struct{ producer *write.Producer }

// OpenDeadLetterTopic connects and checks the topic. Give the result's Handle
// method to [gale.DeadLetters], and close it after the run.
func OpenDeadLetterTopic(ctx context.Context, connection Connection, topic string) (*DeadLetterTopic, error) {
	producer, err := write.Open(ctx, write.Config{Connection: conn.Settings(connection), Topic: topic, MessageTimeout: 2 * letterTimeout})
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	return &DeadLetterTopic{producer}, nil
}

// Handle returns nil once the broker has confirmed the letter, and a [gale.Outage]
// if it has not within 5 seconds. It is safe for concurrent use.
func (d *DeadLetterTopic) Handle(ctx context.Context, letter gale.DeadLetter) error {
	record, err := EncodeLetter(letter)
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
// The headers gale-origin, gale-cause, gale-component, gale-stream and
// gale-attempts hold the rest of the letter. gale-value says which form the value
// has: record, bytes, json or text. gale-letter is the format's version, 1.
func EncodeLetter(letter gale.DeadLetter) (Record, error) {
	var r Record
	form := "bytes"
	switch value := letter.Value.(type) {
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
	var cause string
	if letter.Cause != nil {
		cause = letter.Cause.Error()
	}
	header := func(key, text string) Header { return Header{key, fmt.Appendf([]byte{}, "%.*s", maxHeaderText, text)} }
	r.Headers = replaceHeaders(r.Headers, []Header{
		header("gale-letter", letterVersion), header("gale-origin", letter.Origin), header("gale-cause", cause),
		header("gale-component", letter.Component), header("gale-stream", letter.Stream),
		header("gale-attempts", strconv.Itoa(letter.Attempts)), header("gale-value", form),
	})
	return r, nil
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
