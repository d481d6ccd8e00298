package file

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

const letterVersion = 1

// Letter is a dead letter that was read back from a file.
type Letter[T any] struct {
	Time      time.Time // when it was written
	Component string
	Stream    string // empty for input that never became a message
	Origin    string
	Cause     string
	Attempts  int
	// Value is the message, unless there is Text.
	Value T
	// Text stands for what is no T: input that never became a message, byte for
	// byte, or a message that has no JSON form, as fmt prints it.
	Text string
}

type storedLetter struct {
	Version   int             `json:"version"`
	Time      time.Time       `json:"time"`
	Component string          `json:"component"`
	Stream    string          `json:"stream,omitempty"`
	Origin    string          `json:"origin"`
	Cause     string          `json:"cause"`
	Attempts  int             `json:"attempts"`
	Value     json.RawMessage `json:"value,omitempty"`
	Text      string          `json:"text,omitempty"`
	Bytes     []byte          `json:"bytes,omitempty"` // in place of text that is not UTF-8
}

// DeadLetterHandler returns a handler for [gale.DeadLetters] that appends each
// letter to the file at path and syncs it. The file is made by the first letter.
// Read it back with [Letters].
func DeadLetterHandler(path string) func(context.Context, gale.DeadLetter) error {
	var mu sync.Mutex
	return func(_ context.Context, letter gale.DeadLetter) error {
		text, err := appendLetter(nil, letter)
		if err != nil {
			return fileError(path, err)
		}
		mu.Lock()
		defer mu.Unlock()
		return appendShared(path, text)
	}
}

// DeadLetterCommitter is [Committer] for the stream [txn.DeadLetters]. Read the file back with [Letters].
func DeadLetterCommitter(path string) func(gale.Task) (func(txn.Attempt) txn.Committer[gale.DeadLetter, gale.None], error) {
	format := JSONLines[gale.DeadLetter]()
	format.newWriter = func() (writer[gale.DeadLetter], error) { return writer[gale.DeadLetter]{append: appendLetter}, nil }
	return Committer(path, format)
}

func appendLetter(text []byte, letter gale.DeadLetter) ([]byte, error) {
	stored := storedLetter{
		Version: letterVersion, Time: time.Now().UTC(), Component: letter.Component,
		Stream: letter.Stream, Origin: letter.Origin, Attempts: letter.Attempts,
	}
	if letter.Cause != nil {
		stored.Cause = letter.Cause.Error()
	}
	var err error
	switch value := letter.Value.(type) {
	case string:
		if letter.Stream == "" || !utf8.ValidString(value) {
			stored.Text = value
		}
	case []byte:
		if letter.Stream == "" {
			stored.Text = string(value)
		}
	case Record[string]:
		if !utf8.ValidString(value.Value) { // JSON would garble it
			stored.Text = value.Value
		}
	}
	if stored.Text == "" {
		if stored.Value, err = appendJSON(nil, letter.Value); err != nil {
			stored.Text = fmt.Sprintf("%+v", letter.Value)
		}
	}
	if !utf8.ValidString(stored.Text) {
		stored.Text, stored.Bytes = "", []byte(stored.Text)
	}
	return appendJSON(text, stored)
}

// Letters is the format of a file written by [DeadLetterHandler] or
// [DeadLetterCommitter]. T is the type of the messages, such as Record[string].
func Letters[T any]() Format[Letter[T]] {
	return Format[Letter[T]]{
		newParser: func([]string, byte) parser[Letter[T]] { return parseLetter[T] },
		newWriter: func() (writer[Letter[T]], error) {
			return writer[Letter[T]]{}, errors.New("the format Letters is for reading; write with DeadLetterHandler or DeadLetterCommitter")
		},
	}
}

func parseLetter[T any](text string) (letter Letter[T], err error) {
	stored, err := parseJSON[storedLetter](text)
	switch {
	case stored.Version > letterVersion:
		return letter, fmt.Errorf("the dead letter has version %d, and this release reads up to %d; upgrade gale", stored.Version, letterVersion)
	case err != nil:
		return letter, err
	case stored.Version < 1:
		return letter, errors.New("the line is not a dead letter: it has no version")
	}
	letter = Letter[T]{
		Time: stored.Time, Component: stored.Component, Stream: stored.Stream, Origin: stored.Origin,
		Cause: stored.Cause, Attempts: stored.Attempts, Text: stored.Text + string(stored.Bytes),
	}
	if value := string(stored.Value); value != "" && value != "null" {
		letter.Value, err = parseJSON[T](value)
	}
	return letter, err
}
