package file

import (
	"encoding/json"
	"fmt"

	"github.com/gale/gale/connect/file/internal/tail"
)

const batchVersion = 2

// batchPosition is that of the one partition, since rotation moves content
// between names, or that of one file, which is stored as an entry beside it.
type batchPosition struct {
	Version int   `json:"version"`
	Step    int64 `json:"step,omitempty"`  // counts the parts
	Order   int64 `json:"order,omitempty"` // counts the records
	Known   int   `json:"known,omitempty"` // counts the entries
	// Files has an entry's file. In version 1 the partition had them all.
	Files json.RawMessage `json:"files,omitempty"`
}

func (p batchPosition) files() ([]tail.File, error) {
	switch {
	case p.Version > batchVersion:
		return nil, fmt.Errorf("file: the stored position has version %d, and this release reads up to %d; upgrade gale", p.Version, batchVersion)
	case p.Files == nil && (p.Version == batchVersion || p.Version == 0 && p.Step == 0):
		return nil, nil
	}
	files, err := decodeFiles(p.Files)
	if err != nil {
		return nil, fmt.Errorf("file: the stored position is damaged: %w; restore the store from a backup", err)
	}
	return files, nil
}

func entriesOf(files []tail.File) (map[string]batchPosition, error) {
	entries := make(map[string]batchPosition, len(files))
	for i, file := range files {
		encoded, err := json.Marshal(files[i : i+1])
		if err != nil {
			return nil, err
		}
		entries[fmt.Sprintf("file %08d", file.ID)] = batchPosition{Version: batchVersion, Files: encoded}
	}
	return entries, nil
}
