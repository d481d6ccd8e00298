package file_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/connect/letter"
)

func TestLettersOfBothVersionsAreListedAndRewritten(t *testing.T) {
	var text string
	for _, fixture := range []string{"testdata/letters-v1.jsonl", "testdata/letters-v2.jsonl"} {
		content, err := os.ReadFile(fixture)
		must(t, err)
		text += string(content)
	}
	path := write(t, inTemp(t, "dead"), text+"a note\n")
	list := func() (shown, ids []string) {
		must(t, file.ReadLetters(path, nil, func(l letter.Letter) {
			shown, ids = append(shown, fmt.Sprintf("%s %s %q %s", l.Origin, l.Cause, l.Value, l.Replay)), append(ids, l.ID)
		}))
		return shown, ids
	}
	shown, ids := list()
	wantEqual(t, shown[1:], `a:2 not JSON "{" `, `a:3 not UTF-8 "\xff" `, `a:2 odd "-3" {"entry":"check"}`)

	must(t, file.RewriteLetters(path, nil, func(l *letter.Letter) bool { return l.ID != ids[0] }))
	_, left := list()
	wantEqual(t, left, ids[1:]...)
	lines := strings.Split(strings.ReplaceAll(text, "\r", ""), "\n")
	if got, _ := os.ReadFile(path); string(got) != strings.Join([]string{lines[1], lines[2], lines[6], "a note\n"}, "\n") {
		t.Errorf("the file has\n%s", got)
	}
}

func FuzzReadLetters(f *testing.F) {
	for _, fixture := range []string{"testdata/letters-v1.jsonl", "testdata/letters-v2.jsonl"} {
		content, _ := os.ReadFile(fixture)
		f.Add(string(content))
	}
	f.Fuzz(func(t *testing.T, text string) {
		path := write(t, inTemp(t, "dead"), text)
		var before, after []string
		if file.ReadLetters(path, nil, func(l letter.Letter) { before = append(before, l.ID) }) != nil {
			return
		}
		must(t, file.RewriteLetters(path, nil, func(*letter.Letter) bool { return true }))
		must(t, file.ReadLetters(path, nil, func(l letter.Letter) { after = append(after, l.ID) }))
		wantEqual(t, after, before...)
	})
}
