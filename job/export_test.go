package job

import (
	"context"

	"github.com/gale/gale/connect/sqldb"
)

var LoadText = load

// OpenDatabase opens the database of the job's state for reading.
func (j *Job) OpenDatabase(ctx context.Context) (*sqldb.DB, error) {
	opened, err := j.openStore(ctx, readOnly)
	db, _ := opened.(*sqldb.DB)
	return db, err
}
