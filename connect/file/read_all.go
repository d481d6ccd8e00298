package file

import (
	"context"
	"errors"
	"io"
	"math"
	"os"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/tail"
)

// Ending says what the end of a file shows of whether its writer had finished.
type Ending struct {
	Unbroken bool // its last line has no line break
	Open     bool // a process has it open for writing, which is known on Linux only
}

// ReadAll gives each record of one file to use, outside any topology, as for a table
// to look things up in. It stops at an error of use, and with a [*RecordError] at a record that cannot be read.
func ReadAll[T any](ctx context.Context, path string, format Format[T], use func(Record[T]) error, options ...Option) (end Ending, _ error) {
	s := newSettings(options)
	config, err := readerConfig(s, format, []string{path}, gale.Task{})
	if err != nil {
		return end, err
	}
	if info, err := os.Stat(path); err != nil {
		return end, err
	} else if !info.Mode().IsRegular() {
		return end, &os.PathError{Op: "read", Path: path, Err: errors.New("not a regular file")}
	}
	config.Follow, config.Report, end.Open = false, func(error) {}, tail.HasWriter(path)
	reader, err := tail.Open(ctx, config, nil)
	if err != nil {
		return end, err
	}
	defer reader.Close()
	d := decoder[T]{format: format, maxSize: s.maxSize}
	for ctx.Err() == nil {
		b, err := reader.Next(math.MaxInt32)
		if errors.Is(err, io.EOF) {
			return end, nil
		} else if err != nil {
			return end, err
		} else if b == nil {
			continue
		}
		end.Unbroken = b.File.Mark.Unended.Length > 0
		for i := range b.Records {
			r, err := d.reread(b, i)
			if err == nil {
				err = use(r)
			}
			if err != nil && !errors.Is(err, errNoRecord) {
				return end, err
			}
		}
	}
	return end, ctx.Err()
}
