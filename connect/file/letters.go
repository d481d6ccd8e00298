package file

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/durable"
	"github.com/gale/gale/connect/letter"
	"github.com/gale/gale/internal/exactjson"
	"github.com/gale/gale/txn"
)

// Letter is a dead letter that was read back from a file.
type Letter[T any] struct {
	ID        string    // empty in a letter of version 1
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
	ID        string          `json:"id,omitempty"`
	Closed    bool            `json:"closed,omitempty"`
	Time      time.Time       `json:"time"`
	Topology  string          `json:"topology,omitempty"`
	Component string          `json:"component"`
	Stream    string          `json:"stream,omitempty"`
	Origin    string          `json:"origin"`
	Cause     string          `json:"cause"`
	Attempts  int             `json:"attempts"`
	Value     json.RawMessage `json:"value,omitempty"`
	Text      string          `json:"text,omitempty"`
	Bytes     []byte          `json:"bytes,omitempty"` // in place of text that is not UTF-8
	Replay    json.RawMessage `json:"replay,omitempty"`
}

// DeadLetterHandler returns a handler for [gale.DeadLetters] that appends each
// letter to the file at path and syncs it. The file is made by the first letter,
// and only its owner can read it. Read it back with [Letters] or [ReadLetters].
func DeadLetterHandler(path string) func(context.Context, gale.DeadLetter) error {
	var mu sync.Mutex
	return func(_ context.Context, dead gale.DeadLetter) error {
		text, err := appendLetter(nil, dead)
		if err != nil {
			return fileError(path, err)
		}
		mu.Lock()
		defer mu.Unlock()
		if err := makePrivate(path); err != nil {
			return err
		}
		return appendShared(path, text)
	}
}

// makePrivate makes the file, if it is missing, for its owner alone: letters quote input that others may not read.
func makePrivate(path string) error {
	if err := durable.MakeDirectory(path); err != nil {
		return fileError(path, err)
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err == nil {
		err = file.Close()
	}
	return fileError(path, err)
}

// DeadLetterCommitter is [Committer] for the stream [txn.DeadLetters]. The file is as for [DeadLetterHandler].
func DeadLetterCommitter(path string) func(gale.Task) (func(txn.Attempt) txn.Committer[gale.DeadLetter, gale.None], error) {
	format := JSONLines[gale.DeadLetter]()
	format.newWriter = func() (writer[gale.DeadLetter], error) { return writer[gale.DeadLetter]{append: appendLetter}, nil }
	prepare := Committer(path, format)
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[gale.DeadLetter, gale.None], error) {
		if path == stdout {
			return prepare(task) // which refuses it
		}
		if err := makePrivate(path); err != nil {
			return nil, err
		}
		newCommitter, err := prepare(task)
		return func(a txn.Attempt) txn.Committer[gale.DeadLetter, gale.None] {
			return letterCommitter{newCommitter(a), path}
		}, err
	}
}

type letterCommitter struct {
	txn.Committer[gale.DeadLetter, gale.None]
	path string
}

// FinishBatch allows for a file that was moved away meanwhile.
func (c letterCommitter) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	if err := makePrivate(c.path); err != nil {
		return err
	}
	return c.Committer.FinishBatch(ctx, out)
}

func appendLetter(text []byte, dead gale.DeadLetter) ([]byte, error) {
	l := letter.Of(dead)
	stored := storedLetter{
		Version: letter.Version, ID: l.ID, Closed: l.Closed, Time: l.Time, Topology: l.Topology, Component: l.Component,
		Stream: l.Stream, Origin: l.Origin, Cause: l.Cause, Attempts: l.Attempts, Replay: l.Replay,
	}
	var err error
	switch value := l.Value.(type) {
	case string:
		if l.Stream == "" || !utf8.ValidString(value) {
			stored.Text = value
		}
	case []byte:
		if l.Stream == "" {
			stored.Text = string(value)
		}
	case Record[string]:
		if !utf8.ValidString(value.Value) { // JSON would garble it
			stored.Text = value.Value
		}
	}
	if stored.Text == "" && !l.Closed {
		if stored.Value, err = appendJSON(nil, l.Value); err != nil {
			stored.Text = fmt.Sprintf("%+v", l.Value)
		}
	}
	if !utf8.ValidString(stored.Text) {
		stored.Text, stored.Bytes = "", []byte(stored.Text)
	}
	return appendJSON(text, stored)
}

// Letters is the format of a file written by [DeadLetterHandler] or
// [DeadLetterCommitter]. T is the type of the messages, such as Record[string].
// It passes over the marks that close letters, which [ReadLetters] heeds.
func Letters[T any]() Format[Letter[T]] {
	return Format[Letter[T]]{
		parse: parseLetter[T],
		newWriter: func() (writer[Letter[T]], error) {
			return writer[Letter[T]]{}, errors.New("the format Letters is for reading; write with DeadLetterHandler or DeadLetterCommitter")
		},
	}
}

var errNoLetter = errors.New("the line is not a dead letter: it has no version")

func parseStoredLetter(text string) (storedLetter, error) {
	stored, err := parseJSON(text, exactjson.Decode[storedLetter])
	switch {
	case stored.Version > letter.Version:
		return stored, fmt.Errorf("the dead letter has version %d, and this release reads up to %d; upgrade gale", stored.Version, letter.Version)
	case err == nil && stored.Version < 1:
		return stored, errNoLetter
	}
	return stored, err
}

func parseLetter[T any](text string) (l Letter[T], _ error) {
	stored, err := parseStoredLetter(text)
	if err != nil {
		return l, err
	} else if stored.Closed {
		return l, errNoRecord
	}
	l = Letter[T]{
		ID: stored.ID, Time: stored.Time, Component: stored.Component, Stream: stored.Stream, Origin: stored.Origin,
		Cause: stored.Cause, Attempts: stored.Attempts, Text: stored.Text + string(stored.Bytes),
	}
	if value := string(stored.Value); value != "" && value != "null" {
		l.Value, err = exactjson.Decode[T](value)
	}
	return l, err
}
