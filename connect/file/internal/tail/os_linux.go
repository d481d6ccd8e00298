package tail

import (
	"os"

	"golang.org/x/sys/unix"
)

func openShared(path string) (*os.File, error) { return os.Open(path) }

func identify(file *os.File) (id Identity) {
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) == nil {
		id.Inode = stat.Ino
	}
	var extended unix.Statx_t
	err := unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &extended)
	if err == nil && extended.Mask&unix.STATX_BTIME != 0 {
		id.Born = extended.Btime.Sec*1e9 + int64(extended.Btime.Nsec)
	}
	return id
}
