package job

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/letter"
	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
)

// entry is a letter, and where it enters the job as that is now.
type entry struct {
	letter.Letter
	kept
	spout *component
	way   way
	bolts []input // each with its source set to the bolt that gets the record
}

// entryOf says why, if the letter cannot enter.
func (b *builder) entryOf(l letter.Letter) (e *entry, err error) {
	e = &entry{Letter: l}
	if l.Old || len(l.Replay) == 0 {
		err = b.keepOld(e)
	} else if json.Unmarshal(l.Replay, &e.kept) != nil || e.Entry == "" {
		err = errors.New("it does not hold the whole record that was refused")
	}
	if err != nil {
		return e, err
	}
	c := b.successor(e.Entry, e.Kind, e.Peers)
	if c == nil {
		return e, fmt.Errorf("the job no longer has %q, and nothing else is clearly the same; name it so again", e.Entry)
	}
	if e.spout = b.find(e.Spout); !slices.Contains(c.spouts(), e.spout) {
		e.spout = c.spouts()[0]
	}
	switch o := c.outlets[e.kept.Stream]; {
	case e.kept.Stream == "":
		if e.way, e.bolts = c.wayIn(), []input{{source: c, outlet: &outlet{schema: c.in}}}; e.After == "" {
			e.way = c.doorstep()
		}
	case o == nil:
		return e, fmt.Errorf("%q no longer has the stream %q", c.name, e.kept.Stream)
	default:
		e.way = c.wayOut(o)
		for _, bolt := range b.subscribers(c) {
			for i, in := range bolt.inputs {
				if in.outlet == o {
					e.bolts = append(e.bolts, input{source: bolt.taker(i), outlet: o})
				}
			}
		}
	}
	if e.After != "" && e.After != e.way.after() {
		return e, fmt.Errorf("it holds a record from a %s, and the input of %q now comes another way", e.After, c.name)
	}
	if e.File != nil {
		if e.way.from.reread == nil {
			return e, fmt.Errorf("%q no longer reads files", c.name)
		}
		return e, e.File.Check()
	}
	if e.Fields == nil {
		if err := e.keepValue(c); err != nil {
			return e, err
		}
	}
	// A program's own bolt is given only the fields that it needs, and so its letter has no others.
	own := e.After == "" && c.bolt != nil && !slices.ContainsFunc(builtInBolts(), func(k kind) bool { return k.name == c.kind.name })
	have := e.byName()
	for _, f := range e.way.start.schema.Fields {
		if _, ok := have[f.Name]; !ok && !own {
			return e, fmt.Errorf("it holds no field %q, which the job reads now", f.Name)
		}
	}
	return e, nil
}

func (e *entry) byName() map[string]record.Value {
	values := make(map[string]record.Value, len(e.Fields))
	for _, f := range e.Fields {
		values[f.Name] = f.restore()
	}
	return values
}

// successor finds a component, which may have been renamed: it is then the only new
// one of its kind, and all the others of that kind are still there.
func (b *builder) successor(name, kind string, peers []string) *component {
	if c := b.find(name); c != nil && (kind == "" || c.kind.name == kind) {
		return c
	}
	var others []*component
	for _, c := range b.all {
		if c.kind.name == kind && !slices.Contains(peers, c.name) {
			others = append(others, c)
		}
	}
	if len(others) != 1 || slices.ContainsFunc(peers, func(peer string) bool { return b.find(peer) == nil }) {
		return nil
	}
	return others[0]
}

