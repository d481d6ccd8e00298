package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

const roomy = "size=25%,nr_inodes=1000"

// inNamespace makes mounts private to the command, so that they end with it.
func inNamespace(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   syscall.SIGKILL,
	}
	return cmd
}

func canMount() bool { return inNamespace(selfAs(roleProbe)).Run() == nil }

func probeTmpfs() error {
	dir, err := os.MkdirTemp("", "gale-soak-")
	if err != nil {
		return err
	}
	return errors.Join(mountTmpfs(dir), shrinkTmpfs(dir, shortage{}), unmount(dir), os.Remove(dir))
}

func runMounter(args []string, out io.Writer) error {
	cmd := inNamespace(selfAs(roleMounter, args...))
	cmd.Stdout, cmd.Stderr = out, os.Stderr
	return cmd.Run()
}

func mountTmpfs(dir string) error {
	return os.NewSyscallError("mount", syscall.Mount("soak", dir, "tmpfs", 0, roomy))
}

func unmount(dir string) error {
	return os.NewSyscallError("unmount", syscall.Unmount(dir, syscall.MNT_DETACH))
}

func remount(dir, options string) error {
	return os.NewSyscallError("remount", syscall.Mount("soak", dir, "tmpfs", syscall.MS_REMOUNT, options))
}

func growTmpfs(dir string) error { return remount(dir, roomy) }

func shrinkTmpfs(dir string, s shortage) (err error) {
	// A size is refused if the files have outgrown it meanwhile.
	for range 1000 {
		var fs syscall.Statfs_t
		if err := syscall.Statfs(dir, &fs); err != nil {
			return os.NewSyscallError("statfs", err)
		}
		used := int64(fs.Blocks-fs.Bfree) * int64(fs.Bsize) //nolint:unconvert // the type depends on the processor
		options := fmt.Sprint("size=", max(used+s.room, 1)) // 0 would be no limit
		if s.noFiles {
			options += fmt.Sprint(",nr_inodes=", fs.Files-fs.Ffree)
		}
		if err = remount(dir, options); !errors.Is(err, syscall.EINVAL) {
			break
		}
	}
	return err
}
