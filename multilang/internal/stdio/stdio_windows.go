package stdio

import (
	"os"

	"golang.org/x/sys/windows"
)

// A copy of os.Stdout made earlier is not redirected here.
func takeStdout() (*os.File, error) {
	private := os.Stdout
	os.Stdout = os.Stderr
	return private, windows.SetStdHandle(windows.STD_OUTPUT_HANDLE, windows.Stderr)
}
