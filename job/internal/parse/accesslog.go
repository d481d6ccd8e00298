package parse

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gale/gale/job/internal/record"
)

// AccessLogFields returns the fields of the common log format, or of the combined one.
func AccessLogFields(combined bool) []record.Field {
	text := func(name string) record.Field { return record.Field{Name: name, Type: record.Text} }
	fields := []record.Field{
		text("host"), text("user"), {Name: "time", Type: record.Time}, text("request"), text("method"), text("path"),
		{Name: "status", Type: record.Int}, {Name: "bytes", Type: record.Int},
	}
	if combined {
		fields = append(fields, text("referer"), text("agent"))
	}
	return fields
}

var errNotAccessLog = errors.New(`not an access log line; want HOST IDENT USER [TIME] "REQUEST" STATUS BYTES`)

// AccessLog reads a line of Apache's or nginx's log. Further fields at its end are passed over.
func AccessLog(combined bool) Format {
	return func(text string, values []record.Value) error {
		if strings.TrimSpace(text) == "" {
			return ErrNoRecord
		}
		host, rest := word(text) // which may be in brackets too
		who, rest, _ := strings.Cut(rest, "[")
		when, rest, _ := strings.Cut(rest, "]")
		ident, user := word(who)
		request, rest, ok := quoted(rest)
		status, rest := word(rest)
		size, rest := word(rest)
		if size == "-" {
			size = "0"
		}
		switch {
		case !ok || ident == "" || size == "":
			return errNotAccessLog
		case len(status) != 3 || !isDigits(status):
			return fmt.Errorf("the status is %.20q, want three digits", status)
		case !isDigits(size):
			return fmt.Errorf(`the size is %.20q, want digits or "-"`, size)
		case hasEntry(rest):
			return errors.New("the line holds two log entries; put a line break between them")
		}
		method, target := word(request)
		path, _ := word(target)
		if path == "" {
			method = ""
		}
		for i, s := range [...]string{host, strings.TrimSpace(user), when, request, method, path, status, size} {
			values[i] = record.OfText(s)
		}
		for i := 8; combined && i < 10; i++ {
			var s string
			if s, rest, ok = quoted(rest); !ok {
				return errors.New(`the line has no "REFERER" "AGENT" after its size; use the format common`)
			}
			values[i] = record.OfText(s)
		}
		return nil
	}
}

// hasEntry looks, outside quotes, for the time and request of a further entry.
func hasEntry(rest string) bool {
	for {
		at := strings.IndexByte(rest, '"')
		if at < 0 {
			return false
		}
		if strings.HasSuffix(rest[:at], "] ") && strings.Count(rest[:at], ":") >= 3 {
			return true
		}
		_, rest, _ = quoted(rest[at:])
	}
}

func word(text string) (first, rest string) {
	text = strings.TrimLeft(text, " \t")
	if at := strings.IndexAny(text, " \t"); at >= 0 {
		return text[:at], text[at:]
	}
	return text, ""
}

// quoted cuts a quoted string from the start of text. Its escapes stay as the server wrote them.
func quoted(text string) (inside, rest string, ok bool) {
	text, ok = strings.CutPrefix(strings.TrimLeft(text, " \t"), `"`)
	for i := 0; ok && i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return text[:i], text[i+1:], true
		}
	}
	return "", "", false
}
