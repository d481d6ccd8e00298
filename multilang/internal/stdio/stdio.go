// Package stdio keeps a process's standard output for a protocol.
package stdio

import (
	"fmt"
	"os"
)

// TakeStdout returns the only way to write to standard output. From now on, what
// this process and those that it starts print there goes to standard error.
func TakeStdout() (*os.File, error) {
	private, err := takeStdout()
	if err != nil {
		return nil, fmt.Errorf("taking over stdout: %w", err)
	}
	return private, nil
}
