package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/letter"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/txn"
)

// This file makes dead letters. letters_place.go stores them, letters_kept.go
// says what one keeps of its record, and letters_replay.go tries them again.

type letterCommitter = func(gale.Task) (func(txn.Attempt) txn.Committer[gale.DeadLetter, gale.None], error)

// rejects are the dead letters of one component of an exactly-once job.
type rejects struct {
	stage string
	input gale.Input[gale.DeadLetter]
}

func lettersOf(stage string) string { return stage + "/dead-letters" }

// reject makes a dead letter of the record that a bolt was given.
func reject(ctx context.Context, out gale.AnyEmitter, r record.Record, cause error) error {
	if _, inBatch := txn.AttemptOf(ctx); inBatch {
		return txn.Reject(ctx, out, gale.DeadLetter{Stream: gale.DefaultStream, Origin: r.Origin.String(), Value: refusedRecord{r}, Cause: cause})
	}
	return gale.Permanent(cause)
}

// collectRejects subscribes to the dead letters of a bolt whose input has the given
// schema. A connector rejects bare records, which get their names and origin here.
func (c *component) collectRejects(stream gale.AnyStream, in record.Schema) {
	if !c.exact {
		return
	}
	c.rejects = append(c.rejects, rejects{c.stage, gale.Convert(c.lettersOut(stream).Global(), func(dead gale.DeadLetter) gale.DeadLetter {
		l := letter.Of(dead)
		if l.Topology != "" { // a replay has made it
			return dead
		}
		if text, ok := l.Value.(string); ok && c.clustered() {
			l.Value = crossedRecord(text)
		}
		if c.refused != nil {
			l.Value = c.refused(l.Value)
		}
		if v, ok := l.Value.(shownOnly); ok {
			l.Origin, l.Value = v.record.Origin.String(), record.Named{Fields: v.fields, Record: v.record}.Letter()
			return c.stamp(l, kept{}).Dead()
		}
		k := c.spouts()[0].keepRefused(l.Component, l.Value, dead.Cause)
		k.Late = errors.Is(dead.Cause, txn.ErrLate)
		if r, ok := recordIn(l.Value); ok {
			l.Origin, l.Value = r.Origin.String(), showRecord(in)(r)
		}
		return c.stamp(l, k).Dead()
	})})
}

func recordIn(value any) (record.Record, bool) {
	switch v := value.(type) {
	case refusedRecord:
		return v.Record, true
	case record.Named:
		return v.Record, true
	}
	r, ok := value.(record.Record)
	return r, ok
}

// refusedRecord is the value of a letter on its way to its committer. A crossing on that way makes JSON of it.
type refusedRecord struct{ record.Record }

type crossingRecord struct {
	Slots  []keptValue `json:"gale_slots"` // from PieceSlot
	Origin keptOrigin  `json:"origin"`
}

func (r refusedRecord) MarshalJSON() ([]byte, error) {
	crossing := crossingRecord{Origin: keepOrigin(r.Origin)}
	for slot := record.PieceSlot; slot < len(r.Values); slot++ {
		crossing.Slots = append(crossing.Slots, keepValue("", r.Get(slot)))
	}
	return json.Marshal(crossing)
}

