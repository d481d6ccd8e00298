package frame

import (
	"fmt"
	"math/rand/v2"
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
	lf, objects := Rules{MaxSize: 12, LF: true}, Rules{MaxSize: 24, Objects: true}
	sums := Rules{MaxSize: 100, LF: true, Delimiter: ',', Numbers: []bool{false, true}}
	notes := Rules{MaxSize: 100, LF: true, Delimiter: ',', Numbers: []bool{true, false}}
	tabs := Rules{MaxSize: 100, LF: true, Delimiter: '\t', Numbers: make([]bool, 3)}
	strict, small := sums, sums
	strict.Quotes, small.MaxSize = "doubled", 9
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
		{lf, "a\rb\r\nc\r\r\n\r\nd\r", "1:a\rb|2:c|4:d"},
		{lf, "123456789012\r\n1234567890123\r\nb", "1:123456789012|2:oversized|3:b"},

		{sums, "\"b,1\na,1\npipe 12\",1\n", "1:\"b,1|2:a,1|3:pipe 12\",1"},
		{sums, "\"cut\na,1\na,2\nx\",3\n", "1:\"cut|2:a,1|3:a,2|4:x\",3"},
		{sums, "\"b,1\na,1\"\n", "1:\"b,1|2:a,1\""},
		{sums, "\"Smith, J.\nMain St, 12\nOslo\",1\n", "1:\"Smith, J.\nMain St, 12\nOslo\",1"},
		{sums, "\"a \\\"b\\\"\nc\",1\nd,2\n", "1:\"a \\\"b\\\"\nc\",1|3:d,2"},
		{sums, "\"C:\\\",1\n\"d\",2\n", "1:\"C:\\\",1|2:\"d\",2"},
		{strict, "\"b,1\na,1\nc\",1\n", "1:\"b,1\na,1\nc\",1"},
		{small, "\"b,1\nabcdef,1\nc,2\n", "1:\"b,1|2:abcdef,1|3:c,2"},
		{notes, "1,\"List\n2, eggs\n3, milk\"\n", "1:1,\"List\n2, eggs\n3, milk\""},
		{tabs, "1\t\"mug\t2\n2\t24\"\t4\n", "1:1\t\"mug\t2|2:2\t24\"\t4"},
		{tabs, "1\t\"a\nb\"\t4\n", "1:1\t\"a\nb\"\t4"},

		{objects, `[{"a":"]}"},{"b":[{}]}, 7]`, `1:{"a":"]}"}|1:{"b":[{}]}|1:7`},
		{objects, "[\n {\n  \"a\": [\n {}\n]\n }\n]\n{}", "2:{\n  \"a\": [\n {}\n]\n }|8:{}"},
		{objects, "{\"a\":\"x\n{\"b\":\n{\"c\":1,\n {}\n{", "1:{\"a\":\"x|2:{\"b\":|3:{\"c\":1,|4:{}|5:{"},
		{objects, "[{\"a\":[{\"long\":\"}}}}\\\"}}}}}}}}\"},\n{}]},\n{}]", "1:oversized|3:{}"},
	} {
		for _, step := range []int{1, 2, 5, 100} {
			if got := strings.Join(split(c.rules, c.text, step, 2), "|"); got != c.want {
				t.Errorf("%q in steps of %d: got %q, want %q", c.text, step, got, c.want)
			}
		}
	}
}

// While a file grows, nothing waits for a quote that may never be closed.
func TestStrayQuoteIsFoundBeforeTheEnd(t *testing.T) {
	rules := Rules{MaxSize: 1 << 20, LF: true, Delimiter: ',', Numbers: []bool{false, true}}
	for text, want := range map[string]int{"\"b,1\na,1\n": 2, strings.Repeat("a\",\"b,1\n", 6): 4, "\"an open\ntext\n": 0} {
		if got := len(rules.Split([]byte(text), Start, false, 100, nil).Records); got != want {
			t.Errorf("%q has %d records so far, want %d", text, got, want)
		}
	}
}

func FuzzWindowsDoNotMatter(f *testing.F) {
	f.Add("a,\"b\r\n\"\"c\"\r\n\rd\n\"e", uint8(2), uint8(3), uint8(6))
	f.Add("one\r\ntwo\n\nthree three\r", uint8(0), uint8(0), uint8(4))
	f.Add("\"a,1\nb,2\n\"c\\\"\r\nd\",3\n", uint8(5), uint8(1), uint8(20))
	f.Add("[{\"a\":\"\\\"}\"},\n{\n{\"b\":[1]}]", uint8(8), uint8(2), uint8(9))
	f.Fuzz(checkWindows)
}

func TestWindowsDoNotMatter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{`"`, `"`, ",", "\n", "\n", "\r", "\r\n", `\`, " ", "a", "a,1\n", "1", "{", "}", "[", "]", ":"}
	for i := 0; i < 10000 && !t.Failed(); i++ {
		var text strings.Builder
		for range random.IntN(16) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		checkWindows(t, text.String(), uint8(random.IntN(10)), uint8(random.IntN(5)), uint8(random.IntN(24)))
	}
}

func checkWindows(t *testing.T, text string, kind, step, size uint8) {
	rules := []Rules{
		{}, {Delimiter: ','}, {Delimiter: ',', Numbers: []bool{false, true}}, {Delimiter: ',', Quotes: "backslash"}, {Objects: true},
	}[kind/2%5]
	rules.LF, rules.MaxSize = kind%2 == 1, int(size)+1
	whole, pieces := split(rules, text, len(text), 1<<30), split(rules, text, int(step)+1, int(step)%3+1)
	if !slices.Equal(whole, pieces) {
		t.Errorf("%q under %+v: whole %q, in steps of %d %q", text, rules, whole, step+1, pieces)
	}
}
