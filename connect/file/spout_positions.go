package file

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/gale/gale/connect/file/internal/durable"
	"github.com/gale/gale/connect/file/internal/tail"
)

// positionsFormat has all positions on its first line, and on each further one those that have changed.
var positionsFormat = durable.Format{Name: "gale file positions", Version: 2}

// spareEntries is how many outdated positions a file may have beyond as many as are current.
const spareEntries = 100

// positionSet has positions by their ids.
type positionSet map[int64]tail.File

func (s positionSet) add(files ...tail.File) {
	for _, file := range files {
		s[file.ID] = file
	}
}

func (s positionSet) list() []tail.File { return slices.SortedFunc(maps.Values(s), tail.Compare) }

func decodeFiles(stored []byte) (files []tail.File, err error) {
	err = json.Unmarshal(stored, &files)
	for i := range files {
		err = cmp.Or(err, files[i].Check())
	}
	return files, err
}

// positionFile is where a spout keeps its positions.
type positionFile struct {
	path       string
	unlock     func() error
	current    positionSet
	unsaved    positionSet
	entries    int // in the file
	appendable bool
}

func openPositions(path string) (*positionFile, []tail.File, error) {
	unlock, err := durable.Lock(absolute(path))
	if err != nil {
		return nil, nil, fmt.Errorf("file: %w", err)
	}
	p, err := loadPositions(path)
	if err != nil {
		return nil, nil, errors.Join(err, unlock())
	}
	p.unlock = unlock
	return p, p.current.list(), nil
}

func loadPositions(path string) (_ *positionFile, err error) {
	p := &positionFile{path: absolute(path), current: positionSet{}, unsaved: positionSet{}}
	p.appendable, err = positionsFormat.LoadEach(p.path, func(stored []byte) error {
		files, err := decodeFiles(stored)
		p.current.add(files...)
		p.entries += len(files)
		return err
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("file: positions in %s: %w", p.path, err)
	}
	return p, nil
}

// paths returns the files that must not be taken for input.
func (p *positionFile) paths() []string {
	return []string{p.path, durable.Beside(p.path, "lock"), durable.Beside(p.path, "new")}
}

// save stores those of the positions that have changed, and any that an earlier call could not.
func (p *positionFile) save(files []tail.File) error {
	for _, file := range files {
		if p.current[file.ID] != file {
			p.current[file.ID], p.unsaved[file.ID] = file, file
		}
	}
	if len(p.unsaved) == 0 {
		return nil
	}
	p.entries += len(p.unsaved)
	if p.appendable = p.appendable && p.entries <= 2*len(p.current)+spareEntries && positionsFormat.Append(p.path, p.unsaved.list()) == nil; !p.appendable {
		if err := positionsFormat.Save(p.path, p.current.list()); err != nil {
			return fmt.Errorf("file: saving positions: %w", outageIfFull(err))
		}
		p.entries, p.appendable = len(p.current), true
	}
	p.unsaved = positionSet{}
	return nil
}

func (p *positionFile) close() error {
	if p == nil {
		return nil
	}
	return p.unlock()
}
