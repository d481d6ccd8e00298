// Package aggregate combines rows that have the same key, exactly. A row stands
// for one tuple or for many, so partial results merge as tuples combine, and the
// outcome does not depend on how the input was split.
package aggregate

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/shopspring/decimal"
)

// Value is a value of any kind, unboxed. Its column says which part is in use.
type Value struct {
	Number  int64 // an Int, or a Float's bits
	Text    string
	Decimal decimal.Decimal
	Null    bool
}

// Kind says how values compare and add.
type Kind uint8

// The kinds. Text compares by its bytes.
const (
	Int Kind = iota
	Float
	Text
	Decimal
)

// Compare orders two values, with NULL first.
func (k Kind) Compare(a, b *Value) int {
	switch {
	case a.Null && b.Null:
		return 0
	case a.Null:
		return -1
	case b.Null:
		return 1
	case k == Text:
		return strings.Compare(a.Text, b.Text)
	case k == Decimal:
		return a.Decimal.Cmp(b.Decimal)
	case k == Float:
		return cmp.Compare(math.Float64frombits(uint64(a.Number)), math.Float64frombits(uint64(b.Number)))
	}
	return cmp.Compare(a.Number, b.Number)
}

// AppendKey adds a value that is not NULL to a key. Keys are equal only if all
// their values are. Those of Int and Text sort as their values do.
func (k Kind) AppendKey(key []byte, v *Value) []byte {
	text := v.Text
	switch k {
	case Text:
	case Decimal:
		text = v.Decimal.String()
	default:
		return binary.BigEndian.AppendUint64(key, uint64(v.Number)^1<<63)
	}
	for {
		before, after, found := strings.Cut(text, "\x00")
		if key = append(key, before...); !found {
			return append(key, 0, 0)
		}
		key, text = append(key, 0, 1), after
	}
}

// Op is what a second row does to a column.
type Op uint8

// The operations. Sum, Min and Max pass over NULL.
const (
	Keep    Op = iota // nothing, as for a part of the key
	Count             // a Sum of Ints in which each tuple has 1
	Sum               // of Ints or Decimals
	Min               // the least
	Max               // the greatest
	Replace           // takes the value of the row that supersedes the other
	Latest            // a Replace that also decides which row that is; at most one
)

// Column describes one value of each row.
type Column struct {
	Name string // for errors
	Kind Kind
	Op   Op
	// Clone copies a Text that is kept, so that it keeps no larger string alive.
	Clone bool
}

// Place is a tuple's place in its source's order.
type Place struct{ Major, Minor int64 }

// Compare orders places.
func (p Place) Compare(other Place) int {
	return cmp.Or(cmp.Compare(p.Major, other.Major), cmp.Compare(p.Minor, other.Minor))
}

// Row is a tuple's values, or those of several combined.
type Row struct {
	Values []Value
	Place  Place // of the tuple that Replace has taken
}

// ErrOverflow is wrapped by the error for a sum of Ints that is out of range.
var ErrOverflow = errors.New("the sum does not fit in 64 bits")

// Plan says how rows combine. It never changes, and may be shared.
type Plan struct {
	columns    []Column
	intSums    []int // indexes in columns
	latest     int   // likewise, or -1
	replaces   bool
	onlyCounts bool
}

// NewPlan returns the plan for rows with these columns.
func NewPlan(columns ...Column) *Plan {
	p := &Plan{columns: columns, latest: -1, onlyCounts: true}
	for i, c := range columns {
		if c.Op == Latest {
			p.latest = i
		}
		if c.Kind == Int && (c.Op == Sum || c.Op == Count) {
			p.intSums = append(p.intSums, i)
		}
		p.replaces = p.replaces || c.Op == Replace || c.Op == Latest
		p.onlyCounts = p.onlyCounts && (c.Op == Keep || c.Op == Count)
	}
	return p
}

// OnlyCounts reports whether a tuple's key is all that its group needs of it.
func (p *Plan) OnlyCounts() bool { return p.onlyCounts }

// Supersedes reports whether Replace takes the values of a row that arrives
// second: by the Latest column, or else by place, or else because it is second.
func (p *Plan) Supersedes(second, first *Row) bool {
	if i := p.latest; i >= 0 {
		if order := p.columns[i].Kind.Compare(&second.Values[i], &first.Values[i]); order != 0 {
			return order > 0
		}
	}
	return second.Place.Compare(first.Place) >= 0
}

// Combine adds a row to one with the same key. With an error it changes nothing.
func (p *Plan) Combine(into, added *Row) error {
	for _, i := range p.intSums {
		a, b := &into.Values[i], &added.Values[i]
		if !a.Null && !b.Null && (a.Number+b.Number > a.Number) != (b.Number > 0) {
			return fmt.Errorf("adding %d to %d in %q: %w", b.Number, a.Number, p.columns[i].Name, ErrOverflow)
		}
	}
	supersedes := p.replaces && p.Supersedes(added, into)
	if supersedes {
		into.Place = added.Place
	}
	for i := range p.columns {
		c, a, b := &p.columns[i], &into.Values[i], &added.Values[i]
		switch {
		case c.Op == Keep:
		case c.Op == Replace || c.Op == Latest:
			if supersedes {
				c.take(a, b)
			}
		case b.Null:
		case a.Null, c.Op == Min && c.Kind.Compare(b, a) < 0, c.Op == Max && c.Kind.Compare(b, a) > 0:
			c.take(a, b)
		case c.Op == Min || c.Op == Max:
		case c.Kind == Decimal:
			a.Decimal = a.Decimal.Add(b.Decimal)
		default:
			a.Number += b.Number
		}
	}
	return nil
}

func (c *Column) take(into, v *Value) {
	if *into = *v; c.Clone {
		into.Text = strings.Clone(v.Text)
	}
}
