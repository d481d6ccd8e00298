// Package tally counts, sums and compares records by their keys.
package tally

import (
	"fmt"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/job/internal/record"
)

// Plan says what to compute. A result has the bucket, the keys, the count and the measures, in that order.
type Plan struct {
	Time     record.Field
	Every    time.Duration  // 0 for no buckets
	Zone     *time.Location // whose clock cuts the buckets; nil for UTC
	Keys     []record.Field
	Count    bool
	Measures []record.Field // of the input, each with the role Sum, Min or Max
}

// Key returns what a record is grouped by.
func (p *Plan) Key(r record.Record) gale.Key {
	key := KeyOf(p.Keys, r)
	if p.Every > 0 {
		key = key.AndInt(p.bucket(r.Get(p.Time.Slot), new(span)).Number)
	}
	return key
}

// KeyOf returns the key of some of a record's fields.
func KeyOf(fields []record.Field, r record.Record) (key gale.Key) {
	for i := range fields {
		switch v := r.Get(fields[i].Slot); v.Type {
		case record.Int, record.Time:
			key = key.AndInt(v.Number)
		default:
			key = key.AndString(v.Canonical())
		}
	}
	return key
}

// Check refuses a record that belongs to no group.
func (p *Plan) Check(r record.Record) error {
	if p.Every > 0 && r.Get(p.Time.Slot).IsNull() {
		return fmt.Errorf("field %q is null, so the record has no time bucket", p.Time.Name)
	}
	for i := range p.Keys {
		if f := &p.Keys[i]; f.Optional && r.Get(f.Slot).IsNull() {
			return fmt.Errorf("field %q is null, which a key cannot be; give it a default with ?? in a map", f.Name)
		}
	}
	return nil
}
