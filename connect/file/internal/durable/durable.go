// Package durable keeps small, versioned files that survive a crash.
package durable

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/gofrs/flock"
)

// ErrLocked matches the error of a Lock that somebody else holds.
var ErrLocked = errors.New("in use by another run or component")

// Format names a kind of stored data.
type Format struct {
	Name    string
	Version int
}

type envelope struct {
	Format  string          `json:"format"`
	Version int             `json:"version"`
	Sum     uint32          `json:"sum"` // CRC-32 of Data without white space
	Data    json.RawMessage `json:"data"`
}

func (f Format) encode(data any) ([]byte, error) {
	body, err := json.Marshal(data)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(envelope{f.Name, f.Version, crc32.ChecksumIEEE(body), body})
	return append(text, '\n'), err
}

func (f Format) write(path string, flag int, data any) error {
	text, err := f.encode(data)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|flag, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Sync(), file.Close())
}

// Save replaces the file at path, all at once, and syncs it.
func (f Format) Save(path string, data any) error {
	if err := f.write(Beside(path, "new"), os.O_CREATE|os.O_TRUNC, data); err != nil {
		return err
	}
	return Rename(Beside(path, "new"), path)
}

// Append adds to a file that exists, and syncs it. After an error, the next write must be a Save.
func (f Format) Append(path string, data any) error { return f.write(path, os.O_APPEND, data) }

// Load reads what Save wrote.
func (f Format) Load(path string, data any) error {
	_, err := f.LoadEach(path, func(stored []byte) error { return json.Unmarshal(stored, data) })
	return err
}

// LoadEach passes on the data of a Save, and of each whole Append after it. It reports whether more can be appended.
func (f Format) LoadEach(path string, take func(data []byte) error) (appendable bool, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return false, err
	}
	for decoder, first := json.NewDecoder(bytes.NewReader(text)), true; ; first = false {
		rest := bytes.TrimLeft(text[decoder.InputOffset():], " \r\n")
		if !first && !bytes.Contains(rest, []byte("\n")) { // the end, or an Append that a crash cut short
			return appendable && len(rest) == 0 && bytes.HasSuffix(text, []byte("\n")), nil
		}
		var stored envelope
		var body bytes.Buffer
		switch err := decoder.Decode(&stored); {
		case err != nil || stored.Format != f.Name || stored.Version < 1:
			return false, fmt.Errorf("the file is damaged, or does not hold %s; restore it, or name another", f.Name)
		case stored.Version > f.Version:
			return false, fmt.Errorf("the file has version %d of %s, and this release reads up to %d; upgrade gale", stored.Version, f.Name, f.Version)
		case json.Compact(&body, stored.Data) != nil || crc32.ChecksumIEEE(body.Bytes()) != stored.Sum || take(stored.Data) != nil:
			return false, errors.New("the file is damaged: its checksum is wrong; restore it, or remove it to start over")
		}
		appendable = stored.Version == f.Version
	}
}

// Beside returns the name of a hidden file that belongs to the one at path.
func Beside(path, extension string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+"."+extension)
}

// Lock claims path until unlock is called or the process ends. It makes the directory if need be.
func Lock(path string) (unlock func() error, err error) {
	if err := MakeDirectory(path); err != nil {
		return nil, err
	}
	lock := flock.New(Beside(path, "lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("%s is %w; stop that one, or name another file", path, ErrLocked)
	}
	return lock.Unlock, err
}

// MakeDirectory makes the directories that the file at path needs, so that they survive a power cut.
func MakeDirectory(path string) error {
	directory := filepath.Dir(path)
	if _, err := os.Stat(directory); !errors.Is(err, fs.ErrNotExist) || directory == path {
		return err
	}
	if err := MakeDirectory(directory); err != nil {
		return err
	}
	if err := os.Mkdir(directory, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDirectory(directory)
}

// Rename gives a file another name in its directory, durably.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return SyncDirectory(to)
}

var syncFile = (*os.File).Sync // tests replace it

// SyncDirectory makes the name of the file at path durable, where the file system can.
func SyncDirectory(path string) error {
	if runtime.GOOS == "windows" { // which cannot, and journals names by itself
		return nil
	}
	directory, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	if err = syncFile(directory); errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EBADF) {
		err = nil
	}
	return errors.Join(err, directory.Close())
}
