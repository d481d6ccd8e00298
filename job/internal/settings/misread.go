package settings

import (
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

var (
	// The parser drops a bare "!" without a trace, so it is looked for in the text.
	leadingTag   = regexp.MustCompile(`^(&\S+\s+)?!`)
	standardTag  = regexp.MustCompile(`^!!(str|int|float|bool|null)$`)
	curlyQuoted  = regexp.MustCompile(`^[“”„‘’‚«»].*[“”‘’«»]$`)
	inertEscape  = regexp.MustCompile(`\\[tnrsxu0]`)
	gluedComment = regexp.MustCompile(`^#\S`)
)

// misread says how YAML makes something else of a scalar than it shows, or returns "".
func (d *Decoder) misread(n *yaml.Node, f field) string {
	plain, escaped := n.Style&^yaml.TaggedStyle == 0, n.Style&yaml.DoubleQuotedStyle != 0
	switch {
	case leadingTag.MatchString(d.textAt(n)) && (n.Style&yaml.TaggedStyle == 0 || !standardTag.MatchString(n.Tag)):
		return "begins with !, which YAML takes for a tag; put the value in quotes"
	case n.Value == "" && n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return `is | or >, which YAML takes for the start of a text of several lines; put it in quotes, as in "|"`
	case plain && curlyQuoted.MatchString(n.Value):
		return `is in curly quotes, which YAML takes as part of the value; use " or '`
	case plain && f.is("pattern") && gluedComment.MatchString(n.LineComment):
		return "has a space and a #, where YAML begins a comment; put the value in single quotes"
	case escaped && f.is("pattern") && strings.ContainsAny(n.Value, "\b\a\x1b"),
		escaped && (f.typ == pathType || f.typ == addressType) && strings.ContainsFunc(n.Value, unicode.IsControl):
		return "has a backslash in double quotes, which YAML takes for an escape; use single quotes"
	}
	return ""
}

// textAt returns the first characters of a node, as the file has them.
func (d *Decoder) textAt(n *yaml.Node) string {
	if n.Line < 1 || n.Line > len(d.text) || n.Column < 1 {
		return ""
	}
	line := d.text[n.Line-1]
	return string(line[min(n.Column-1, len(line)):min(n.Column+99, len(line))])
}

// separator returns the characters that a setting stands for. Only double quotes
// make a backslash certain: elsewhere \t is a tab, as for a delimiter, and other escapes are refused.
func (d *Decoder) separator(n *yaml.Node, text string, f field) string {
	switch {
	case n.Style&yaml.DoubleQuotedStyle != 0 && !strings.Contains(n.Value, "${"):
	case text == `\t` || text == "tab":
		return "\t"
	case inertEscape.MatchString(text):
		d.ComplainAt(n.Line, `%s has a backslash, which is an escape only in double quotes; write "\n" for a line break, or "\\n" for a backslash and an n`, f.name)
	}
	return text
}

// misreadName says how a field's name without a type shows something else, or returns "".
func misreadName(name *yaml.Node, types []string) string {
	_, after, glued := strings.Cut(name.Value, ":")
	switch {
	case name.Style != 0:
	case glued && strings.Contains(" "+strings.Join(types, " ")+" ", " "+after+" ") && after != "":
		return "needs a space after its colon"
	case strings.Contains(name.Value, ", "):
		return "is one name to YAML; write a list as [a, b], or put a name that has a comma in quotes"
	case curlyQuoted.MatchString(name.Value):
		return `is in curly quotes, which YAML takes as part of the name; use " or '`
	}
	return ""
}
