package main

import (
	"os"
	"regexp"
	"strings"
)

// diskKind is the way in which a disk is made full.
type diskKind string

const (
	tmpfsDisk   diskKind = "a tmpfs in a private mount namespace"
	limitedDisk diskKind = "RLIMIT_FSIZE"
	endlessDisk diskKind = "not available on this system"
)

// disk is the directory with all that a trial's workers write.
type disk struct {
	kind diskKind
	dir  string
}

// shortage says how full a disk gets.
type shortage struct {
	room    int64 // bytes left
	noFiles bool  // no new file can be made
}

func (d disk) open() error {
	if err := os.Mkdir(d.dir, 0o777); err != nil || d.kind != tmpfsDisk {
		return err
	}
	return mountTmpfs(d.dir)
}

func (d disk) fill(p *process, s shortage) error {
	if d.kind == tmpfsDisk {
		return shrinkTmpfs(d.dir, s)
	}
	p.tell(command{FileLimit: s.room})
	return nil
}

func (d disk) free(p *process) error {
	if d.kind == tmpfsDisk {
		return growTmpfs(d.dir)
	}
	p.tell(command{FileLimit: -1})
	return nil
}

// close leaves a copy of the files in the directory if they are to be kept.
func (d disk) close(keep bool) error {
	if d.kind != tmpfsDisk {
		return nil
	}
	if keep {
		if err := os.CopyFS(d.dir+"-copy", os.DirFS(d.dir)); err != nil {
			return err
		}
	}
	return unmount(d.dir)
}

var noRoom = regexp.MustCompile(`no space left|file too large|disk is full|disk I/O error|unable to open database`)

// victim says what a line of the log blames on a full disk, if anything.
func victim(line string) string {
	switch {
	case !noRoom.MatchString(line):
		return ""
	case strings.Contains(line, databaseFile):
		return "SQLite"
	case strings.Contains(line, positionsFile):
		return "positions"
	case strings.Contains(line, lettersFile):
		return "dead letters"
	}
	return "file sinks"
}
