package file

import (
	"errors"
	"io/fs"
	"syscall"
	"testing"

	"github.com/gale/gale"
)

func TestNoRoomForANewFileIsAnOutage(t *testing.T) {
	for errno, want := range map[syscall.Errno]bool{syscall.ENOSPC: true, syscall.EDQUOT: true, syscall.EACCES: false} {
		if err := fileError("out", &fs.PathError{Op: "open", Path: "out", Err: errno}); errors.Is(err, gale.ErrOutage) != want {
			t.Errorf("%v is an outage: %v, want %v", err, !want, want)
		}
	}
}
