package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// trial runs one design through several lives on the same files, and checks what they leave.
type trial struct {
	seed     uint64
	batches  bool
	endure   time.Duration // if set, the first life lasts so long, and its memory is watched
	patience time.Duration
	diskKind diskKind
	defect   defect
	dir      string

	input  input
	disk   disk
	log    *os.File
	lives  int
	counts tally
	memory string
}

func (t *trial) design() *design { return newDesign(t.seed, t.batches, t.endure > 0) }

func (t *trial) run(scripts []script) (err error) {
	t.counts = tally{}
	t.input.dir, t.disk = filepath.Join(t.dir, "input"), disk{t.diskKind, filepath.Join(t.dir, "disk")}
	if err := errors.Join(os.MkdirAll(t.input.dir, 0o777), t.disk.open()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.disk.close(err != nil)) }()
	if t.log, err = os.Create(filepath.Join(t.dir, "log")); err != nil {
		return err
	}
	defer t.log.Close()

	for _, s := range scripts {
		if s.newFile {
			t.input.file++
		}
		if err := t.input.add(s.records); err != nil {
			return err
		}
		t.lives++
		if err := (&life{trial: t, script: s}).run(); err != nil {
			return fmt.Errorf("life %d: %w", t.lives, err)
		}
	}
	t.counts[countRecords], t.counts[countLives] = t.input.records, int64(t.lives)
	return errors.Join(t.countVictims(), t.design().check(t.disk.dir, t.input.records, t.counts))
}

func (t *trial) countVictims() error {
	log, err := os.ReadFile(t.log.Name())
	for line := range strings.Lines(string(log)) {
		if v := victim(line); v != "" {
			t.counts["full disk errors logged: "+v]++
		}
	}
	return err
}
