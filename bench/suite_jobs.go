package main

import (
	"context"
	"database/sql"
	"maps"
	"os"
	"path/filepath"

	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/sqlcount"
	"github.com/gale/gale/bench/internal/work"
)

const jobRecords = 2_000_000

// jobInput writes n records into a folder. It returns the job's variables, and for
// each query of the job's database the digest that it must have.
type jobInput func(dir string, n int64) (files map[string]string, answers map[string]work.Digest, err error)

func jobSuites() []suite {
	jobs := &group{"jobs", "**The four jobs, geometric mean**", 3}
	of := func(name, about string, input jobInput) suite {
		file := name + ".yaml"
		return suite{
			name: name, about: about + ", from JSON files into synced SQLite", group: jobs, chart: file,
			prepare: func(ctx context.Context, env *environment) ([]contender, error) {
				return prepareJob(ctx, env, name, input)
			},
			targets: []target{
				{label: "`" + file + "`", metric: recordRate, of: "gale", to: "Flink", atLeast: 2},
				{label: "`" + file + "`", metric: peakMemory, of: "gale", to: "Flink", atMost: 0.25},
			},
		}
	}
	return []suite{
		of("pages", "a count and a sum by page and minute", clickInput(`
			SELECT CAST(substr(page, 4) AS INT), unixepoch(minute) * 1000, clicks, bytes FROM pages`, pageTotals)),
		of("sessions", "visitors' sessions", clickInput(`
			SELECT CAST(substr(visitor, 2) AS INT), CAST(round(unixepoch(first_click, 'subsec') * 1000) AS INT),
				CAST(round(unixepoch(last_click, 'subsec') * 1000) AS INT), clicks FROM sessions`, sessionsOf)),
		of("trending", "the top three pages of sliding windows", clickInput(`
			SELECT unixepoch(window_start) * 1000, place, CAST(substr(page, 4) AS INT), clicks FROM trending`, trendingPages)),
		of("payments", "a left join of orders and payments, and sums by account", paymentInput),
	}
}

func shippedJob(name string) (string, error) {
	root, err := checkout()
	return filepath.Join(root, "examples", "jobs", name+".yaml"), err
}

func prepareJob(ctx context.Context, env *environment, name string, input jobInput) ([]contender, error) {
	path, err := shippedJob(name)
	if err != nil {
		return nil, err
	}
	n := env.size(jobRecords)
	files, answers, err := input(env.dir, n)
	if err != nil {
		return nil, err
	}
	request := race.Request{Work: race.Job, Name: name, Job: path, Variables: files}
	return env.field(ctx, intoSQLite(env, request, func(ctx context.Context, db *sql.DB, reply race.Reply, s sample) error {
		s.record(recordRate, n, reply)
		for query, want := range answers {
			got, err := sqlcount.Digest(ctx, db, query)
			if err == nil {
				err = same(got, want)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}), galeFull, env.flinkJob(name))
}

// intoSQLite returns a turn that gives the variable "db" a new file, and afterwards has check look into it.
func intoSQLite(env *environment, request race.Request, check func(context.Context, *sql.DB, race.Reply, sample) error) turn {
	return func(ctx context.Context, process session, s sample) error {
		dir, err := os.MkdirTemp(env.dir, "run")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		variables := map[string]string{}
		maps.Copy(variables, request.Variables)
		variables["db"] = filepath.Join(dir, "results.db")
		request.Variables = variables
		reply, err := process.call(ctx, request)
		if err != nil {
			return err
		}
		db, err := sql.Open("sqlite", variables["db"])
		if err != nil {
			return err
		}
		defer db.Close()
		return check(ctx, db, reply, s)
	}
}
