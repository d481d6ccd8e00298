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
// If it only reads files to their end and writes no table, it is one-off: each run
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
	case *sqlSettings, *redisSinkSettings:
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
		go func() { done <- copyTo(b.spool, os.Stdin) }() // a read of standard input cannot be interrupted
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
	c.job.resources = append(c.job.resources, func(context.Context) (io.Closer, error) {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return nil, err
		}
		if info, err := os.Stat(path); len(c.belowState) > 0 || errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
			return nil, copyTo(staged, io.MultiReader())
		}
		return nil, copyFile(staged, path)
	})
	c.job.run = func(ctx context.Context) error {
		if err := run(ctx); err != nil {
			return err
		}
		return copyFile(path, staged)
	}
	return staged
}

func copyFile(to, from string) error {
	f, err := os.Open(from)
	if err != nil {
		return fmt.Errorf("job: %w", err)
	}
	defer f.Close()
	return copyTo(to, f)
}

func copyTo(path string, from io.Reader) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err == nil {
		_, err = io.Copy(f, from)
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		return fmt.Errorf("job: %w", err)
	}
	return nil
}
