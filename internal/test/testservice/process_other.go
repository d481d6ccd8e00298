//go:build !linux

package testservice

import (
	"os"
	"os/exec"
)

// Only on Linux do servers end with a killed parent, or start from root.

func signalWhenOrphaned(*exec.Cmd, os.Signal) {}

type account struct{}

func leaveRoot(_, _ string) (*account, error) { return nil, nil }

func (*account) apply(*exec.Cmd) {}
