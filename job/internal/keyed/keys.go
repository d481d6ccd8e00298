// Package keyed runs a job's records through the stateful bolts of packages window, join and dedupe.
package keyed

import (
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/tally"
	"github.com/gale/gale/state"
)

// Keys turns a record's key into the text that its state is stored under, and back.
// That is a single value as it is, or else the values between commas, with \ before their own.
type Keys struct {
	tally.Plan
	bucket atomic.Pointer[tally.Bucket] // the last one met
}

func (k *Keys) count() int {
	if k.Every > 0 {
		return len(k.Keys) + 1
	}
	return len(k.Keys)
}

// Of returns a record's key.
func (k *Keys) Of(r record.Record) string {
	if len(k.Keys) == 1 && k.Every == 0 {
		return r.Get(k.Keys[0].Slot).Canonical()
	}
	return string(k.appendKey(make([]byte, 0, 128), r))
}

func (k *Keys) appendKey(key []byte, r record.Record) []byte {
	if k.Every > 0 {
		last := k.bucket.Load()
		bucket := k.Bucket(r, last)
		if key = append(append(key, bucket.Text...), ','); bucket != last {
			k.bucket.Store(bucket)
		}
	}
	for i := range k.Keys {
		if v := r.Get(k.Keys[i].Slot); v.Type == record.Int {
			key = strconv.AppendInt(key, v.Number, 10)
		} else {
			for _, b := range []byte(v.Canonical()) {
				if b == ',' || b == '\\' {
					key = append(key, '\\')
				}
				key = append(key, b)
			}
		}
		key = append(key, ',')
	}
	return key[:max(len(key)-1, 0)]
}

// number returns the slot of a key that is always one integer.
func (k *Keys) number() (slot int, ok bool) {
	if len(k.Keys) != 1 || k.Every > 0 {
		return 0, false
	}
	return k.Keys[0].Slot, k.Keys[0].Type == record.Int && !k.Keys[0].Optional
}

// Group returns what a record is grouped by.
func (k *Keys) Group(r record.Record) gale.Key {
	if slot, ok := k.number(); ok {
		return state.GroupOfInt(r.Values[slot].Number)
	}
	return state.GroupOf(k.Of(r))
}

func (k *Keys) appendValues(values []record.Value, key string) []record.Value {
	parts := []string{key}
	if k.count() > 1 {
		parts = splitKey(key)
	}
	if k.Every > 0 {
		values, parts = append(values, record.OfText(parts[0])), parts[1:]
	}
	for i, f := range k.Keys {
		values = append(values, valueOf(parts[i], f.Type))
	}
	return values
}

func splitKey(key string) (parts []string) {
	var part []byte
	for i := 0; i < len(key); i++ {
		switch key[i] {
		case ',':
			parts, part = append(parts, string(part)), part[:0]
			continue
		case '\\':
			i++
		}
		part = append(part, key[i])
	}
	return append(parts, string(part))
}

// valueOf undoes [record.Value.Canonical], so nothing fails to parse.
func valueOf(text string, t record.Type) record.Value {
	switch t {
	case record.Int:
		n, _ := strconv.ParseInt(text, 10, 64)
		return record.OfInt(n)
	case record.Bool:
		return record.OfBool(text == "true")
	case record.Time:
		at, _ := time.Parse(time.RFC3339Nano, text)
		return record.OfTime(at)
	case record.Decimal:
		return record.Value{Type: t, Text: text}
	}
	return record.OfText(text)
}

// Describe lists fields with their types, for the meaning of stored state.
func Describe(fields []record.Field) string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = fmt.Sprintf("%s %v", f.Name, f.Type)
	}
	return strings.Join(names, ", ")
}
