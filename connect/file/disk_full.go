package file

import (
	"errors"
	"runtime"
	"syscall"

	"github.com/gale/gale"
)

// outageIfFull marks an error that will pass when the disk has room again.
// Making a file, even an empty one, needs room as much as writing does.
func outageIfFull(err error) error {
	const handleDiskFull, diskFull, quotaExceeded = 39, 112, 1295 // on Windows
	errno, _ := errors.AsType[syscall.Errno](err)
	if errno == syscall.ENOSPC || errno == syscall.EDQUOT || errno == syscall.EFBIG ||
		runtime.GOOS == "windows" && (errno == handleDiskFull || errno == diskFull || errno == quotaExceeded) {
		return gale.Outage(err)
	}
	return err
}
