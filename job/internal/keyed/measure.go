package keyed

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/gale/gale/aggregate"
	"github.com/gale/gale/event"
	"github.com/gale/gale/job/internal/record"
)

// Op is what a measure computes. It is the name of its setting.
type Op string

// The operations.
const (
	Sum            Op = "sum"
	Min            Op = "min"
	Max            Op = "max"
	Avg            Op = "avg"
	First          Op = "first"
	Last           Op = "last"
	Distinct       Op = "distinct"
	ApproxDistinct Op = "approx_distinct"
	Percentile     Op = "percentile"
)

// avgPlaces is how many more decimal places a mean has than its values.
const avgPlaces = 6

// Measure is one result of a group. It passes over nulls.
type Measure struct {
	Op      Op
	Of      record.Field
	Percent float64
}

// Sums is what is stored of a group.
type Sums struct {
	Count int64  `cbor:"n"`
	Cells []Cell `cbor:"c,omitempty"` // by measure
}

// Cell is what is stored of one measure, which uses just one or two of the fields.
type Cell struct {
	Count       int64                     `cbor:"n,omitempty"` // of values that are not null
	Sum         *aggregate.Sum            `cbor:"s,omitempty"`
	Decimal     *aggregate.DecimalSum     `cbor:"d,omitempty"`
	Pick        *Pick                     `cbor:"v,omitempty"`
	Distinct    *aggregate.Distinct       `cbor:"u,omitempty"`
	Approx      *aggregate.ApproxDistinct `cbor:"a,omitempty"`
	Percentiles *aggregate.Percentiles    `cbor:"p,omitempty"`
}

// Pick is one of a group's values. For first and last it has its stamp.
type Pick struct {
	Type   record.Type  `cbor:"t"`
	Number int64        `cbor:"n,omitempty"`
	Text   []byte       `cbor:"x,omitempty"`
	Stamp  *event.Stamp `cbor:"at,omitempty"`
}

func (p *Pick) value() record.Value {
	return record.Value{Type: p.Type, Number: p.Number, Text: string(p.Text)}
}

func made[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}

func (m *Measure) add(c *Cell, v record.Value, at event.Stamp) {
	if v.IsNull() {
		return
	}
	switch c.Count++; m.Op {
	case Sum, Avg:
		if m.Of.Type == record.Int {
			made(&c.Sum).Add(v.Number)
		} else {
			made(&c.Decimal).Add(v.Decimal())
		}
	case Distinct:
		made(&c.Distinct).Add(v.Canonical())
	case ApproxDistinct:
		made(&c.Approx).Add(v.Canonical())
	case Percentile:
		x := float64(v.Number)
		if v.Type == record.Decimal {
			x, _ = strconv.ParseFloat(v.Text, 64) // it was written by OfDecimal
		}
		made(&c.Percentiles).Add(x)
	default:
		if m.prefers(v, &at, c.Pick) {
			c.Pick = &Pick{Type: v.Type, Number: v.Number, Text: []byte(v.Text)}
			if m.Op == First || m.Op == Last {
				c.Pick.Stamp = &event.Stamp{Time: at.Time, Offset: at.Offset, Partition: at.Partition, Piece: at.Piece}
			}
		}
	}
}

// prefers breaks every tie, such as that of 1.5 and 1.50, so that the order of arrival does not.
func (m *Measure) prefers(v record.Value, at *event.Stamp, old *Pick) bool {
	if old == nil {
		return true
	}
	order := 0
	if old.Stamp != nil {
		order = at.Compare(*old.Stamp)
	}
	if order == 0 {
		was := old.value()
		order = cmp.Or(record.Compare(v, was), strings.Compare(v.Text, was.Text))
	}
	return order != 0 && order < 0 == (m.Op == Min || m.Op == First)
}

func (m *Measure) merge(c, from *Cell) {
	switch c.Count += from.Count; {
	case from.Sum != nil:
		made(&c.Sum).Merge(from.Sum)
	case from.Decimal != nil:
		made(&c.Decimal).Merge(from.Decimal)
	case from.Distinct != nil:
		made(&c.Distinct).Merge(from.Distinct)
	case from.Approx != nil:
		made(&c.Approx).Merge(from.Approx)
	case from.Percentiles != nil:
		made(&c.Percentiles).Merge(from.Percentiles)
	case from.Pick != nil && m.prefers(from.Pick.value(), from.Pick.Stamp, c.Pick):
		c.Pick = from.Pick // which is never changed
	}
}

