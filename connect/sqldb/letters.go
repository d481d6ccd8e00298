package sqldb

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

const letterVersion = 1

// DeadLetterCommitter returns an [Insert] for the streams [txn.DeadLetters]. Its
// table has the columns time, topology, component, origin, cause, value, encoding
// and version, which is that of the row's format, 1.
//
// The encoding says how to read the value: "text" for a string or bytes as they
// were, "quoted" for those with a NUL or invalid UTF-8, which [strconv.Unquote]
// restores, "json" for other values, and "go" for those that JSON would change
// or refuse, in the syntax of fmt's %#v.
func DeadLetterCommitter(db *DB, table string) func(gale.Task) (func(txn.Attempt) txn.Committer[gale.DeadLetter, gale.None], error) {
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[gale.DeadLetter, gale.None], error) {
		return Insert(db, table,
			Time("time", func(gale.DeadLetter) time.Time { return time.Now() }),
			Text("topology", func(gale.DeadLetter) string { return quoteIfNeeded(task.Topology) }),
			Text("component", func(l gale.DeadLetter) string { return quoteIfNeeded(l.Component) }),
			Text("origin", func(l gale.DeadLetter) string { return quoteIfNeeded(l.Origin) }),
			Text("cause", func(l gale.DeadLetter) string { return quoteIfNeeded(fmt.Sprint(l.Cause)) }),
			Text("value", func(l gale.DeadLetter) string { value, _ := encodeValue(l.Value); return value }),
			Text("encoding", func(l gale.DeadLetter) string { _, encoding := encodeValue(l.Value); return encoding }),
			Int("version", func(gale.DeadLetter) int64 { return letterVersion }),
		)(task)
	}
}

func quoteIfNeeded(s string) string {
	if isPlainText(s) {
		return s
	}
	return strconv.Quote(s)
}

func encodeValue(value any) (text, encoding string) {
	switch v := value.(type) {
	case []byte:
		return encodeValue(string(v))
	case string:
		if isPlainText(v) {
			return v, "text"
		}
		return strconv.Quote(v), "quoted"
	}
	if encoded, err := json.Marshal(value); err == nil && !losesData(encoded) {
		return string(encoded), "json"
	}
	return quoteIfNeeded(fmt.Sprintf("%#v", value)), "go"
}

// losesData reports whether encoding/json may have replaced invalid UTF-8, or found no exported field.
func losesData(encoded []byte) bool {
	s := string(encoded)
	return s == "{}" || strings.Contains(s, `\ufffd`) || strings.ContainsRune(s, utf8.RuneError)
}
