package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/event"
	"github.com/gale/gale/job/internal/record"
)

// A letter enters the job again only at the component that refused it. But its
// advice often changes a setting further up. So it keeps the record as it was at
// the start of the parse, map and filter bolts that lead there, which is usually
// the spout's own, and a replay takes it through those as they are then, apart
// from the topology. A row keeps the slots that it had at that start, or has them as its Origin.Raw.

// step is what a bolt does that makes at most one record of each, and has no other effect.
type step interface {
	apply(in record.Record) (out record.Record, keep bool, err error)
}

// stepOf returns nil unless the bolts are steps.
func stepOf[B any](newBolt func() B) func() step {
	if _, ok := any(*new(B)).(step); !ok {
		return nil
	}
	return func() step { return any(newBolt()).(step) }
}

// way is a run of steps.
type way struct {
	start *outlet
	from  *component // which emits start
	steps []*outlet  // each that of a step
}

// wayOut returns the way to one of the component's outlets.
func (c *component) wayOut(o *outlet) way {
	var w way
	switch {
	case o.raw != nil:
		w = c.wayOut(o.raw)
	case o.step != nil && len(c.inputs) == 1:
		w = c.wayIn()
	default:
		return way{start: o, from: c}
	}
	w.steps = append(w.steps, o)
	return w
}

// wayIn returns the way to a bolt. With several inputs, it starts at the bolt.
func (c *component) wayIn() way {
	if len(c.inputs) != 1 {
		return c.doorstep()
	}
	return c.inputs[0].source.wayOut(c.inputs[0].outlet)
}

func (c *component) doorstep() way { return way{start: &outlet{schema: c.in}} }

func (w way) after() string {
	if w.from == nil {
		return ""
	}
	return w.from.kind.name
}

// kept is what a letter holds for its replay. It is stored, as part of the letter's format.
type kept struct {
	Edition string `json:"edition"` // of the job that made it
	Spout   string `json:"spout"`
	// Entry is the bolt that gets the record. With Stream, it is whatever emits it on that stream.
	Entry  string `json:"entry"`
	Stream string `json:"stream,omitempty"`
	// Kind is that of Entry, and Peers are the others of that kind, by which it is found under a new name.
	Kind  string   `json:"kind"`
	Peers []string `json:"peers,omitempty"`

	// After is the kind of component that emitted the record. Without it, the record is as Entry got it.
	After  string      `json:"after,omitempty"`
	Origin keptOrigin  `json:"origin,omitzero"`
	Fields []keptValue `json:"fields,omitempty"`
	Hidden []keptValue `json:"hidden,omitempty"` // a spout's slots that have no name
	// File is in place of fields for text that never became a record. With neither, the letter's value is all there is.
	File *file.Input `json:"file,omitempty"`
	// Seen is the size and the time of the input file.
	Seen string `json:"seen,omitempty"`
	// Late says that its spout refused it for its time.
	Late bool `json:"late,omitempty"`
}

type keptOrigin struct {
	Name      string      `json:"name,omitempty"`
	Position  int64       `json:"position,omitempty"`
	Partition int32       `json:"partition,omitempty"`
	Kafka     bool        `json:"kafka,omitempty"`
	Piece     int64       `json:"piece,omitempty"`
	Stored    int64       `json:"stored,omitempty,string"`
	Stamp     event.Stamp `json:"stamp,omitzero"`
}

func keepOrigin(o record.Origin) keptOrigin {
	o.Stamp.Watermark = 0 // it depends on how the batches fell
	return keptOrigin{Name: o.Name, Position: o.Position, Partition: o.Partition, Kafka: o.Kafka, Piece: o.Piece, Stored: o.Stored, Stamp: o.Stamp}
}

func (o keptOrigin) restore() record.Origin {
	return record.Origin{Name: o.Name, Position: o.Position, Partition: o.Partition, Kafka: o.Kafka, Piece: o.Piece, Stored: o.Stored, Stamp: o.Stamp}
}

type keptValue struct {
	Name   string `json:"name,omitempty"`
	Type   string `json:"type"`
	Text   string `json:"text,omitempty"`
	Bytes  []byte `json:"bytes,omitempty"` // in place of text that is not UTF-8
	Number int64  `json:"number,omitempty,string"`
}

func keepValue(name string, v record.Value) keptValue {
	k := keptValue{Name: name, Type: v.Type.String(), Text: v.Text, Number: v.Number}
	if !utf8.ValidString(v.Text) {
		k.Text, k.Bytes = "", []byte(v.Text)
	}
	return k
}

func (k keptValue) restore() record.Value {
	return record.Value{Type: record.Type(max(slices.Index(record.TypeNames, k.Type), 0)), Text: k.Text + string(k.Bytes), Number: k.Number}
}

