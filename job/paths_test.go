package job_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gale/gale/job"
)

func TestJobDoesNotReadItsOwnOutput(t *testing.T) {
	inFolder(t)
	for input, want := range map[string]string{
		"out.txt": "writes out.txt", "./o*.txt": "writes out.txt", ".": "writes out.txt", "**/*.txt": "writes out.txt",
		"*.jsonl": `:4: "dead_letters" writes test.dead.jsonl`,
	} {
		_, err := load(t, atLeastOnce+strings.Replace(copying, "in.txt", `"`+input+`"`, 1))
		contains(t, err, want, "also reads")
	}
	_, err := load(t, atLeastOnce+strings.Replace(copying, "in.txt", `"logs/*.txt"`, 1))
	must(t, err)
}

func TestGlobInAFolderWithBrackets(t *testing.T) {
	inFolder(t)
	const folder = "jobs [1] {a}"
	path := filepath.Join(folder, "job.yaml")
	must(t, os.Mkdir(folder, 0o700))
	must(t, os.WriteFile(filepath.Join(folder, "a.log"), []byte("x\n"), 0o600))
	must(t, os.WriteFile(path, []byte(atLeastOnce+strings.Replace(copying, "in.txt", `"*.log"`, 1)), 0o600))
	j, err := job.Load(path)
	must(t, err)
	must(t, j.Run(t.Context()))
	equal(t, sortedLines(t, filepath.Join(folder, "out.txt")), `{"line":"x"}`)
}

func TestFileIsNotTakenForAServer(t *testing.T) {
	inFolder(t)
	for address, want := range map[string]string{
		"./user=1.db": "./user=1.db", "./a=b:c@d.db": "./a=b:c@d.db", "year=2026.db": "year=2026.db",
		"postgresql://u:p@h/db": "PostgreSQL at h/db", "port=1 dbname=db": "PostgreSQL",
		"user=1.db": "", "a=b:c@d.db": "", "mysql://h/db": "",
	} {
		j, err := load(t, "name: a\nguarantee: exactly-once\nstate: "+address+"\n"+copying)
		if want == "" {
			contains(t, err, "begin it with ./")
			continue
		}
		must(t, err)
		equal(t, j.Info().State, want)
	}
}
