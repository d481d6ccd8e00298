package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
)

// bag counts how often each item is there.
type bag map[item]int64

// results reads what the workers left on a disk. It parses files itself, so a fault of gale's reader cannot hide one of its writer.
type results struct {
	dir string
	db  *sqldb.DB
}

func openResults(dir string) (results, error) {
	db, err := sqlite.Open(context.Background(), filepath.Join(dir, databaseFile), sqlite.ReadOnly())
	if err != nil {
		return results{}, err
	}
	var verdict string
	if err = db.SQL().QueryRow("PRAGMA quick_check").Scan(&verdict); err != nil || verdict != "ok" {
		return results{}, errors.Join(fmt.Errorf("%w: %s: %s", errGarbled, databaseFile, verdict), err, db.Close())
	}
	return results{dir, db}, nil
}

func (r results) ofSink(n *node) (bag, error) {
	switch n.kind {
	case jsonSink:
		return r.ofFile(n.name, "", func(line string) (v item, err error) { return v, json.Unmarshal([]byte(line), &v) })
	case csvSink:
		return r.ofFile(n.name, "id,path\n", func(line string) (item, error) {
			id, path, _ := strings.Cut(line, ",")
			number, err := strconv.ParseInt(id, 10, 64)
			return item{ID: number, Path: path}, err
		})
	case upsertSink:
		return r.ofQuery("SELECT id, path, n FROM " + n.name)
	}
	return r.ofQuery("SELECT id, path, 1 FROM " + n.name)
}

func (r results) letters(inSQL bool) (bag, error) {
	if inSQL {
		return r.ofQuery("SELECT substr(value, length('bad record ') + 1), '', 1 FROM " + lettersTable)
	}
	return r.ofFile(lettersFile, "", func(line string) (item, error) {
		var letter struct {
			Text  string
			Value struct{ Value item }
		}
		err := json.Unmarshal([]byte(line), &letter)
		if err == nil && letter.Text != "" {
			_, err = fmt.Sscanf(letter.Text, badRecord, &letter.Value.Value.ID)
		}
		return letter.Value.Value, err
	})
}

func (r results) ofFile(name, header string, parse func(string) (item, error)) (bag, error) {
	content, err := os.ReadFile(filepath.Join(r.dir, name))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	text, headed := strings.CutPrefix(string(content), header)
	if !headed && text != "" {
		return nil, fmt.Errorf("%w: %s has no header", errGarbled, name)
	}
	found := bag{}
	for line := range strings.Lines(text) {
		line, whole := strings.CutSuffix(line, "\n")
		v, err := parse(line)
		if err != nil || !whole {
			return nil, fmt.Errorf("%w: %s has the line %.200q", errGarbled, name, line)
		}
		found[v]++
	}
	return found, nil
}

func (r results) ofQuery(query string) (bag, error) {
	rows, err := r.db.SQL().Query(query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	found := bag{}
	for rows.Next() {
		var v item
		var n int64
		if err := rows.Scan(&v.ID, &v.Path, &n); err != nil {
			return nil, err
		}
		found[v] += n
	}
	return found, rows.Err()
}