// Result describes the measure's values.
func (m *Measure) Result(name string) record.Field {
	f := record.Field{Name: name, Type: m.Of.Type, Optional: m.Of.Optional, Zone: m.Of.Zone}
	switch m.Op {
	case Avg:
		f.Type = record.Decimal
	case Distinct, ApproxDistinct:
		f = record.Field{Name: name, Type: record.Int}
	}
	return f
}

func (m *Measure) result(c *Cell) (record.Value, error) {
	switch {
	case m.Op == Distinct:
		return record.OfInt(made(&c.Distinct).Count()), nil
	case m.Op == ApproxDistinct:
		return record.OfInt(made(&c.Approx).Count()), nil
	case c.Count == 0:
		return record.Value{}, nil
	case c.Pick != nil:
		return c.Pick.value(), nil
	case m.Op == Percentile:
		return m.percentile(c)
	case m.Op == Sum && c.Sum != nil:
		if n, fits := c.Sum.Int64(); fits {
			return record.OfInt(n), nil
		}
		return record.Value{}, fmt.Errorf("it is %v: %w", c.Sum.Decimal(), record.ErrOverflow)
	}
	sum := made(&c.Decimal).Value
	if c.Sum != nil {
		sum = c.Sum.Decimal()
	}
	if m.Op == Sum {
		return record.OfDecimal(sum)
	}
	v, err := record.OfDecimal(sum.DivRound(decimal.NewFromInt(c.Count), max(-sum.Exponent(), 0)+avgPlaces))
	v.Text = v.Canonical()
	return v, err
}

// percentile leaves out the digits that the sketch does not know.
func (m *Measure) percentile(c *Cell) (record.Value, error) {
	x, ok := made(&c.Percentiles).At(m.Percent)
	d, err := decimal.NewFromString(strconv.FormatFloat(x, 'g', 4, 64))
	if !ok || err != nil {
		return record.Value{}, fmt.Errorf("its values are too large for a %s", m.Op)
	} else if m.Of.Type == record.Decimal {
		return record.OfDecimal(d)
	} else if n := d.Round(0).BigInt(); n.IsInt64() {
		return record.OfInt(n.Int64()), nil
	}
	return record.Value{}, record.ErrOverflow
}

// Plan says what to compute of each group.
type Plan struct {
	Keys     Keys
	Count    bool
	Measures []Measure
	// ByPlace says that the records have no time, so that their place alone makes the first and the last.
	ByPlace bool
}

func (p *Plan) add(s *Sums, r record.Record, at event.Stamp) {
	if s.Count++; len(s.Cells) < len(p.Measures) {
		s.Cells = make([]Cell, len(p.Measures))
	}
	if p.ByPlace {
		at.Time = 0
	}
	for i := range p.Measures {
		p.Measures[i].add(&s.Cells[i], r.Get(p.Measures[i].Of.Slot), at)
	}
}

func (p *Plan) merge(s, from *Sums) {
	if s.Count += from.Count; len(s.Cells) < len(from.Cells) {
		s.Cells = make([]Cell, len(from.Cells))
	}
	for i := range from.Cells {
		p.Measures[i].merge(&s.Cells[i], &from.Cells[i])
	}
}

// appendResult adds the keys, the count and the measures. One that fails is null.
func (p *Plan) appendResult(values []record.Value, key string, s *Sums) (_ []record.Value, failure error) {
	if values = p.Keys.appendValues(values, key); p.Count {
		values = append(values, record.OfInt(s.Count))
	}
	for i := range p.Measures {
		m := &p.Measures[i]
		v, err := m.result(&s.Cells[i])
		if values = append(values, v); err != nil {
			failure = fmt.Errorf("the %s of %q: %w", m.Op, m.Of.Name, err)
		}
	}
	return values, failure
}
