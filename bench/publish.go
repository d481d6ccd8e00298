package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const figuresHead = `# Figures

` + "`go run ./bench -publish docs`" + ` writes this page. Each figure is a median, with
(lowest - highest). [Performance](performance.md) has the method, and what the figures mean.
`

// outcome is a suite that has run.
type outcome struct {
	suite
	results []result
}

// publish rewrites the outcomes' sections of figures.md, and keeps those of other suites.
func publish(dir, conditions string, outcomes []outcome) error {
	path := filepath.Join(dir, "figures.md")
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	sections := map[string]string{}
	for _, section := range strings.Split(strings.ReplaceAll(string(old), "\r\n", "\n"), "\n## ")[1:] {
		if name, _, _ := strings.Cut(section, "\n"); suites[name].name != "" {
			sections[name] = section
		}
	}
	for _, o := range outcomes {
		figures, verdicts := tables(o.results, o.targets)
		sections[o.name] = fmt.Sprintf("%s\n\n%s%s.\n\n%s\n%s\n%s\n", o.name, strings.ToUpper(o.about[:1]), o.about[1:],
			markdown(figures), markdown(slices.Insert(verdicts, 0, []string{"", "Figure", "Verdict"})), conditions)
	}
	page := figuresHead
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		page += "\n## " + sections[name]
	}
	if err := errors.Join(os.MkdirAll(filepath.Join(dir, "images"), 0o777), os.WriteFile(path, []byte(page), 0o666)); err != nil {
		return err
	}
	if chart := drawChart(outcomes); chart != "" {
		return os.WriteFile(filepath.Join(dir, "images", "race.svg"), []byte(chart), 0o666)
	}
	return nil
}

func markdown(rows [][]string) string {
	var table strings.Builder
	for i, row := range rows {
		table.WriteString("| " + strings.Join(row, " | ") + " |\n")
		if i == 0 {
			table.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return table.String()
}
