package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The files of the folder that -publish names. The record has every round, and the others are made from it.
const (
	recordFile = "performance.json"
	pageFile   = "performance.md"
	chartFile  = "images/race.svg"

	// The table stands between two of these.
	tableMark = "<!--table-->\n"
)

func readRecord(dir string) (outcomes, error) {
	all, path := outcomes{}, filepath.Join(dir, recordFile)
	content, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(content, &all)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("-publish: %s: %w; mend or delete it", path, err)
	}
	maps.DeleteFunc(all, func(name string, _ outcome) bool { return !slices.Contains(suiteNames(), name) })
	return all, nil
}

// publish replaces one suite's figures, and keeps those of the others.
func publish(dir, suite string, o outcome) error {
	all, err := readRecord(dir)
	if err != nil {
		return err
	}
	all[suite] = o
	files, err := all.files(dir)
	if err != nil {
		return err
	}
	for name, content := range files {
		path := filepath.Join(dir, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666))
	}
	return err
}

// files returns what the folder's files must hold.
func (all outcomes) files(dir string) (map[string]string, error) {
	path := filepath.Join(dir, pageFile)
	page, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("-publish: %w", err)
	}
	parts := strings.Split(strings.ReplaceAll(string(page), "\r\n", "\n"), tableMark)
	if len(parts) != 3 {
		return nil, fmt.Errorf("-publish: %s needs two lines %s, for the table to stand between", path, strings.TrimSpace(tableMark))
	}
	parts[1] = "\n" + markdown(all.table()) + "\n" + all.conditions() + "\n"

	var lines []string // one for each suite, so that a change shows which has run
	for _, name := range slices.Sorted(maps.Keys(all)) {
		encoded, err := json.Marshal(all[name])
		if err != nil {
			return nil, err
		}
		lines = append(lines, fmt.Sprintf("%q: %s", name, encoded))
	}
	return map[string]string{
		recordFile: "{\n" + strings.Join(lines, ",\n") + "\n}\n",
		pageFile:   strings.Join(parts, tableMark),
		chartFile:  all.chart(),
	}, nil
}

// conditions gives those of the first suite, and names the suites that had others.
func (all outcomes) conditions() (text string) {
	var distinct []string
	names := map[string][]string{}
	for _, s := range suites {
		if o, ran := all[s.name]; ran {
			if names[o.Conditions] == nil {
				distinct = append(distinct, o.Conditions)
			}
			names[o.Conditions] = append(names[o.Conditions], "`"+s.name+"`")
		}
	}
	for i, conditions := range distinct {
		if i > 0 {
			text += "For " + strings.Join(names[conditions], ", ") + ": "
		}
		text += conditions + "\n"
	}
	return text
}

func markdown(rows [][]string) string {
	var table strings.Builder
	for i, row := range rows {
		table.WriteString("|" + strings.Join(row, "|") + "|\n")
		if i == 0 {
			table.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return table.String()
}
