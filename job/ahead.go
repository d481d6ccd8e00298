package job

import (
	"context"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/event"
	"github.com/gale/gale/job/internal/record"
)

// A file spout parses its records and finds their times as it reads them, which is on all
// cores and keeps their order. They wait packed, since a batch holds many. Their parser is a bolt all the
// same, since only a bolt can make a dead letter of a record. It unpacks them, and refuses the rest itself.

// prepared is the value of such a spout's message.
type prepared struct {
	text string // the last slot of the record as it was read
	// packed has its other slots and then, if it could be parsed, the parser's.
	packed string
	at     event.Time // if the spout has a clock
}

type preparedRecord = file.Record[prepared]

// fileRecords says how the values of a format become a spout's records.
type fileRecords[T any] struct {
	format file.Format[T]
	schema record.Schema
	// fill sets every slot, and the last to a text.
	fill func(slots []record.Value, value T)
	// letter shows a message in a dead letter, given its record.
	letter func(preparedRecord, record.Record) any
}

// preparing is what the goroutines of such a spout share. It is complete once the job is built.
type preparing struct {
	*component
	width     int            // of a record as it is read
	newParser func() *parser // or nil
}

// packedSize is a guess at the bytes of a slot.
const packedSize = 12

// preparedOutlet adds the spout, whose records will get about so many fields more.
func preparedOutlet[T any](c *component, f fileRecords[T], fields int, paths []string, options []file.Option) *outlet {
	spout := &preparing{component: c, width: f.schema.Width}
	format := file.Convert(f.format, (spout.width-1+fields)*packedSize, func() func(file.Record[T]) (prepared, error) {
		p := spout.newPreparer()
		return func(in file.Record[T]) (prepared, error) {
			f.fill(p.read.Values, in.Value)
			packed, at := p.prepare(in.Modified)
			return prepared{p.slots[spout.width-1].Text, packed, at}, nil
		}
	})
	c.reread = func(in file.Input) (any, error) { return file.Reread(in, format, options...) }
	source := feed[preparedRecord, file.ID]{
		plain: file.Spout(paths, format, options...), batches: file.Source(paths, format, options...),
		letter: func(value any) any {
			if m, ok := value.(preparedRecord); ok {
				return f.letter(m, spout.asRead(m))
			}
			return value
		},
	}
	if c.needsStamps() {
		stream, o := timedOutlet(c, source.batches, f.schema, spout.asRead, func(m preparedRecord) time.Time { return m.Value.at.UTC() })
		o.addParser = parserOf(spout, stream, func(u *unpacker) gale.BasicBolt[event.Of[preparedRecord], record.Record] {
			return (*timedUnpacker)(u)
		})
		return o
	}
	stream := addSpout(c, source)
	o := convertedOutlet(stream, f.schema, spout.asRead)
	o.addParser = parserOf(spout, stream, func(u *unpacker) gale.BasicBolt[preparedRecord, record.Record] { return u })
	return o
}

func parserOf[M any](spout *preparing, stream gale.Stream[M], asBolt func(*unpacker) gale.BasicBolt[M, record.Record]) func(string, func() *parser, gale.Option) gale.Stream[record.Record] {
	return func(name string, newParser func() *parser, tasks gale.Option) gale.Stream[record.Record] {
		spout.newParser = newParser
		return gale.AddBasicBolt(spout.t, name, stream.Shuffle(), func(gale.Task) (gale.BasicBolt[M, record.Record], error) {
			return asBolt(&unpacker{spout, newParser()}), nil
		}, tasks)
	}
}

// asRead returns a message's record as it was before any parsing.
func (s *preparing) asRead(m preparedRecord) record.Record {
	r := record.New(s.width, originOf(s.component, m))
	m.Value.unpackRead(r.Values)
	return r
}

// unpackRead returns the parser's slots, still packed.
func (p *prepared) unpackRead(nulls []record.Value) string {
	last := len(nulls) - 1
	if nulls[last].Type, nulls[last].Text = record.Text, p.text; last == 0 {
		return p.packed
	}
	return record.Unpack(nulls[:last], p.packed)
}

// preparer works for one goroutine of a spout. Its rows are used again for each record.
type preparer struct {
	parser *parser // or nil
	timer  *timer  // or nil; it starts after the parser
	// slots has those of read, and then the parser's.
	slots        []record.Value
	read, parsed record.Row
	arena        record.Arena
}

func (s *preparing) newPreparer() *preparer {
	p := &preparer{slots: make([]record.Value, s.width)}
	if s.clock != nil && s.needsStamps() {
		p.timer = s.clock.newTimer()
	}
	if s.newParser != nil {
		p.parser = s.newParser()
		p.slots = make([]record.Value, s.width+p.parser.to-p.parser.from)
		if p.parsed.Values = p.slots[s.width-p.parser.from:]; p.timer != nil {
			p.timer.steps = p.timer.steps[1:]
		}
	}
	p.read.Values = p.slots[:s.width]
	return p
}

func (p *preparer) prepare(stored int64) (packed string, at event.Time) {
	width, row := len(p.read.Values), &p.read
	parsed := p.slots[width:]
	if p.read.Origin.Stored, p.parsed.Origin.Stored = stored, stored; p.parser != nil {
		clear(parsed)
		if row = &p.parsed; p.parser.parse(record.Record{Row: &p.read}, parsed) != nil {
			row, parsed = nil, nil
		}
	}
	if at = noTime; p.timer != nil && row != nil {
		at = p.timer.timeOf(record.Record{Row: row})
	}
	return p.arena.Pack(p.slots[:width-1], parsed), at
}

// unpacker is the bolt of the parser whose work a spout does.
type unpacker struct {
	spout  *preparing
	parser *parser
}

type timedUnpacker unpacker

func (u *unpacker) Execute(ctx context.Context, in preparedRecord, out *emitter) error {
	return u.execute(ctx, &in, &event.Stamp{}, out)
}

func (u *timedUnpacker) Execute(ctx context.Context, in event.Of[preparedRecord], out *emitter) error {
	return (*unpacker)(u).execute(ctx, &in.Value, &in.Stamp, out)
}

func (u *unpacker) execute(ctx context.Context, in *preparedRecord, stamp *event.Stamp, out *emitter) error {
	p, width := u.parser, u.spout.width
	slots, r := p.slab.Values(width+p.to-p.from), record.Record{Row: p.slab.Row()}
	o := &r.Origin
	o.Name, o.Position, o.Order, o.Stored, o.Stamp = u.spout.nameOf(in.File), in.Line, in.Order, in.Modified, *stamp
	parsed := in.Value.unpackRead(slots[:width])
	if parsed == "" {
		r.Values = slots[:width:width]
		return p.Execute(ctx, r, out)
	}
	record.Unpack(slots[width:], parsed)
	if r.Values = slots[width-p.from:]; p.from == 0 {
		o.Raw = slots[:width:width]
	}
	out.Emit(r)
	return nil
}

// soleParser returns the parse bolt that alone takes a spout of lines, and has no other input or grouping, if there
// is one. In a cluster Kafka may lie between them, and in a pass the bolt also takes letters.
func (c *component) soleParser() *component {
	s, isFile := c.own.(*fileSpoutSettings)
	bolts := c.subscribers(c)
	if !isFile || s.Format != "" && s.Format != "lines" || c.settings.Cluster != nil || c.replay != nil || len(bolts) != 1 {
		return nil
	}
	in := bolts[0].bolt.Input
	if _, parses := bolts[0].own.(*parseSettings); !parses || len(in) != 1 || in[0].Grouping != "" || len(in[0].By) > 0 {
		return nil
	}
	return bolts[0]
}
