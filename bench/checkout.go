package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// checkout returns the root of the source tree that the working directory is in.
func checkout() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	if path := strings.TrimSpace(string(out)); err == nil && path != "" && path != os.DevNull {
		return filepath.Dir(path), nil
	}
	return "", errors.Join(errors.New("this suite needs gale's source: run it inside a checkout"), err)
}
