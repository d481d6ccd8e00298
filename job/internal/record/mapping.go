package record

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/shopspring/decimal"
)

// Mapping converts between records and a program's own struct.
type Mapping[T any] struct {
	Schema  Schema
	indexes []int // of the struct's fields
}

// MustMap returns the mapping of T's exported fields. It panics if T does not fit.
func MustMap[T any]() *Mapping[T] {
	t, m := reflect.TypeFor[T](), new(Mapping[T])
	if t.Kind() != reflect.Struct {
		panic(fmt.Sprintf("job: a tuple must be a struct, whose fields have names, and not %v", t))
	}
	for i := range t.NumField() {
		f := t.Field(i)
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if !f.IsExported() || name == "-" {
			continue
		}
		field := Field{Name: cmp.Or(name, strings.ToLower(f.Name)), Optional: f.Type.Kind() == reflect.Pointer}
		if field.Optional {
			f.Type = f.Type.Elem()
		}
		if field.Type = typeOf(f.Type); field.Type == Null {
			panic(fmt.Sprintf("job: %v.%s is a %v; use string, int, int64, bool, time.Time or decimal.Decimal", t, f.Name, f.Type))
		}
		if _, twice := m.Schema.Find(field.Name); twice {
			panic(fmt.Sprintf("job: %v has two fields named %q", t, field.Name))
		}
		m.Schema, m.indexes = m.Schema.With(field), append(m.indexes, i)
	}
	return m
}

func typeOf(t reflect.Type) Type {
	switch t {
	case reflect.TypeFor[time.Time]():
		return Time
	case reflect.TypeFor[decimal.Decimal]():
		return Decimal
	}
	return map[reflect.Kind]Type{reflect.String: Text, reflect.Int: Int, reflect.Int64: Int, reflect.Bool: Bool}[t.Kind()]
}

// Record returns the record of a struct.
func (m *Mapping[T]) Record(tuple T) Record {
	r, whole := New(m.Schema.Width, Origin{}), reflect.ValueOf(&tuple).Elem()
	for i, f := range m.Schema.Fields {
		switch v := reflect.Indirect(whole.Field(m.indexes[i])); {
		case !v.IsValid():
		case f.Type == Text:
			r.Values[i] = OfText(v.String())
		case f.Type == Int:
			r.Values[i] = OfInt(v.Int())
		case f.Type == Bool:
			r.Values[i] = OfBool(v.Bool())
		case f.Type == Time:
			r.Values[i] = OfTime(*v.Addr().Interface().(*time.Time))
		default: // one with too many digits is refused where it is used
			d := v.Addr().Interface().(*decimal.Decimal)
			r.Values[i] = Value{Type: Decimal, Text: d.StringFixed(max(0, -d.Exponent()))}
		}
	}
	return r
}

// Struct returns the struct whose fields are in the given slots of a record.
func (m *Mapping[T]) Struct(r Record, slots []int) (tuple T) {
	whole := reflect.ValueOf(&tuple).Elem()
	for i, f := range m.Schema.Fields {
		value, v := r.Get(slots[i]), whole.Field(m.indexes[i])
		if value.IsNull() {
			continue
		}
		if f.Optional {
			v.Set(reflect.New(v.Type().Elem()))
			v = v.Elem()
		}
		switch f.Type {
		case Text:
			v.SetString(value.String())
		case Int:
			v.SetInt(value.Number)
		case Bool:
			v.SetBool(value.Number != 0)
		case Time:
			v.Set(reflect.ValueOf(value.Time()))
		default:
			v.Set(reflect.ValueOf(value.Decimal()))
		}
	}
	return tuple
}
