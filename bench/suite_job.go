package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gale/gale/connect/sqlite"
	"github.com/gale/gale/job"
)

func init() {
	register(suite{
		name:    "job",
		about:   fmt.Sprintf("examples/jobs/wordcount.yaml and the topology of examples/txwordcount, into SQLite, from a file of %d times the text", sqlCopies),
		prepare: prepareJobRate,
		targets: []target{{metric: wordRate, of: "YAML", to: "Go", atLeast: 0.5}},
	})
}

func prepareJobRate(_ context.Context, env *environment) ([]contender, error) {
	input, err := repeatInFile(env, sqlCopies)
	if err != nil {
		return nil, err
	}
	root, err := checkout()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(root, "examples", "jobs", "wordcount.yaml")
	yaml := contender{"YAML", func(ctx context.Context, s *sample) error {
		dir, err := os.MkdirTemp(env.dir, "job")
		if err != nil {
			return err
		}
		database := filepath.Join(dir, "counts.db")
		j, err := job.Load(path, job.Set("input", input.path), job.Set("db", database))
		if err != nil {
			return err
		}
		return s.measure(wordRate, input.words, func() error { return j.Run(ctx) }, func() error {
			db, err := sqlite.Open(ctx, database, sqlite.ReadOnly())
			if err != nil {
				return err
			}
			defer db.Close()
			return verifyTable(ctx, db, input.text)
		})
	}}
	return []contender{sqlRate("Go", input, newSQLite(env)), yaml}, nil
}