// hiddenSlots lists those that no field names.
func hiddenSlots(s record.Schema) (slots []int) {
	named := make([]bool, s.Width+1)
	for _, f := range s.Fields {
		named[f.Slot+1] = true // from PieceSlot
	}
	for slot := range s.Width {
		if !named[slot+1] {
			slots = append(slots, slot)
		}
	}
	return slots
}

// keepEntry starts a letter of the spout's that enters at a component of the topology.
// It returns the way there, which has no start if nothing leads there.
func (c *component) keepEntry(name, stream string) (kept, way) {
	entry := cmp.Or(c.find(componentOf(name)), c)
	k := kept{Spout: c.name, Entry: entry.name, Kind: entry.kind.name}
	for _, other := range c.all {
		if other != entry && other.kind == entry.kind {
			k.Peers = append(k.Peers, other.name)
		}
	}
	if entry.bolt != nil && !strings.HasSuffix(name, "/parse") {
		return k, entry.wayIn()
	}
	if inner, ok := strings.CutSuffix(strings.TrimPrefix(name, entry.name+"/"), "/parse"); ok {
		stream = inner
	}
	k.Stream = cmp.Or(stream, gale.DefaultStream)
	if o := entry.outlets[k.Stream]; o != nil {
		return k, entry.wayOut(o)
	}
	return k, way{}
}

// keepRefused keeps what a component below the spout was given, and refused.
func (c *component) keepRefused(name string, value any, cause error) kept {
	k, w := c.keepEntry(name, "")
	if r, ok := recordIn(value); ok && w.start != nil {
		first := r
		if k.Stream == "" && len(w.steps) > 0 && w.steps[0].raw != nil {
			if first.Row = nil; r.Origin.Raw != nil {
				first = record.Record{Row: &record.Row{Values: r.Origin.Raw, Origin: r.Origin}}
			}
		}
		if k.Stream == "" && (first.Row == nil || !holds(first, w.start.schema)) {
			w, first = c.find(k.Entry).doorstep(), r
		}
		c.keepRecord(&k, w, first)
	} else if unread, ok := errors.AsType[*file.RecordError](cause); ok && name == c.name {
		k.After, k.File, k.Origin = w.after(), &unread.Input, keptOrigin{Name: unread.File, Position: unread.Line}
		k.Seen = c.see(unread.File)
	}
	return k
}

// holds is false for the record of a letter that had it only as a later bolt got it.
func holds(r record.Record, s record.Schema) bool {
	missing := func(f record.Field) bool {
		return r.Get(f.Slot).IsNull() || f.Slot == record.PieceSlot && r.Piece == ""
	}
	return slices.ContainsFunc(s.Fields, func(f record.Field) bool { return !missing(f) }) &&
		!slices.ContainsFunc(s.Fields, func(f record.Field) bool { return missing(f) && !f.Optional })
}

// keepMessage keeps a message of the spout's, for want of the record that was refused.
// It enters as far down as steps can take it.
func (c *component) keepMessage(name string, dead gale.DeadLetter) kept {
	if dead.Component != c.name { // it has crossed Kafka, and is no message of the spout's
		return kept{}
	} else if dead.Stream == "" {
		return c.keepRefused(c.name, dead.Value, dead.Cause)
	}
	k, w := c.keepEntry(name, dead.Stream)
	for w.from != c && k.Entry != c.name {
		k, w = c.keepEntry(cmp.Or(w.from, c).name, dead.Stream)
	}
	if w.start != nil {
		if r, ok := w.start.recordOf(dead.Value); ok {
			c.keepRecord(&k, w, r)
		}
	}
	return k
}

func (c *component) keepRecord(k *kept, w way, r record.Record) {
	k.After, k.Origin = w.after(), keepOrigin(r.Origin)
	for _, f := range w.start.schema.Fields {
		k.Fields = append(k.Fields, keepValue(f.Name, r.Get(f.Slot)))
	}
	if w.from != nil && w.from.spout != nil {
		for _, slot := range hiddenSlots(w.start.schema) {
			k.Hidden = append(k.Hidden, keepValue("", r.Get(slot)))
		}
	}
	if _, files := c.own.(*fileSpoutSettings); files {
		k.Seen = c.see(r.Origin.Name)
	}
}

// see describes an input file from which a letter is about to be written to a file or by a spout that reads it again.
func (c *component) see(path string) string {
	if c.letterPath == "" && !c.rereads() {
		return ""
	}
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	c.protectLetters(info)
	return describeFile(info)
}

func describeFile(info os.FileInfo) string {
	if !info.Mode().IsRegular() {
		return ""
	}
	return fmt.Sprintf("%d %d", info.Size(), info.ModTime().UnixNano())
}
