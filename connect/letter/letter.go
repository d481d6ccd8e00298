// Package letter is the form in which the connectors store dead letters, and read them back.
package letter

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gale/gale"
)

// Version is that of the stored formats. Version 1 had no ID and no Replay, and could not close a letter.
const Version = 2

const idLength = 12 // of 5 bits each

// Letter is a [gale.DeadLetter] as it is stored.
type Letter struct {
	ID   string
	Time time.Time
	// Topology may be empty in a file or a topic, where only a job fills it in.
	Topology  string
	Component string
	Stream    string
	Origin    string
	Cause     string
	Attempts  int
	// Value is read back as a string of the bytes that it had, or else as a [json.RawMessage].
	Value any
	// Replay is what its maker needs to try it again.
	Replay json.RawMessage
	// Closed makes it a mark which says that the letter with this ID and Time is done with.
	Closed bool
	// Old says that it was stored with version 1.
	Old bool
}

// Of returns the stored form of a dead letter, with a new ID. One that was made by
// [Letter.Dead] is returned as it was.
func Of(dead gale.DeadLetter) Letter {
	if l, ok := dead.Value.(Letter); ok {
		return l
	}
	l := Letter{
		ID: strings.ToLower(rand.Text()[:idLength]), Time: time.Now().UTC().Truncate(time.Microsecond),
		Component: dead.Component, Stream: dead.Stream, Origin: dead.Origin, Attempts: dead.Attempts, Value: dead.Value,
	}
	if dead.Cause != nil {
		l.Cause = dead.Cause.Error()
	}
	return l
}

// Dead returns the letter for a handler or a committer, which stores all its fields.
func (l Letter) Dead() gale.DeadLetter {
	return gale.DeadLetter{Component: l.Component, Stream: l.Stream, Origin: l.Origin, Value: l, Cause: errors.New(l.Cause), Attempts: l.Attempts}
}

// Closing returns the mark that closes the letter.
func (l Letter) Closing() Letter {
	return Letter{ID: l.ID, Time: l.Time, Topology: l.Topology, Component: l.Component, Origin: l.Origin, Closed: true}
}

// Replacing returns the letter as the successor of an earlier one, whose ID it takes.
func (l Letter) Replacing(earlier Letter) Letter {
	if l.ID = earlier.ID; !l.Time.After(earlier.Time) { // clocks differ, and are set back
		l.Time = earlier.Time.Add(time.Microsecond)
	}
	return l
}

// IDOf returns an ID that depends on nothing but its arguments.
func IDOf(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:idLength])
}

// Log finds the open letters among those of a file or a topic, where nothing is
// changed in place. The latest with each ID counts, in whatever order they come.
type Log map[string]entry

type entry struct {
	time   int64
	closed bool
}

// Add notes a letter or a closing mark.
func (log Log) Add(l Letter) {
	e := entry{l.Time.UnixMicro(), l.Closed}
	if last, known := log[l.ID]; !known || e.time > last.time || e.time == last.time && e.closed {
		log[l.ID] = e
	}
}

// Take reports whether a letter is open, once all have been added. It says so once for each ID.
func (log Log) Take(l Letter) bool {
	last, known := log[l.ID]
	if !known || l.Closed || last != (entry{time: l.Time.UnixMicro()}) {
		return false
	}
	delete(log, l.ID)
	return true
}
