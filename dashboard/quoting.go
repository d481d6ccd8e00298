package dashboard

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/gale/gale"
)

const (
	longestText = 2000 // bytes of an error or a cause
	longestWord = 100  // bytes of a quoted name, path or single value
	recordShown = 8    // characters of a quoted record
)

// quotation matches a JSON object, to the last brace on its line, or a quoted string, even one that was cut short.
var quotation = regexp.MustCompile(`\{\s*".*\}|\{\s*".*|"(?:[^"\\\n]|\\.)*(?:"|$)`)

// quoting keeps records out of the errors that are served. It holds the topology's own names, quoted, which stay whole.
type quoting map[string]bool

func newQuoting(stats gale.Stats) quoting {
	q := quoting{strconv.Quote(stats.Topology): true}
	for _, c := range stats.Components {
		q[strconv.Quote(c.Name)] = true
		for _, l := range c.Lanes {
			q[strconv.Quote(l.Name)] = true
		}
	}
	return q
}

// shorten leaves only the start of whatever an error quotes that has several values or words.
func (q quoting) shorten(text string) string {
	return quotation.ReplaceAllStringFunc(clip(text), func(quoted string) string {
		inner := strings.TrimSuffix(quoted[1:], `"`)
		switch {
		case quoted[0] == '{':
			return "{…}"
		case q[quoted] || len(inner) <= recordShown:
			return quoted
		case len(inner) <= longestWord && !strings.ContainsAny(inner, ` ,;|"`) && !strings.Contains(inner, `\t`):
			return quoted
		}
		return fmt.Sprintf(`"%.*s…"`, recordShown, inner)
	})
}

func clip(text string) string { return clipAt(text, longestText) }

func clipAt(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "…"
}