// crossedRecord returns any other text as it is.
func crossedRecord(text string) any {
	var crossed crossingRecord
	if json.Unmarshal([]byte(text), &crossed) != nil || len(crossed.Slots) == 0 {
		return text
	}
	r := record.New(len(crossed.Slots)-1, crossed.Origin.restore())
	r.Piece = crossed.Slots[0].restore().Text
	for i, v := range crossed.Slots[1:] {
		r.Values[i] = v.restore()
	}
	return r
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

// stamp makes the letter one of the job as it is now.
func (b *builder) stamp(l letter.Letter, k kept) letter.Letter {
	k.Edition, l.Topology, l.Component = b.job.edition, b.settings.Name, strings.TrimSuffix(l.Component, guardSuffix)
	l.Replay, _ = json.Marshal(k) // of strings and numbers
	return l
}

// bury is the dead-letter handler of an at-least-once spout. It makes a letter of the
// message for each tuple that was refused, or one if no bolt is to blame.
func (c *component) bury(ctx context.Context, dead gale.DeadLetter, show func(any) any) error {
	refusals := dead.Refusals()
	if len(refusals) == 0 {
		refusals = []*gale.BoltError{{Bolt: c.name}}
	}
	earlier, replayed := c.replay.find(dead.Origin)
	for i, refusal := range refusals {
		l := letter.Of(dead)
		if l.Component, l.Value = refusal.Bolt, show(dead.Value); refusal.Err != nil {
			l.Cause = refusal.Error()
		}
		var k kept
		switch _, isRecord := recordIn(refusal.Value); {
		case isRecord && !cmp.Or(c.find(componentOf(refusal.Bolt)), c).parts: // a part of a total is that of many messages
			k = c.keepRefused(refusal.Bolt, refusal.Value, nil)
		case replayed:
			k = earlier.kept
		default:
			k = c.keepMessage(refusal.Bolt, dead)
		}
		switch {
		case replayed:
			l.Stream, l.Origin, l.Value, k.Seen = earlier.Letter.Stream, earlier.Letter.Origin, earlier.Value, earlier.Seen
			if c.replay.inherit(earlier.ID) {
				l = l.Replacing(earlier.Letter)
			}
		case c.rereads() && k.Seen != "":
			// The next run makes the same letter, which then takes this one's place.
			value, _ := json.Marshal(l.Value)
			l.ID = letter.IDOf(c.settings.Name, l.Component, l.Origin, string(value), strconv.Itoa(i))
		}
		if err := c.handle(ctx, c.stamp(l, k).Dead()); err != nil {
			return err
		}
	}
	return nil
}

// rereads reports whether each run of a spout starts at the beginning of its input.
func (c *component) rereads() bool {
	switch s := c.own.(type) {
	case *fileSpoutSettings:
		return (!c.exact || c.oneOff) && s.Positions == ""
	case *shellSpoutSettings:
		return s.Finite
	}
	return false
}

// componentOf returns the one of the job's that a component of its topology, such as "rows/parse", is part of.
func componentOf(name string) string {
	name, _, _ = strings.Cut(name, "/")
	return name
}

// filing is the committer of a batch's letters.
type filing struct {
	txn.Committer[gale.DeadLetter, gale.None]
	letters []letter.Letter
	sorted  bool
}

func fileWith(prepare letterCommitter, sorted bool) letterCommitter {
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[gale.DeadLetter, gale.None], error) {
		newCommitter, err := prepare(task)
		return func(a txn.Attempt) txn.Committer[gale.DeadLetter, gale.None] {
			inner := newCommitter(a)
			return asUndoable(&filing{Committer: inner, sorted: sorted}, inner)
		}, err
	}
}

func (f *filing) Execute(_ context.Context, dead gale.DeadLetter, _ *gale.Emitter[gale.None]) error {
	f.letters = append(f.letters, letter.Of(dead))
	return nil
}

// FinishBatch gives a letter that has failed again its id back.
func (f *filing) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	if f.sorted {
		sortByOrigin(f.letters)
	}
	closed := map[string][]letter.Letter{}
	for _, l := range f.letters {
		if l.Closed {
			closed[l.Origin] = append(closed[l.Origin], l)
		}
	}
	for _, l := range f.letters {
		if earlier := closed[l.Origin]; !l.Closed && len(earlier) > 0 {
			for i := range earlier[:min(len(earlier), 64)] { // a record may have a letter in each of its branches
				if earlier[i].Component == l.Component {
					earlier[0], earlier[i] = earlier[i], earlier[0]
					break
				}
			}
			l, closed[l.Origin] = l.Replacing(earlier[0]), earlier[1:]
		}
		if err := f.Committer.Execute(ctx, l.Dead(), out); err != nil {
			return err
		}
	}
	return f.Committer.FinishBatch(ctx, out)
}
