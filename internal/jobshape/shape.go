// Package jobshape is what the state records about a batch spout, and the rules
// by which a run compares itself with that. Package txn does the reading and writing.
package jobshape

import (
	"encoding/json"
	"fmt"
	"slices"
)

const version = 1

// Name is a spout's.
type Name struct {
	Topology string `json:"topology"`
	Spout    string `json:"spout"`
}

func (n Name) String() string { return n.Topology + "/" + n.Spout }

// Spout is what a store has about one.
type Spout struct {
	Name
	Batches int64 // committed
	Shape
}

// Shape is the stored form.
type Shape struct {
	Version int      `json:"version"`
	Inputs  []string `json:"inputs,omitempty"`
	Results []Result `json:"results,omitempty"`
	// FromStart says that it was reset, and so does not take over where some earlier reader stopped.
	FromStart bool `json:"from_start,omitempty"`
	// Former is the name under which a spout ran before shapes were recorded. Its first run removes it.
	Former *Name `json:"former,omitempty"`
}

// Result is what one committer writes.
type Result struct {
	Kind      string            `json:"kind"`
	Name      string            `json:"name"`
	Component string            `json:"component"`
	Marker    string            `json:"marker,omitempty"`
	Records   string            `json:"records,omitempty"` // what one of the records that feed it is
	Columns   map[string]Column `json:"columns,omitempty"` // none if rows are only appended

	// Left is how many batches were committed when the topology stopped writing it.
	Left *int64 `json:"left,omitempty"`
	// Shared is the user's word that the others who feed it read other input.
	Shared  bool  `json:"shared,omitempty"`
	Rebuild Stage `json:"rebuild,omitempty"`
}

// Column is what a stored value means. Only job files know more than How.
type Column struct {
	How      string `json:"how,omitempty"`
	From     string `json:"from,omitempty"`
	Every    string `json:"every,omitempty"`
	Zone     string `json:"zone,omitempty"` // empty for UTC
	Currency string `json:"currency,omitempty"`
}

// Stage is how far the rebuild of a result has come.
type Stage string

// The stages.
const (
	Owed  Stage = "owed"  // it was emptied, and this spout has added nothing since
	Begun Stage = "begun" // it has some of this spout's input
)

func (r Result) String() string { return fmt.Sprintf("%s %q", r.Kind, r.Name) }

// SamePlace reports whether two results without markers are one.
func (r Result) SamePlace(other Result) bool { return r.Kind == other.Kind && r.Name == other.Name }

// Unrecorded reports whether the spout has committed batches, and nothing says what they fed.
func (s Spout) Unrecorded() bool { return s.Batches > 0 && (s.Version == 0 || s.Former != nil) }

// Encode returns the shape as it is stored.
func (s Shape) Encode() []byte {
	s.Version = version
	text, _ := json.Marshal(s) // of strings and numbers
	return text
}

// Decode reads a stored shape, which may be empty.
func Decode(spout Name, stored []byte) (s Shape, err error) {
	if len(stored) == 0 {
		return s, nil
	}
	err = json.Unmarshal(stored, &s)
	switch {
	case s.Version > version:
		return s, fmt.Errorf("the shape of %q has format version %d, and this gale reads up to %d; upgrade gale", spout, s.Version, version)
	case err != nil || s.Version < 1:
		return s, fmt.Errorf("the stored shape of %q is damaged (%.100q); restore the store from a backup", spout, stored)
	}
	return s, nil
}

// Match finds the record of a result, though its bolt may have been renamed, or returns nil.
// A marker, unlike a table, belongs to its bolt and not to an address.
func (s Shape) Match(r Result, present, taken func(component string) bool) (match *Result) {
	best := 0
	for i, old := range s.Results {
		own := old.Component == r.Component
		if old.Kind != r.Kind || r.Marker == "" && old.Name != r.Name || !own && r.Marker != "" && present(old.Component) || taken(old.Component) {
			continue
		}
		score := 1
		for _, likeness := range []bool{old.Left == nil, own, difference(old, r, true) == "", !present(old.Component)} {
			if score *= 2; likeness {
				score++
			}
		}
		if score > best {
			match, best = &s.Results[i], score
		}
	}
	return match
}

// Next returns the shape of a run with these results. It keeps the recorded
// ones that are no longer written, since they miss all input from now on.
func (s Spout) Next(inputs []string, results []Result, matched func(Result) bool) Shape {
	next := Shape{Inputs: inputs, Results: slices.Clone(results), FromStart: s.FromStart}
	if len(inputs) == 0 {
		next.Inputs = s.Inputs
	}
	for _, old := range s.Results {
		if !matched(old) {
			if old.Left == nil || s.Batches == 0 {
				old.Left = &s.Batches
			}
			next.Results = append(next.Results, old)
		}
	}
	return next
}

// Restarted returns the shape for lanes that have counted their batches anew.
func (s Shape) Restarted() Shape {
	for i := range s.Results {
		if s.Results[i].Left != nil {
			s.Results[i].Left = new(int64(-1))
		}
	}
	return s
}

// FreeMarker returns a name like the one wanted that no result has kept through a rename.
func FreeMarker(wanted string, spouts []Spout) string {
	for slices.ContainsFunc(spouts, func(s Spout) bool {
		return slices.ContainsFunc(s.Results, func(r Result) bool { return r.Marker == wanted })
	}) {
		wanted += ":new"
	}
	return wanted
}
