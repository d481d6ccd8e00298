package redis

import (
	"fmt"

	"github.com/gale/gale/internal/exactjson"
)

// ID names an entry of a stream.
type ID struct {
	Stream string
	Entry  string // such as "1700000000000-0"
}

// String returns the stream and the entry, as dead letters show them.
func (id ID) String() string { return id.Stream + "/" + id.Entry }

// Entry is an entry of a stream. Of a field that it has twice, the last value is kept.
type Entry struct {
	ID     ID
	Fields map[string]string
}

// Place returns its stream and id.
func (e Entry) Place() string { return e.ID.String() }

// Raw is the decoder that passes entries on as they are.
func Raw(entry Entry) (Entry, error) { return entry, nil }

// JSON returns a decoder for entries that have a JSON value in the named field.
// A number that goes into an interface is a [encoding/json.Number], so no digit is lost.
// Text that is not UTF-8 is refused, and so is a bare null.
func JSON[T any](field string) func(Entry) (T, error) {
	return func(entry Entry) (value T, err error) {
		text, ok := entry.Fields[field]
		if !ok {
			return value, fmt.Errorf("redis: the entry has no field %q", field)
		}
		if value, err = exactjson.Decode[T](text); err != nil {
			return value, fmt.Errorf("redis: field %q: %w", field, err)
		}
		return value, nil
	}
}

// entriesOf converts the server's list of entries, and estimates their size in
// memory. One that was deleted while pending has nil Fields.
func entriesOf(stream string, reply any) (entries []Entry, bytes int) {
	const entryOverhead = 300
	list, _ := reply.([]any)
	entries = make([]Entry, len(list))
	for i, item := range list {
		pair := item.([]any)
		entries[i].ID = ID{stream, pair[0].(string)}
		fields, ok := pair[1].([]any)
		if !ok {
			continue
		}
		entries[i].Fields = make(map[string]string, len(fields)/2)
		for j := 0; j+1 < len(fields); j += 2 {
			name, value := fields[j].(string), fields[j+1].(string)
			entries[i].Fields[name] = value
			bytes += len(name) + len(value)
		}
	}
	return entries, bytes + len(entries)*entryOverhead
}