// keepOld works out what a letter of version 1 would have kept.
func (b *builder) keepOld(e *entry) error {
	if _, copied := b.job.letters.(copiedLetters); copied {
		return errors.New("it is from an earlier release, which wrote it at least once, so its record may have been counted")
	}
	e.Entry = componentOf(e.Component)
	c := b.find(e.Entry)
	if c == nil {
		return nil
	}
	if c.spout != nil || e.Entry != e.Component {
		e.kept.Stream = cmp.Or(e.Letter.Stream, gale.DefaultStream)
	}
	e.kept.Origin.Name = e.Letter.Origin
	if at := strings.LastIndexByte(e.Letter.Origin, ':'); at >= 0 {
		if line, err := strconv.ParseInt(e.Letter.Origin[at+1:], 10, 64); err == nil {
			e.kept.Origin = keptOrigin{Name: e.Letter.Origin[:at], Position: line}
		}
	}
	s, files := c.own.(*fileSpoutSettings)
	text, isText := e.Value.(string)
	switch {
	case !files || e.Component != c.name:
	case !isText: // a message, which for a line has its place around it
		var line file.Record[string]
		if raw, _ := e.Value.(json.RawMessage); s.Format != "csv" && json.Unmarshal(raw, &line) == nil {
			e.Value = line.Value
		}
	case !strings.HasPrefix(e.Cause, "file: "+e.Letter.Origin):
	case s.Format == "csv":
		return errors.New("it is from an earlier release, and holds a row without its file's header")
	case strings.Contains(e.Cause, "the record is longer than"):
		return errors.New("it is from an earlier release, and holds only the start of its record")
	default:
		e.File = &file.Input{Path: e.kept.Origin.Name, Line: e.kept.Origin.Position, Bytes: []byte(text)}
	}
	return nil
}

// keepValue takes the fields from the value that the letter shows.
func (e *entry) keepValue(c *component) error {
	fields := e.way.start.schema.Fields
	raw, isJSON := e.Value.(json.RawMessage)
	text, isText := e.Value.(string)
	if isText && len(fields) == 1 && fields[0].Type == record.Text {
		e.Fields = []keptValue{keepValue(fields[0].Name, record.OfText(text))}
		return nil
	}
	var object map[string]json.RawMessage
	if !isJSON || json.Unmarshal(raw, &object) != nil {
		return fmt.Errorf("its value does not have the fields that %q needs", c.name)
	}
	for key, value := range object {
		if _, exact := e.way.start.schema.Find(key); !exact {
			key = strings.ToLower(key) // as the field of a struct without a tag
		}
		e.Fields = append(e.Fields, keepValue(key, record.OfJSON(value)))
	}
	return nil
}

// remake returns the record that the letter's input gives under the job's present settings, if any.
func (e *entry) remake(steps map[*outlet]step) (r record.Record, keep bool, err error) {
	if e.File != nil {
		r, keep, err = e.way.from.rereadRecord(*e.File, e.way.start)
	} else {
		r, err = e.restore()
		keep = err == nil
	}
	if keep && e.way.from != nil && e.way.from.clock != nil {
		err = e.way.from.clock.restamp(r)
		keep = err == nil
	}
	for _, o := range e.way.steps {
		if !keep {
			break
		}
		if steps[o] == nil {
			steps[o] = o.step()
		}
		r, keep, err = steps[o].apply(r)
	}
	return r, keep, err
}

func (c *component) rereadRecord(in file.Input, o *outlet) (record.Record, bool, error) {
	value, err := c.reread(in)
	if errors.Is(err, file.ErrNoRecord) {
		return record.Record{}, false, nil
	} else if err != nil {
		return record.Record{}, false, err
	}
	r, ok := o.recordOf(value)
	return r, ok, nil
}

func (e *entry) restore() (record.Record, error) {
	s, have := e.way.start.schema, e.byName()
	r := record.New(s.Width, e.kept.Origin.restore())
	for _, f := range s.Fields {
		v, given := have[f.Name]
		v, err := parse.To(v, f.Type)
		switch {
		case err != nil:
			return r, fmt.Errorf("field %q: %w", f.Name, err)
		case given && v.IsNull() && !f.Optional:
			return r, fmt.Errorf(`field %q is null; if it may be, give it the type "%v?"`, f.Name, f.Type)
		case f.Slot == record.PieceSlot:
			r.Piece = v.Text
		default:
			r.Values[f.Slot] = v
		}
	}
	if slots := hiddenSlots(s); len(slots) == len(e.Hidden) {
		for i, slot := range slots {
			r.Values[slot] = e.Hidden[i].restore()
		}
	}
	return r, nil
}
