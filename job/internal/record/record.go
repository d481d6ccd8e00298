package record

import (
	"fmt"
	"slices"
	"time"

	"github.com/gale/gale/event"
)

// Record is one tuple. Nobody changes it once it is emitted.
//
// The pieces that a split makes all share their parent's Row, so a word costs
// no memory beyond the tuple itself.
type Record struct {
	Piece string // the value in PieceSlot
	*Row
}

// PieceSlot is the slot of a record's Piece.
const PieceSlot = -1

// Row holds the values in the slots from 0.
type Row struct {
	Values []Value
	Origin Origin
}

// Origin is where a record's input was read.
type Origin struct {
	Name      string // of a file, a topic or an entry
	Position  int64  // a line or an offset
	Partition int32
	Kafka     bool
	// Raw has the values that a spout's typed fields were made from, which a dead letter keeps.
	Raw []Value `gale:"local"`
	// Order grows with the source's order within a run, and Piece with that of the pieces of one record.
	Order int64 `gale:"local"`
	Piece int64 `gale:"local"`
	// Stored is when its file or message was written, in Unix nanoseconds. It dates a time that has no year.
	Stored int64 `gale:"local"`
	// Stamp is its time and place, if its spout feeds a stateful bolt.
	Stamp event.Stamp `gale:"local"`
}

func (o Origin) String() string {
	switch {
	case o.Kafka:
		return fmt.Sprintf("%s/%d@%d", o.Name, o.Partition, o.Position)
	case o.Position > 0:
		return fmt.Sprintf("%s:%d", o.Name, o.Position)
	}
	return o.Name
}

// New returns a record of nulls. Where a task can own a Slab, that is cheaper.
func New(width int, origin Origin) Record {
	if width != 1 {
		return Record{Row: &Row{make([]Value, width), origin}}
	}
	both := new(struct {
		row    Row
		values [1]Value
	})
	both.row = Row{both.values[:], origin}
	return Record{Row: &both.row}
}

// Get returns the value in a slot.
func (r Record) Get(slot int) Value {
	if slot == PieceSlot {
		return OfText(r.Piece)
	}
	return r.Values[slot]
}

// Text returns the value in a slot as text.
func (r Record) Text(slot int) string {
	if slot == PieceSlot {
		return r.Piece
	}
	return r.Values[slot].String()
}

// Slab carves one task's records from larger blocks.
type Slab struct {
	rows   []Row
	values []Value
	// Counting spares the collector a changed pointer for each record.
	usedRows, usedValues int
}

const slabRows = 128

// New returns a record of nulls.
func (s *Slab) New(width int, origin Origin) Record {
	row := s.Row()
	row.Values, row.Origin = s.Values(width), origin
	return Record{Row: row}
}

// Row returns an empty row.
func (s *Slab) Row() *Row {
	if s.usedRows == len(s.rows) {
		s.rows, s.usedRows = make([]Row, slabRows), 0
	}
	s.usedRows++
	return &s.rows[s.usedRows-1]
}

// Values returns some nulls.
func (s *Slab) Values(n int) []Value {
	if s.usedValues+n > len(s.values) {
		s.values, s.usedValues = make([]Value, slabRows*n), 0
	}
	s.usedValues += n
	return s.values[s.usedValues-n : s.usedValues : s.usedValues]
}

// Widen returns a copy of r with width slots.
func (s *Slab) Widen(r Record, width int) Record {
	wide := s.New(width, r.Origin)
	copy(wide.Values, r.Values)
	wide.Piece = r.Piece
	return wide
}

// Role says how a field of an aggregate combines with what is stored.
type Role uint8

// The roles.
const (
	Plain Role = iota
	Key
	Sum
	Min
	Max
	Replace
)

// Field describes one value of a stream's records.
type Field struct {
	Name     string
	Type     Type
	Optional bool // it may be null
	Slot     int
	Role     Role
	// Zone is where a Time's days begin and end: its job's timezone, or nil for UTC.
	Zone *time.Location
	// Bucket says that a Text is the start of an aggregate's bucket.
	Bucket bool
}

// Schema describes a stream's records.
type Schema struct {
	Fields []Field
	Width  int // of each Row, which may have slots that no field names any more

	places map[string]int // where to look first, since Fields may have changed
}

// NewSchema gives each field a slot, in order.
func NewSchema(fields ...Field) Schema { return Schema{}.With(fields...) }

// Find returns the field with a name.
func (s Schema) Find(name string) (Field, bool) {
	if at := s.place(name); at >= 0 {
		return s.Fields[at], true
	}
	return Field{}, false
}

func (s Schema) place(name string) int {
	if at, ok := s.places[name]; ok && at < len(s.Fields) && s.Fields[at].Name == name {
		return at
	}
	return slices.IndexFunc(s.Fields, func(f Field) bool { return f.Name == name })
}

// Names lists the fields.
func (s Schema) Names() []string {
	names := make([]string, len(s.Fields))
	for i, f := range s.Fields {
		names[i] = f.Name
	}
	return names
}

// With puts each field in a new last slot. It takes the place of a field with its name.
// A call copies the schema, so add many fields in one.
func (s Schema) With(fields ...Field) Schema {
	s.Fields = append(make([]Field, 0, len(s.Fields)+len(fields)), s.Fields...)
	many := len(fields) > 1
	if many {
		s.places = make(map[string]int, cap(s.Fields))
		for at, f := range s.Fields {
			s.places[f.Name] = at
		}
	}
	for _, f := range fields {
		f.Slot, s.Width = s.Width, s.Width+1
		at, known := s.places[f.Name]
		if !many {
			at = s.place(f.Name)
			known = at >= 0
		}
		if known {
			s.Fields[at] = f
			continue
		}
		if many {
			s.places[f.Name] = len(s.Fields)
		}
		s.Fields = append(s.Fields, f)
	}
	return s
}

// Without hides a field.
func (s Schema) Without(name string) Schema {
	s.Fields = slices.DeleteFunc(slices.Clone(s.Fields), func(f Field) bool { return f.Name == name })
	return s
}

// WithoutRoles returns the schema of records that are no longer an aggregate's own.
func (s Schema) WithoutRoles() Schema {
	s.Fields = slices.Clone(s.Fields)
	for i := range s.Fields {
		s.Fields[i].Role = Plain
	}
	return s
}

// Partial reports whether the records are parts of an aggregate, still to be combined.
func (s Schema) Partial() bool {
	return slices.ContainsFunc(s.Fields, func(f Field) bool { return f.Role == Sum || f.Role == Min || f.Role == Max })
}
