package file

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/gale/gale/connect/file/internal/durable"
	"github.com/gale/gale/connect/file/internal/tail"
)

var positionsFormat = durable.Format{Name: "gale file positions", Version: 1}

// positionFile is where a spout keeps its positions.
type positionFile struct {
	path   string
	unlock func() error
	saved  []tail.File
}

func openPositions(path string) (*positionFile, []tail.File, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, nil, fmt.Errorf("file: %w", err)
	}
	p := &positionFile{path: path}
	if p.unlock, err = durable.Lock(path); err != nil {
		return nil, nil, fmt.Errorf("file: %w", err)
	}
	if err = positionsFormat.Load(path, &p.saved); errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	if err == nil {
		err = checkFiles(p.saved)
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("file: positions in %s: %w", path, err), p.close())
	}
	return p, p.saved, nil
}

func checkFiles(files []tail.File) error {
	for i := range files {
		if err := files[i].Check(); err != nil {
			return err
		}
	}
	return nil
}

// paths returns the files that must not be taken for input.
func (p *positionFile) paths() []string {
	return []string{p.path, durable.Beside(p.path, "lock"), durable.Beside(p.path, "new")}
}

func (p *positionFile) save(files []tail.File) error {
	if slices.Equal(files, p.saved) {
		return nil
	}
	if err := positionsFormat.Save(p.path, files); err != nil {
		return fmt.Errorf("file: saving positions: %w", outageIfFull(err))
	}
	p.saved = files
	return nil
}

func (p *positionFile) close() error {
	if p == nil {
		return nil
	}
	return p.unlock()
}
