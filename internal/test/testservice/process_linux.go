package testservice

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

func attributes(cmd *exec.Cmd) *syscall.SysProcAttr {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	return cmd.SysProcAttr
}

func signalWhenOrphaned(cmd *exec.Cmd, signal os.Signal) {
	attributes(cmd).Pdeathsig = signal.(syscall.Signal)
}

// account is another user to run a server as. A nil one is our own.
type account syscall.Credential

// leaveRoot hands dir over to the named user and returns that account, if we
// are root. Otherwise it returns nil.
func leaveRoot(name, dir string) (*account, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	u, err := user.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("the server refuses to run as root and needs another user: %w", err)
	}
	uid, _ := strconv.Atoi(u.Uid) // always decimal on Linux
	gid, _ := strconv.Atoi(u.Gid)
	err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, uid, gid)
	})
	return &account{Uid: uint32(uid), Gid: uint32(gid)}, err
}

func (a *account) apply(cmd *exec.Cmd) {
	attributes(cmd).Credential = (*syscall.Credential)(a)
}
