package job

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/txn"
)

// Stateful bolts work in batches, so an at-least-once job that has one is raised.
// If it only reads files to their end and writes no table and no webhook, it is one-off: each run
// takes all the input, keeps its state in memory, and closes every window.

// forState returns the builder for a job with these components.
func (b *builder) forState(all []*component) *builder {
	at := slices.IndexFunc(all, (*component).keepsState)
	if at < 0 || b.exact || b.settings.Guarantee == "" || b.settings.State != nil {
		return b
	}
	b.all, b.adder = all, all[at]
	if slices.ContainsFunc(all, (*component).needsStoredState) || b.settings.Cluster != nil {
		return b.raised()
	}
	b.settings.Guarantee = exactlyOnce
	once := newBuilder(b.Decoder, b.settings, b.dir, b.logger)
	once.raisedBy, once.oneOff, once.job.info.ExactlyOnce = b.adder, true, false
	once.scratch = filepath.Join(os.TempDir(), "gale-"+rand.Text())
	return once
}

func (c *component) needsStoredState() bool {
	switch s := c.own.(type) {
	case *fileSpoutSettings:
		return s.Follow || s.Positions != ""
	case *sqlSettings, *redisSinkSettings, *httpSettings:
		return true
	}
	return c.spout != nil
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

// commitInMemory gives each run of a one-off job a new store, and a private folder.
func (b *builder) commitInMemory() {
	b.job.resources = append(b.job.resources, func(context.Context) (io.Closer, error) {
		memory := txn.NewMemoryStore()
		for _, spout := range engine.Slots[txn.Store]((*engine.Topology)(b.t)) {
			spout.Set((*engine.Topology)(b.t), memory)
		}
		return closerFunc(func() error { return os.RemoveAll(b.scratch) }), os.Mkdir(b.scratch, 0o700)
	})
}

// spoolStdin returns the file that has all of standard input, since a batch may have to be read again.
func (b *builder) spoolStdin() string {
	b.spool = filepath.Join(b.scratch, "stdin")
	b.job.resources = append(b.job.resources, func(ctx context.Context) (io.Closer, error) {
		done := make(chan error, 1)
		go func() { // a read of standard input cannot be interrupted
			_, err := appendAll(b.spool, os.Stdin)
			done <- err
		}()
		select {
		case err := <-done:
			return nil, err
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	})
	return b.spool
}

// stageFile returns where a one-off job writes until it has finished, so that one that fails
// leaves the file as it was. The results of stateful bolts replace the file, and other records add to it.
func (c *component) stageFile(path string) string {
	staged, run := filepath.Join(c.scratch, fmt.Sprint("out-", slices.Index(c.all, c))), c.job.run
	replaces, had := len(c.belowState) > 0, int64(0)
	c.job.resources = append(c.job.resources, func(context.Context) (_ io.Closer, err error) {
		// What is there decides on a CSV file's header.
		if info, missing := os.Stat(path); !replaces && missing == nil && info.Mode().IsRegular() {
			had, err = appendFile(staged, path, 0)
		} else {
			had, err = appendAll(staged, io.MultiReader())
		}
		return nil, errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o777))
	})
	c.job.run = func(ctx context.Context) (err error) {
		if err := run(ctx); err != nil {
			return err
		}
		if info, missing := os.Stat(path); replaces && missing == nil && info.Mode().IsRegular() {
			err = replaceFile(path, staged, info.Mode().Perm())
		} else {
			_, err = appendFile(path, staged, had)
		}
		if err != nil {
			return fmt.Errorf("job: bolt %q: %w", c.name, err)
		}
		return nil
	}
	return staged
}

// replaceFile changes a file all at once, or not at all.
func replaceFile(path, with string, mode fs.FileMode) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	next, err := os.CreateTemp(filepath.Dir(path), ".gale-*")
	if err != nil {
		return err
	}
	defer os.Remove(next.Name())
	_, err = appendFile(next.Name(), with, 0)
	if err = errors.Join(err, next.Sync(), next.Close(), os.Chmod(next.Name(), mode)); err != nil {
		return err
	}
	return os.Rename(next.Name(), path)
}

func appendFile(to, from string, offset int64) (int64, error) {
	f, err := os.Open(from)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return appendAll(to, io.NewSectionReader(f, offset, 1<<62))
}

func appendAll(path string, from io.Reader) (int64, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return 0, err
	}
	n, err := io.Copy(f, from)
	return n, errors.Join(err, f.Close())
}
