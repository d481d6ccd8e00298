//go:build !linux && !windows

package tail

import (
	"os"
	"syscall"
)

func openShared(path string) (*os.File, error) { return os.Open(path) }

func identify(file *os.File) (id Identity) {
	if info, err := file.Stat(); err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			id.Inode = stat.Ino
		}
	}
	return id
}

// hasWriter cannot tell on these systems.
func hasWriter(*os.File) bool { return false }

// unlinked reports whether an open file is known to have no name left.
func unlinked(file *os.File) bool {
	var stat syscall.Stat_t
	return syscall.Fstat(int(file.Fd()), &stat) == nil && stat.Nlink == 0
}
