package settings

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	syntaxError  = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	bareVariable = regexp.MustCompile(`[\[{](?:[^"'#]*[\s,])?\$\{`)
	lineBreaks   = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// Parse reads one YAML document, or reports why not and returns nil.
func (d *Decoder) Parse(content []byte) *yaml.Node {
	content, _, _ = transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), content)
	text := lineBreaks.Replace(string(content))
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		switch {
		case !utf8.ValidString(line) || strings.Contains(line, "\x00"):
			d.ComplainAt(i+1, "the line is not UTF-8; save the file as UTF-8")
			return nil
		case strings.HasPrefix(strings.TrimLeft(line, " \t"), "\u00a0"):
			d.ComplainAt(i+1, "the line is indented with no-break spaces, as web pages have them; use plain spaces")
			return nil
		case strings.TrimSpace(line) == "":
			lines[i] = ""
		}
		d.text = append(d.text, []rune(lines[i]))
	}
	decoder := yaml.NewDecoder(bytes.NewReader([]byte(strings.Join(lines, "\n"))))
	var document, second yaml.Node
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		d.ComplainAt(1, "the file is empty; a job needs a name, a guarantee, spouts and bolts")
		return nil
	}
	if err == nil {
		if err = decoder.Decode(&second); errors.Is(err, io.EOF) || err == nil && isNull(second.Content[0]) {
			return document.Content[0]
		}
	}
	if err == nil {
		d.ComplainAt(second.Line, "a second YAML document begins here; a file holds one job")
	} else {
		d.explain(err, lines)
	}
	return nil
}

// explain looks for the usual causes, which the parser places and words badly. It quotes no line, as one may hold a secret.
func (d *Decoder) explain(err error, lines []string) {
	at, message := 1, err.Error()
	if parts := syntaxError.FindStringSubmatch(message); parts != nil {
		at, _ = strconv.Atoi(parts[1])
		at, message = max(at, 1), parts[2]
	}
	before := len(d.Mistakes)
	for i, line := range lines {
		switch content := strings.TrimLeft(line, " \t"); {
		case strings.Contains(line[:len(line)-len(content)], "\t") && i+1 >= at:
			d.ComplainAt(i+1, "the line is indented with a tab, which YAML forbids; use spaces")
			return
		case strings.Contains(line, ":\u00a0") && i+1 >= at-1 && !strings.HasPrefix(content, "#"):
			d.ComplainAt(i+1, "a no-break space follows the colon, as web pages have them; use a plain space")
		case bareVariable.MatchString(line) && !strings.HasPrefix(content, "#"):
			d.ComplainAt(i+1, `inside { } or [ ] a variable needs quotes, as in "${name}"`)
		}
	}
	if len(d.Mistakes) > before {
		return
	}
	if strings.HasPrefix(message, "unknown anchor") {
		message = "a value begins with *, which refers to an anchor"
	}
	d.ComplainAt(at, "not valid YAML, here or just below: %s; check the indentation, and quote a value that has a colon or begins with a sign", message)
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }
