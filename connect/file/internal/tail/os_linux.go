package tail

import (
	"errors"
	"os"
	"slices"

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

// hasWriter reports whether some process is known to have the file open for
// writing. The kernel then refuses a lease, which only the file's owner may ask for.
func hasWriter(file *os.File) bool {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // at the latest it ends with the descriptor
	}
	// A network file system refuses any lease that its server has not granted.
	var system unix.Statfs_t
	return errors.Is(err, unix.EAGAIN) && unix.Fstatfs(int(file.Fd()), &system) == nil &&
		!slices.Contains([]uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}, uint32(system.Type))
}

// unlinked reports whether an open file is known to have no name left.
func unlinked(file *os.File) bool {
	var stat unix.Stat_t
	return unix.Fstat(int(file.Fd()), &stat) == nil && stat.Nlink == 0
}
