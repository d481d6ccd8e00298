// Galefull is the benchmark's runner for work that needs connectors or job files.
package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/connect/sqldb"
	"github.com/gale/gale/connect/sqlite"
)

func main() {
	endless := new(endlessJob)
	race.Serve(map[string]func(race.Request) (race.Reply, error){
		race.Job: runJob, race.Start: endless.start, race.Stop: endless.stop,
		race.ExactCount: withSQLite(countBook), race.FileCount: withSQLite(countFile),
		race.Nexmark: withSQLite(runQuery), race.Profiles: withSQLite(updateProfiles), race.KeyCount: withSQLite(countKeys),
		race.LineSpout: tallyWithSpout, race.Scanner: tallyWithScanner,
	})
}

// withSQLite opens the variable "db", or else a new file.
func withSQLite(run func(context.Context, race.Request, *sqldb.DB) (race.Reply, error)) func(race.Request) (race.Reply, error) {
	return func(r race.Request) (race.Reply, error) {
		ctx, path := context.Background(), r.Variables["db"]
		if path == "" {
			dir, err := os.MkdirTemp(".", "run") // the runner's folder is removed with it
			if err != nil {
				return race.Reply{}, err
			}
			path = filepath.Join(dir, "state.db")
		}
		db, err := sqlite.Open(ctx, path)
		if err != nil {
			return race.Reply{}, err
		}
		defer db.Close()
		return run(ctx, r, db)
	}
}
