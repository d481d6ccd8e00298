package parse

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/gale/gale/internal/number"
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

// AccessLog reads a line of Apache's or nginx's log. The fields at its end go
// to further, in order or as name=value, and those that are left are passed over.
func AccessLog(combined bool, further []string) Format {
	fixed := len(AccessLogFields(combined))
	return func(text string, values []record.Value) error {
		if text = strings.TrimSpace(text); text == "" {
			return ErrNoRecord
		}
		end := 0
		for end < len(text) && (text[end] != ']' || !strings.HasPrefix(strings.TrimLeft(text[end+1:], " \t"), `"`)) {
			end++
		}
		head := text[:end]
		request, rest, ok := quoted(text[min(end+1, len(text)):])
		clock := strings.LastIndexByte(head, '[')
		status, rest := word(rest)
		size, rest := word(rest)
		if size == "-" {
			size = "0"
		}
		switch {
		case !ok || clock < 0 || size == "":
			return errNotAccessLog
		case len(status) != 3 || !number.Digits(status):
			return fmt.Errorf("the status is %.20q, want three digits", status)
		case !number.Digits(size):
			return fmt.Errorf(`the size is %.20q, want digits or "-"`, size)
		case hasEntry(rest):
			return errors.New("the line holds two log entries; put a line break between them")
		}
		host, user, err := client(head[:clock])
		if err != nil {
			return err
		}
		method, path := target(request)
		for i, s := range [...]string{host, user, head[clock+1:], request, method, path, status, size} {
			values[i] = record.OfText(s)
		}
		for i := 8; i < fixed; i++ {
			var s string
			if s, rest, ok = quoted(rest); !ok {
				return errors.New(`the line has no "REFERER" "AGENT" after its size; use the format common`)
			}
			values[i] = record.OfText(s)
		}
		readFurther(rest, further, values[fixed:])
		return nil
	}
}

// client finds the host and the user in what stands before the time. The host may
// be a forwarded-for list, and follow a site's name or the prefix of a log collector.
func client(text string) (host, user string, err error) {
	words := make([]string, 0, 8)
	inList := false
	for w := range strings.FieldsSeq(text) {
		first, _, list := strings.Cut(w, ",")
		if list = list && (first == "unknown" || isAddress(first)); !list {
			first = w
		}
		if !inList {
			words = append(words, first)
		}
		inList = list && strings.HasSuffix(w, ",")
	}
	last := len(words) - 1
	switch odd := func(w string) bool { return w == "-" || isAddress(w) }; {
	case last < 1:
		return "", "", errNotAccessLog
	case last == 1 && isHost(words[0]):
		return words[0], "", nil
	case last > 2 && words[last-1] == "-" && isAddress(words[last-2]) && !slices.ContainsFunc(words[:last-2], isAddress):
		return words[last-2], words[last], nil
	case !isHost(words[0]):
	case last == 2 && (words[1] == "-" || !isAddress(words[1])):
		return words[0], words[2], nil
	case words[1] == "-" && isAddress(words[0]) && !slices.ContainsFunc(words[2:], odd): // a user's name with spaces
		_, user, _ = strings.Cut(text, " - ")
		return words[0], strings.TrimSpace(user), nil
	}
	return "", "", fmt.Errorf("%.80q is more than HOST IDENT USER, and it is not certain which is the client; "+
		"if the line has a prefix, such as a virtual host or syslog's, take that off first with the format regex", strings.TrimSpace(text))
}

// isAddress takes an IP address, with a port or without.
func isAddress(text string) bool {
	if _, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return true
	}
	_, err := netip.ParseAddrPort(text)
	return err == nil
}

func isHost(text string) bool {
	inName := func(r rune) bool {
		return r >= '0' && r <= '9' || r|' ' >= 'a' && r|' ' <= 'z' || r == '.' || r == '-' || r == '_'
	}
	return strings.TrimLeftFunc(text, inName) == "" || text == "unix:" || isAddress(text)
}

// target returns a request's method, and all that stands between it and the protocol.
func target(request string) (method, path string) {
	method, path = word(request)
	if path = strings.TrimSpace(path); path == "" {
		return "", ""
	}
	if at := strings.LastIndexByte(path, ' '); at >= 0 {
		if name, version, _ := strings.Cut(path[at+1:], "/"); name != "" && name == strings.ToUpper(name) && version != "" && number.Digits(version[:1]) {
			path = strings.TrimSpace(path[:at])
		}
	}
	return method, path
}

// readFurther leaves a field null where the line has a dash, or has ended.
func readFurther(rest string, names []string, values []record.Value) {
	for next := 0; len(names) > 0 && strings.TrimSpace(rest) != ""; next++ {
		rest = strings.TrimLeft(rest, " \t")
		at := next
		if first, _ := word(rest); first[0] != '"' {
			if name, _, found := strings.Cut(first, "="); found && name != "" && isHost(name) {
				at, rest = slices.Index(names, name), rest[len(name)+1:]
			}
		}
		value, after, ok := quoted(rest)
		if !ok || rest[0] != '"' {
			end := 0
			for end < len(rest) && (rest[end] != ' ' && rest[end] != '\t' || end > 0 && rest[end-1] == ',') { // nginx lists upstreams
				end++
			}
			value, after = rest[:end], rest[end:]
		}
		if rest = after; at >= 0 && at < len(names) && value != "-" {
			values[at] = record.OfText(value)
		}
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
