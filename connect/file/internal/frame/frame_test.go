package frame

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// split feeds text in steps, as a growing file would, and describes each record as line:text.
func split(r Rules, text string, step, limit int) (records []string) {
	var at, lines int
	var state State
	for end := min(step, len(text)); ; {
		final := end == len(text)
		found := r.Split([]byte(text[at:end]), state, final, limit, nil)
		for _, record := range found.Records {
			content := text[at+int(record.Start) : at+int(record.End)]
			if record.Oversized {
				content = "oversized"
			}
			records = append(records, fmt.Sprintf("%d:%s", lines+int(record.Line)+1, content))
		}
		at, lines, state = at+found.Used, lines+found.Lines, found.State
		if found.Unended > 0 || final && found.Used == 0 {
			return records
		}
		if len(found.Records) < limit {
			end = min(end+step, len(text))
		}
	}
}

func TestSplit(t *testing.T) {
	lines, table := Rules{MaxSize: 12}, Rules{MaxSize: 12, Delimiter: ','}
	for _, c := range []struct {
		rules      Rules
		text, want string
	}{
		{lines, "a\nb\r\nc\rd", "1:a|2:b|3:c|4:d"},
		{lines, "\n \t\r\n\ra\n\x1a", "4:a"},
		{Rules{MaxSize: 12, KeepBlank: true}, "\r\n \na\n", "1:|2: |3:a"},
		{lines, "123456789012\n1234567890123\r\nb\n", "1:123456789012|2:oversized|3:b"},
		{lines, "\"a\nb\"\n", "1:\"a|2:b\""},
		{table, "\"a\r\nb\",c\nd\n", "1:\"a\r\nb\",c|3:d"},
		{table, "a, \"\"\"\n\"\nb", "1:a, \"\"\"\n\"|3:b"},
		{table, "5\" disk\nb\n", "1:5\" disk|2:b"},
		{table, "\"a\nb\nc\n", "1:\"a|2:b|3:c"},
		{table, "\"a\n\"b\"\nc\n", "1:\"a|2:\"b\"|3:c"},
		{table, "\"1234\r\n5678\r\n90123\r\n\"\nb\n", "1:oversized|5:b"},
	} {
		for _, step := range []int{1, 2, 5, 100} {
			if got := strings.Join(split(c.rules, c.text, step, 2), "|"); got != c.want {
				t.Errorf("%q in steps of %d: got %q, want %q", c.text, step, got, c.want)
			}
		}
	}
}

func FuzzWindowsDoNotMatter(f *testing.F) {
	f.Add("a,\"b\r\n\"\"c\"\r\n\rd\n\"e", true, uint8(3), uint8(6))
	f.Add("one\r\ntwo\n\nthree three\r", false, uint8(0), uint8(4))
	f.Fuzz(func(t *testing.T, text string, table bool, step, size uint8) {
		rules := Rules{MaxSize: int(size) + 1}
		if table {
			rules.Delimiter = ','
		}
		whole, pieces := split(rules, text, len(text), 1<<30), split(rules, text, int(step)+1, int(step)%3+1)
		if !slices.Equal(whole, pieces) {
			t.Errorf("whole %q, in pieces %q", whole, pieces)
		}
	})
}
