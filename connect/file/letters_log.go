package file

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/durable"
	"github.com/gale/gale/connect/letter"
	"github.com/gale/gale/txn"
)

// ReadLetters shows visit each open letter in a file of [DeadLetterHandler] or
// [DeadLetterCommitter]. It writes nothing, and a missing file has none.
//
// For a committer's file give the lanes of its topology, read before this call.
// What a batch has written that they do not show as committed is left out.
func ReadLetters(path string, lanes []txn.LaneState, visit func(letter.Letter)) error {
	log, err := openLetters(path, lanes)
	if log == nil {
		return fileError(path, err)
	}
	defer log.Close()
	return fileError(path, log.eachOpen(func(l *letter.Letter, _ string) {
		if l != nil {
			visit(*l)
		}
	}))
}

// RewriteLetters leaves in the file only the open letters for which keep returns
// true, as keep has left them. It replaces the file all at once. Lanes are as for
// [ReadLetters]. While a batch is being written the error is a [gale.Outage].
func RewriteLetters(path string, lanes []txn.LaneState, keep func(*letter.Letter) bool) error {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	unlock, err := durable.Lock(path)
	if errors.Is(err, durable.ErrLocked) {
		return gale.Outage(fmt.Errorf("file: %w", err))
	} else if err != nil {
		return fileError(path, err)
	}
	defer unlock() //nolint:errcheck // the lock goes with its descriptor
	log, err := openLetters(path, lanes)
	if log == nil {
		return fileError(path, err)
	}
	defer log.Close()
	if log.provisional {
		return gale.Outage(fileError(path, errors.New("its last batch is not committed; if the job is not running, run it first")))
	}
	return fileError(path, log.rewrite(keep))
}

// letterLog is a file of letters, up to where it is committed.
type letterLog struct {
	*os.File
	info        fs.FileInfo
	size        int64
	provisional bool
}

// openLetters returns nil for a file that is missing.
func openLetters(path string, lanes []txn.LaneState) (*letterLog, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	// The size comes first: a receipt is stored before the bytes that it covers.
	info, err := file.Stat()
	var last receipt
	if err == nil {
		err = receiptFormat.Load(receiptPath(path), &last)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(err, file.Close())
	}
	log := &letterLog{File: file, info: info, size: info.Size()}
	if slices.ContainsFunc(lanes, func(s txn.LaneState) bool { return s.Lineage == last.Lineage && s.TxID < last.TxID }) {
		log.size, log.provisional = min(log.size, last.Start), true
	}
	return log, nil
}

// each shows visit every line. Its letter is nil if it is none, as when a crash has torn it.
func (f *letterLog) each(visit func(l *letter.Letter, line string)) error {
	lines := bufio.NewScanner(io.NewSectionReader(f, 0, f.size))
	lines.Buffer(nil, math.MaxInt32)
	for lines.Scan() {
		line := lines.Text()
		stored, err := parseStoredLetter(line)
		switch {
		case stored.Version > letter.Version:
			return err
		case err != nil:
			visit(nil, line)
		default:
			visit(stored.letter(line), line)
		}
	}
	return lines.Err()
}

func (f *letterLog) eachOpen(visit func(l *letter.Letter, line string)) error {
	log := letter.Log{}
	err := f.each(func(l *letter.Letter, _ string) {
		if l != nil {
			log.Add(*l)
		}
	})
	if err != nil {
		return err
	}
	return f.each(func(l *letter.Letter, line string) {
		if l == nil || log.Take(*l) {
			visit(l, line)
		}
	})
}

func (s storedLetter) letter(line string) *letter.Letter {
	l := &letter.Letter{
		ID: s.ID, Time: s.Time, Topology: s.Topology, Component: s.Component, Stream: s.Stream, Origin: s.Origin,
		Cause: s.Cause, Attempts: s.Attempts, Value: s.Text + string(s.Bytes), Replay: s.Replay, Closed: s.Closed, Old: s.Version == 1,
	}
	if l.Old {
		l.ID = letter.IDOf(line)
	}
	var text string
	if strings.HasPrefix(string(s.Value), `"`) && json.Unmarshal(s.Value, &text) == nil {
		l.Value = text
	} else if len(s.Value) > 0 {
		l.Value = s.Value
	}
	return l
}

func (f *letterLog) rewrite(keep func(*letter.Letter) bool) error {
	path, err := filepath.EvalSymlinks(f.Name())
	if err != nil {
		return err
	}
	next, err := os.CreateTemp(filepath.Dir(path), filepath.Base(durable.Beside(path, "new")))
	if err != nil {
		return err
	}
	defer os.Remove(next.Name()) // it has been renamed, unless there is an error already
	w := bufio.NewWriter(next)
	var encodeErr error
	err = f.eachOpen(func(l *letter.Letter, line string) {
		text := []byte(line + "\n")
		if l != nil && !keep(l) {
			return
		} else if l != nil && !l.Old && encodeErr == nil {
			text, encodeErr = appendLetter(nil, l.Dead())
		}
		_, _ = w.Write(text) // Flush returns the error
	})
	// Windows cannot replace a file that is open.
	err = errors.Join(err, encodeErr, w.Flush(), next.Chmod(f.info.Mode().Perm()), next.Sync(), next.Close(), f.Close())
	if err == nil {
		err = os.Rename(next.Name(), path)
	}
	if err != nil {
		return err
	}
	return durable.SyncDirectory(path)
}
