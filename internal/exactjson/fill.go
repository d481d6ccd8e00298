package exactjson

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gale/gale/internal/jsonscan"
	"github.com/gale/gale/internal/rfc3339"
)

// filler is the short cut to structs. It gives what encoding/json would, or reports
// false and leaves the record to that. A value shares no memory with the text, so
// one that is kept holds only itself; but its strings are copied together.
type filler struct {
	pending []pendingString
	bytes   int
	scratch []byte
}

type pendingString struct {
	to   reflect.Value
	text string
}

func (f *filler) record(v reflect.Value, p *plan, text string) bool {
	ok := strings.HasPrefix(text, "{") && f.value(v, p, jsonscan.Object, text)
	var all strings.Builder
	all.Grow(f.bytes)
	for _, s := range f.pending {
		all.WriteString(s.text)
		s.to.SetString(all.String()[all.Len()-len(s.text):])
	}
	clear(f.pending)
	f.pending, f.bytes = f.pending[:0], 0
	return ok
}

func (f *filler) setString(v reflect.Value, text string) bool {
	f.pending, f.bytes = append(f.pending, pendingString{v, text}), f.bytes+len(text)
	return true
}

func (f *filler) value(v reflect.Value, p *plan, kind jsonscan.Kind, raw string) bool {
	switch {
	case p == nil:
		return newDecoder(raw).Decode(v.Addr().Interface()) == nil
	case p.form == asUnmarshaler:
		return v.Addr().Interface().(json.Unmarshaler).UnmarshalJSON([]byte(raw)) == nil
	case kind == jsonscan.Null:
		if p.form == asPointer || p.form == asSlice {
			v.SetZero()
		}
		return true
	}
	switch p.form {
	case asString:
		if kind == jsonscan.Escaped {
			var err error
			f.scratch, err = jsontext.AppendUnquote(f.scratch[:0], raw)
			return err == nil && f.setString(v, string(f.scratch))
		}
		return kind == jsonscan.Plain && f.setString(v, raw[1:len(raw)-1])
	case asNumber:
		return kind == jsonscan.Number && f.setString(v, raw)
	case asBool:
		v.SetBool(raw == "true")
		return kind == jsonscan.Bool
	case asInt:
		n, err := parseInt(raw)
		v.SetInt(n)
		return err == nil && v.Int() == n
	case asUint:
		n, err := strconv.ParseUint(raw, 10, 64)
		v.SetUint(n)
		return err == nil && v.Uint() == n
	case asFloat:
		n, err := strconv.ParseFloat(raw, v.Type().Bits())
		v.SetFloat(n)
		return err == nil
	case asTime:
		t := v.Addr().Interface().(*time.Time)
		if kind == jsonscan.Plain && raw[len(raw)-2] == 'Z' {
			if seconds, nanos, ok := rfc3339.Read(raw[1 : len(raw)-1]); ok {
				*t = time.Unix(seconds, int64(nanos)).UTC()
				return true
			}
		}
		f.scratch = append(f.scratch[:0], raw...)
		return t.UnmarshalJSON(f.scratch) == nil
	case asPointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		return f.value(v.Elem(), p.element, kind, raw)
	case asSlice:
		return kind == jsonscan.Array && v.IsNil() && f.items(v, p.element, raw)
	}
	return kind == jsonscan.Object && p.keys.Scan(raw, func(key int, kind jsonscan.Kind, raw string) bool {
		field := &p.fields[key]
		to := v.Field(field.index[0])
		for _, i := range field.index[1:] {
			to = to.Field(i)
		}
		return f.value(to, field.plan, kind, raw)
	})
}

// items makes the slice whole before it fills it, so that no pending string's place moves.
func (f *filler) items(v reflect.Value, p *plan, array string) bool {
	n := 0
	jsonscan.Items(array, func(jsonscan.Kind, string) bool { n++; return true })
	v.Set(reflect.MakeSlice(v.Type(), n, n))
	n = -1
	return jsonscan.Items(array, func(kind jsonscan.Kind, raw string) bool {
		n++
		return f.value(v.Index(n), p, kind, raw)
	})
}

// parseInt is quicker than strconv with the usual number.
func parseInt(raw string) (n int64, _ error) {
	for i := range len(raw) {
		digit := raw[i] - '0'
		if digit > 9 || i == 18 {
			return strconv.ParseInt(raw, 10, 64)
		}
		n = n*10 + int64(digit)
	}
	return n, nil
}
