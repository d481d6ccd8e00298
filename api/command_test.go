package api

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gale/gale/internal/cli"
)

func TestCommand(t *testing.T) {
	folder := t.TempDir()
	must(t, os.CopyFS(folder, os.DirFS("testdata")))
	record, err := filepath.Abs("command.txt")
	must(t, err)
	t.Chdir(folder)

	var current promises
	describeCommand(t, &current)
	for _, line := range []string{
		"check job-v1.yaml",
		"check missing.yaml",
		"graph job-v1.yaml --format dot",
		"run --no-such-flag",
		"run job-v1.yaml --set input=missing.csv --set db=other.db",
		"run job-v1.yaml --fail-on-dead-letters",
		"run job-v1.yaml",
	} {
		_, code := runGale(t, strings.Fields(line)...)
		current.add("gale %s, in api/testdata, exits with %d", line, code)
	}
	text, _ := runGale(t, "state", "job-v1.yaml", "--format", "json")
	var state any
	if err := json.Unmarshal([]byte(text), &state); err != nil {
		t.Errorf("gale state printed %q, which is no JSON", text)
	}
	describeJSONValue(&current, "gale state --format json prints $", state)
	checkRecord(t, record, current)
}

func runGale(t *testing.T, args ...string) (stdout string, code int) {
	t.Helper()
	folder := t.TempDir()
	for name, stream := range map[string]**os.File{"stdout": &os.Stdout, "stderr": &os.Stderr} {
		file, err := os.Create(filepath.Join(folder, name))
		must(t, err)
		defer func(before *os.File) { *stream = before; file.Close() }(*stream)
		*stream = file
	}
	code = cli.Main(args)
	text, err := os.ReadFile(filepath.Join(folder, "stdout"))
	must(t, err)
	return string(text), code
}

var (
	commandInHelp  = regexp.MustCompile(`(?m)^  (\S+)`)
	flagInHelp     = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--\S+)( \S+)?  .*?(?: \(default (.*)\))?$`)
	exitCodeInHelp = regexp.MustCompile(`(?m)^  (\d+) |\((\d+) for `)
)

// describeCommand reads the help of a command and of those below it, as a user would.
func describeCommand(t *testing.T, p *promises, words ...string) {
	help, code := runGale(t, append([]string{"help"}, words...)...)
	name := strings.Join(append([]string{"gale"}, words...), " ")
	if code != 0 {
		t.Fatalf("%s has no help", name)
	}
	section := func(title string) string {
		_, text, _ := strings.Cut(help, "\n"+title+":\n")
		text, _, _ = strings.Cut(text, "\n\n")
		return text
	}
	for line := range strings.Lines(section("Usage")) {
		p.add("%s", strings.TrimSuffix(strings.TrimSpace(line), " [flags]"))
	}
	for _, flag := range flagInHelp.FindAllStringSubmatch(section("Flags")+"\n"+section("Global Flags"), -1) {
		short, long, value, preset := flag[1], flag[2], flag[3], flag[4]
		if value != "" {
			value = " VALUE"
		}
		if preset != "" {
			value += ", by default " + preset
		}
		p.add("%s %s%s", name, long, value)
		if short != "" {
			p.add("%s %s is also %s", name, long, short)
		}
	}
	for _, exit := range exitCodeInHelp.FindAllStringSubmatch(section("Exit codes"), -1) {
		p.add("%s has the exit code %s", name, exit[1]+exit[2])
	}
	for _, command := range commandInHelp.FindAllStringSubmatch(section("Available Commands"), -1) {
		describeCommand(t, p, append(words[:len(words):len(words)], command[1])...)
	}
}

func describeJSONValue(p *promises, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		p.add("%s object", path)
		if strings.HasSuffix(path, ".positions") {
			return // these are the sources' stored formats, with versions of their own
		}
		for key, child := range value {
			describeJSONValue(p, path+"."+key, child)
		}
	case []any:
		p.add("%s array", path)
		for _, child := range value {
			describeJSONValue(p, path+"[]", child)
		}
	case float64:
		p.add("%s number", path)
	default:
		p.add("%s %T", path, value)
	}
}
