package lookup

import (
	"context"
	"os"
	"time"

	"github.com/gale/gale/internal/backoff"
)

const (
	// stillTime is how long a file must have been left alone before it is read.
	stillTime = 500 * time.Millisecond
	// Records wait this long for a file to be finished, and a run that has no earlier version longer.
	patience, firstPatience = 2 * time.Second, 30 * time.Second
	// restFactor keeps the reading of a table to a small part of a job's time.
	restFactor = 10
	glanceRest = time.Millisecond
	queryRest  = time.Second
	queryLimit = 20 * time.Second // for a refresh, which records wait for
)

// File returns a source that reads a file whenever its size, its time or its identity has changed.
func File(path string, read func(context.Context) (*Content, error)) Source {
	var known os.FileInfo
	wait := firstPatience
	return func(ctx context.Context) (*Content, time.Duration, error) {
		for start := time.Now(); ; {
			before, err := os.Stat(path)
			if err != nil {
				known = nil
				return nil, glanceRest, err
			} else if same(known, before) {
				return nil, max(glanceRest, restFactor*time.Since(start)), nil
			}
			late := time.Since(start) >= wait
			if age := time.Since(before.ModTime()).Abs(); age >= stillTime || late {
				content, err := read(ctx)
				after, _ := os.Stat(path) // without it the file has changed
				if finished := same(before, after) && (content == nil || !content.Open); ctx.Err() != nil {
					return nil, 0, ctx.Err()
				} else if finished && age >= stillTime {
					known, wait = before, patience
					return content, glanceRest, err
				} else if late {
					if known, wait = nil, patience; content != nil {
						content.Open = true
					}
					return content, restFactor * min(time.Since(start), patience), err
				}
			}
			if err := backoff.Sleep(ctx, stillTime/5); err != nil {
				return nil, 0, err
			}
		}
	}
}

func same(a, b os.FileInfo) bool {
	return a != nil && b != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

// Query returns a source that reads a table again and again, since nothing says when it has changed.
func Query(read func(context.Context) (*Content, error)) Source {
	first := true
	return func(ctx context.Context) (*Content, time.Duration, error) {
		if !first {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, queryLimit)
			defer cancel()
		}
		start := time.Now()
		content, err := read(ctx)
		first = false
		return content, max(queryRest, restFactor*time.Since(start)), err
	}
}
