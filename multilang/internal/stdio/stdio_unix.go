//go:build unix

package stdio

import (
	"os"

	"golang.org/x/sys/unix"
)

func takeStdout() (*os.File, error) {
	private, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_DUPFD_CLOEXEC, unix.Stderr+1)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(private), "stdout"), unix.Dup2(unix.Stderr, unix.Stdout)
}
