package file

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/durable"
)

var writeFormat = durable.Format{Name: "gale file write", Version: 1}

// pendingWrite is stored beside a file while a sink writes to it. Only that
// tells a record that a crash has cut short from a last row that somebody typed.
type pendingWrite struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
}

// sinkFile is the file that a sink's tasks take turns at.
type sinkFile[T any] struct {
	path       string
	draft      string    // where a replacing sink writes
	writer     writer[T] // for its header
	unlock     func() error
	logger     *slog.Logger
	incomplete atomic.Bool

	mu      sync.Mutex
	printed bool // the header is on standard output
}

func openSinkFile[T any](task gale.Task, w writer[T], path string, replace bool) (_ *sinkFile[T], err error) {
	f := &sinkFile[T]{path: path, writer: w, logger: loggerOf(task)}
	if path == stdout {
		return f, nil
	}
	if target, err := filepath.EvalSymlinks(path); err == nil && replace {
		f.path = target // the link stays
	}
	if f.unlock, err = durable.Lock(f.path); err != nil {
		return nil, fmt.Errorf("file: %w", err)
	}
	if replace {
		err = f.beginDraft()
	} else if err = withOutput(path, f.mend); err == nil {
		err = f.append(nil)
	}
	if err != nil {
		return nil, errors.Join(err, f.unlock())
	}
	return f, nil
}

func (f *sinkFile[T]) beginDraft() error {
	if info, err := os.Stat(f.path); err == nil && !info.Mode().IsRegular() {
		return fileError(f.path, errors.New("not a regular file, so it cannot be replaced"))
	}
	f.draft = durable.Beside(f.path, "new")
	return withOutput(f.draft, func(o *output) error {
		if err := errors.Join(o.cut(0), o.takeMode(f.path)); err != nil {
			return err
		}
		return o.append(f.writer.headed(0, nil))
	})
}

func (f *sinkFile[T]) notePath() string { return durable.Beside(f.path, "write") }

// mend moves aside the part of a record that a crash has left, and checks the header.
func (f *sinkFile[T]) mend(o *output) error {
	var last pendingWrite
	// A note that is not whole was never followed by its write.
	if writeFormat.Load(f.notePath(), &last) == nil && last.Start >= 0 && last.Start < o.size && o.size < last.End {
		text, err := o.read(last.Start, o.size)
		if err != nil {
			return err
		}
		end, quoted := last.Start, false
		for i, c := range text {
			if quoted = quoted != (c == '"' && f.writer.header != nil); c == '\n' && !quoted {
				end = last.Start + int64(i) + 1
			}
		}
		if end < o.size {
			f.logger.Warn("a crash left an unfinished record, which is moved aside", "file", f.path, "to", durable.Beside(f.path, "torn"))
		}
		if err := o.moveAside(end); err != nil {
			return err
		}
	}
	if err := os.Remove(f.notePath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return f.writer.checkHeader(o)
}

func (f *sinkFile[T]) append(text []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.draft != "" {
		return withOutput(f.draft, func(o *output) error { return o.append(text) })
	}
	return withOutput(f.path, func(o *output) error {
		text := f.writer.headed(o.size, text)
		if len(text) == 0 {
			return nil
		}
		if last, err := o.read(max(o.size-1, 0), o.size); err != nil {
			return err
		} else if len(last) > 0 && last[0] != '\n' && last[0] != '\r' {
			text = append([]byte("\n"), text...)
		}
		if err := f.note(pendingWrite{o.size, o.size + int64(len(text))}); err != nil {
			return err
		}
		if err := o.append(text); err != nil {
			return err
		}
		_ = os.Truncate(f.notePath(), 0) // if it stays, it describes a write that is whole
		return nil
	})
}

func (f *sinkFile[T]) note(w pendingWrite) error {
	err := os.Truncate(f.notePath(), 0)
	if errors.Is(err, fs.ErrNotExist) {
		err = withOutput(f.notePath(), func(*output) error { return nil })
	}
	if err != nil {
		return err
	}
	return writeFormat.Append(f.notePath(), w)
}

// print returns how much of text it has written to standard output.
func (f *sinkFile[T]) print(text []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if header := f.writer.headed(0, nil); !f.printed && header != nil {
		if _, err := os.Stdout.Write(header); err != nil {
			return 0, fileError("standard output", err)
		}
	}
	f.printed = true
	n, err := os.Stdout.Write(text)
	return n, fileError("standard output", err)
}

func (f *sinkFile[T]) Close() (err error) {
	switch {
	case f.path == stdout:
		return nil
	case f.draft == "":
		if info, err := os.Stat(f.notePath()); err == nil && info.Size() == 0 {
			_ = os.Remove(f.notePath()) // an empty one does no harm
		}
	case f.incomplete.Load():
		f.logger.Warn("the run did not finish, so its output does not replace the file", "file", f.path, "output", f.draft)
	default:
		err = durable.Rename(f.draft, f.path)
	}
	return errors.Join(fileError(f.path, err), f.unlock())
}
