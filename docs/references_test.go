package docs

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func pages(t *testing.T) []string {
	t.Helper()
	pages, err := filepath.Glob("*.md")
	if err != nil {
		t.Fatal(err)
	}
	return append(pages, "../README.md", "../CONTRIBUTING.md", "../CHANGELOG.md")
}

var (
	codeBlock = regexp.MustCompile("(?s)```.*?```")
	codeSpan  = regexp.MustCompile("`[^`]*`")
)

// anchors returns the names that GitHub gives a page's headings.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for _, page := range pages(t) {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(readFile(t, page), ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(readFile(t, target)), anchor) {
				t.Errorf("%s: %s has no heading for #%s", page, target, anchor)
			}
		}
	}
}

// A name such as txn.Value.Update, in a code span or a Go block, must be in the API.
func TestNamesAreInTheAPI(t *testing.T) {
	known := map[string]bool{}
	for line := range strings.Lines(readFile(t, "../api/go.txt")) {
		name := path.Base(strings.Fields(line)[0])
		pkg, _, _ := strings.Cut(name, ".")
		known[pkg], known[name] = true, true
	}
	qualified := regexp.MustCompile(`\b([a-z]+)(\.[A-Z]\w*)+`)
	for _, page := range pages(t) {
		if page == "../CHANGELOG.md" { // it names what is gone
			continue
		}
		text := readFile(t, page)
		code := append(fenced(text, "go"), codeSpan.FindAllString(codeBlock.ReplaceAllString(text, ""), -1)...)
		for _, match := range qualified.FindAllStringSubmatch(strings.Join(code, "\n"), -1) {
			// The record has the methods of a constant under its type.
			if name := strings.TrimSuffix(match[0], ".Of"); known[match[1]] && !known[name] {
				t.Errorf("%s names %s, which is not in api/go.txt", page, name)
			}
		}
	}
}

func TestEveryFixtureIsListed(t *testing.T) {
	page, found := readFile(t, "compatibility.md"), 0
	fixture := regexp.MustCompile(`/testdata/.*-v\d+\.\w+$`)
	err := fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		if fixture.MatchString(name) {
			if found++; !strings.Contains(page, "(../"+name+")") {
				t.Errorf("compatibility.md does not list %s", name)
			}
		}
		return nil
	})
	if err != nil || found == 0 {
		t.Errorf("found %d fixtures (%v)", found, err)
	}
}
