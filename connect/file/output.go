package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/durable"
	"github.com/gale/gale/connect/file/internal/table"
	"github.com/gale/gale/internal/cell"
)

const (
	scanSize = 64 << 10
	lockWait = time.Second
)

// output is a file of records, opened for one write. Opening it each time lets it be rotated.
type output struct {
	*os.File
	size int64
}

// withOutput calls use with the file at path, which it makes if need be.
func withOutput(path string, use func(*output) error) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return fileError(path, err)
	}
	defer file.Close() // what matters has been synced
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("not a regular file, so it cannot be synced")
	}
	if err == nil && info.Size() == 0 {
		err = durable.SyncDirectory(path)
	}
	if err == nil {
		err = use(&output{file, info.Size()})
	}
	return fileError(path, err)
}

// append adds text and syncs it, or leaves the file as it was. A failure, such
// as a full disk, is an outage: the records are not to blame.
func (o *output) append(text []byte) error {
	_, err := o.WriteAt(text, o.size)
	if err == nil {
		err = o.Sync()
	}
	if err != nil {
		return gale.Outage(errors.Join(err, o.Truncate(o.size)))
	}
	o.size += int64(len(text))
	return nil
}

func (o *output) cut(size int64) error {
	o.size = size
	return errors.Join(o.Truncate(size), o.Sync())
}

func (o *output) read(from, to int64) ([]byte, error) {
	text := make([]byte, to-from)
	_, err := o.ReadAt(text, from)
	return text, err
}

// headed puts the header before text if the file is empty.
func (w writer[T]) headed(size int64, text []byte) []byte {
	if size > 0 || w.header == nil {
		return text
	}
	return append(table.AppendRow(nil, w.header, w.delimiter), text...)
}

// checkHeader refuses a table that has other columns.
func (w writer[T]) checkHeader(o *output) error {
	if w.header == nil || o.size == 0 {
		return nil
	}
	head, err := o.read(0, min(o.size, scanSize))
	if err != nil {
		return err
	}
	first, _, _ := bytes.Cut(bytes.TrimPrefix(head, []byte("\uFEFF")), []byte("\n"))
	names, _ := cell.Dialect{Delimiter: w.delimiter}.Split(nil, string(bytes.TrimSuffix(first, []byte("\r"))))
	if !slices.EqualFunc(names, w.header, func(a, b string) bool { return plainName(a) == plainName(b) }) {
		return fmt.Errorf("its header is %.200q, not %q; write to another file", first, bytes.TrimSpace(w.headed(0, nil)))
	}
	return nil
}

// plainName leaves out the guard against formulas, which the first release did not give a header.
func plainName(name string) string { return cell.Fold(strings.TrimPrefix(name, "'")) }

// lastBreak returns where the last line that has a break ends.
func (o *output) lastBreak() (int64, error) {
	for end, size := o.size, int64(1); end > 0; end, size = max(end-size, 0), scanSize {
		text, err := o.read(max(end-size, 0), end)
		if at := bytes.LastIndexAny(text, "\r\n"); at >= 0 || err != nil {
			return max(end-size, 0) + int64(at) + 1, err
		}
	}
	return 0, nil
}

// moveAside moves what follows end to a file beside this one, which is no more readable.
func (o *output) moveAside(end int64) error {
	if end == o.size {
		return nil
	}
	torn, err := o.read(end, o.size)
	if err != nil {
		return err
	}
	err = withOutput(durable.Beside(o.Name(), "torn"), func(aside *output) error {
		if err := aside.takeMode(o.Name()); err != nil {
			return err
		}
		return aside.append(append(torn, '\n'))
	})
	if err != nil {
		return err
	}
	return o.cut(end)
}

// takeMode gives the file the permissions of the one at path, if there is one.
func (o *output) takeMode(path string) error {
	theirs, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if ours, err := o.Stat(); err != nil || ours.Mode().Perm() == theirs.Mode().Perm() {
		return err
	}
	return o.Chmod(theirs.Mode().Perm())
}

// appendShared adds lines to a file that other processes may be adding to.
func appendShared(path string, text []byte) error {
	if err := durable.MakeDirectory(path); err != nil {
		return fileError(path, err)
	}
	lock := flock.New(durable.Beside(path, "lock"))
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, time.Millisecond); ctx.Err() != nil && err != nil {
		return gale.Outage(fileError(path, errors.New("another run or component has it locked")))
	} else if err != nil {
		return fileError(path, err)
	}
	defer lock.Close()
	return withOutput(path, func(o *output) error {
		end, err := o.lastBreak()
		if err == nil {
			err = o.moveAside(end) // only gale writes this file, so a crash has left that
		}
		if err != nil {
			return err
		}
		return o.append(text)
	})
}

// fileError names the file, once, and marks a full disk as an outage.
func fileError(path string, err error) error {
	if pathErr, ok := err.(*fs.PathError); ok && pathErr.Path == path { //nolint:errorlint // a wrapper would be lost
		err = pathErr.Err
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("file: %s: %w", path, outageIfFull(err))
}
