//go:build unix

package child

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
)

// group is a process group of the child's own, which also keeps a Ctrl-C from
// reaching the child while its parent drains.
//
// Its leader is a guard that waits on a pipe from us. However we die, the pipe
// closes and the guard kills the group. That covers the child's own children,
// and systems that have no parent-death signal.
type group struct {
	id       int
	child    *os.Process
	guard    *exec.Cmd // nil on a system with no shell
	lifeline io.Closer
}

const guardScript = `trap '' HUP INT TERM; read -r _; rm -rf -- "$1"; kill -s KILL -- -$$`

func startGroup(cmd *exec.Cmd, dir string) (*group, error) {
	guard := exec.Command("/bin/sh", "-c", guardScript, "gale-guard", dir)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	g := &group{}
	if err := guard.Start(); err == nil {
		g.id, g.guard, g.lifeline = guard.Process.Pid, guard, lifeline
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id}
	dieWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		g.kill()
		return nil, err
	}
	if g.child = cmd.Process; g.guard == nil {
		g.id = g.child.Pid
	}
	return g, nil
}

// kill ignores errors, which only say that a process has ended already.
func (g *group) kill() {
	if g.id > 0 {
		_ = syscall.Kill(-g.id, syscall.SIGKILL)
	}
	if g.child != nil {
		_ = g.child.Kill() // it may have left the group
	}
	if g.guard != nil {
		g.lifeline.Close()
		_ = g.guard.Wait() // until now, the group's id could not be reused
	}
}
