package job

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/gale/gale/internal/swar"
	"github.com/gale/gale/job/internal/record"
)

type splitSettings struct {
	Field     string `job:"field,short" doc:"The text to split. It may be left out if the input has one field."`
	Into      string `job:"into" doc:"The field that takes each piece. The default is word."`
	Separator string `job:"separator,separator" doc:"What stands between the pieces. The default is any run of white space."`
	Pattern   string `job:"pattern,pattern" doc:"A regular expression, each match of which is a piece."`
}

// splitter emits pieces that share their parent's row.
type splitter struct {
	slot      int
	separator string
	match     *regexp.Regexp
	moveTo    int  // the slot for the piece of an earlier split, or -1 if none is kept
	placed    bool // each piece has a place of its own, and so a row
	slab      record.Slab
}

func addSplit(c *component, s *splitSettings) {
	c.refusePartial()
	source, _ := c.textField(&s.Field)
	model := splitter{slot: source.Slot, separator: s.Separator, moveTo: -1, placed: c.keepsLatest() || slices.ContainsFunc(c.all, (*component).keepsState)}
	if s.Pattern != "" {
		c.refuse("does not go with pattern; keep one of them", map[string]any{"separator": &s.Separator})
		model.match = c.pattern(&s.Pattern)
	}
	into := cmp.Or(s.Into, "word")
	out := c.in.Without(source.Name).Without(into).WithoutRoles()
	if at := slices.IndexFunc(out.Fields, func(f record.Field) bool { return f.Slot == record.PieceSlot }); at >= 0 {
		model.moveTo, out = out.Width, out.With(out.Fields[at])
	}
	out.Fields = append(out.Fields, record.Field{Name: into, Type: record.Text, Slot: record.PieceSlot})
	addTransform(c, out, func() *splitter { bolt := model; return &bolt })
}

// plainWord is the short cut to a word of ASCII before a space. It returns the word's length, or -1.
func plainWord(text string) int {
	for n := 0; n+8 <= len(text); n += 8 {
		x := swar.Word(text[n : n+8])
		if marks := (x | (x - '!'*swar.Ones)) & swar.Tops; marks != 0 {
			if n += swar.First(marks); text[n] == ' ' {
				return n
			}
			break
		}
	}
	return -1
}

func (s *splitter) Execute(_ context.Context, in record.Record, out *emitter) error {
	text, row := in.Text(s.slot), in.Row
	if s.moveTo >= 0 {
		row = s.slab.Widen(in, s.moveTo+1).Row
		row.Values[s.moveTo] = record.OfText(in.Piece)
	}
	var pieces []string
	switch {
	case s.match != nil:
		pieces = s.match.FindAllString(text, -1)
	case s.separator != "":
		pieces = strings.Split(text, s.separator)
	case s.placed:
		pieces = strings.Fields(text)
	default:
		for n := plainWord(text); n >= 0; n = plainWord(text) {
			if n > 0 {
				out.Emit(record.Record{Piece: text[:n], Row: row})
			}
			text = text[n+1:]
		}
		for word := range strings.FieldsSeq(text) {
			out.Emit(record.Record{Piece: word, Row: row})
		}
	}
	for i, piece := range pieces {
		if piece = strings.TrimSpace(piece); piece == "" {
			continue
		}
		r := record.Record{Piece: piece, Row: row}
		if s.placed {
			r.Row = &record.Row{Values: row.Values, Origin: row.Origin}
			r.Origin.Piece, r.Origin.Stamp = row.Origin.Piece<<pieceBits+int64(i), row.Origin.Stamp.Child(i)
		}
		out.Emit(r)
	}
	return nil
}
