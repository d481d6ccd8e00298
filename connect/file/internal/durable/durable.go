// Package durable keeps small, versioned files that survive a crash.
package durable

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime"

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

// Save replaces the file at path, all at once, and syncs it.
func (f Format) Save(path string, data any) error {
	body, err := json.Marshal(data)
	if err != nil {
		return err
	}
	text, err := json.Marshal(envelope{f.Name, f.Version, crc32.ChecksumIEEE(body), body})
	if err != nil {
		return err
	}
	file, err := os.Create(Beside(path, "new"))
	if err != nil {
		return err
	}
	_, err = file.Write(append(text, '\n'))
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return SyncDirectory(path)
}

// Load reads what Save wrote.
func (f Format) Load(path string, data any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var stored envelope
	var body bytes.Buffer
	switch err := json.Unmarshal(text, &stored); {
	case err != nil || stored.Format != f.Name || stored.Version < 1:
		return fmt.Errorf("the file is damaged, or does not hold %s; restore it, or name another", f.Name)
	case stored.Version > f.Version:
		return fmt.Errorf("the file has version %d of %s, and this release reads up to %d; upgrade gale", stored.Version, f.Name, f.Version)
	case json.Compact(&body, stored.Data) != nil || crc32.ChecksumIEEE(body.Bytes()) != stored.Sum || json.Unmarshal(stored.Data, data) != nil:
		return errors.New("the file is damaged: its checksum is wrong; restore it, or remove it to start over")
	}
	return nil
}

// Beside returns the name of a hidden file that belongs to the one at path.
func Beside(path, extension string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+"."+extension)
}

// Lock claims path until unlock is called or the process ends. It makes the directory if need be.
func Lock(path string) (unlock func() error, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	lock := flock.New(Beside(path, "lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("%s is %w; stop that one, or name another file", path, ErrLocked)
	}
	return lock.Unlock, err
}

// SyncDirectory makes the name of the file at path durable.
func SyncDirectory(path string) error {
	if runtime.GOOS == "windows" { // which cannot, and journals names by itself
		return nil
	}
	directory, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}
