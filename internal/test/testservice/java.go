package testservice

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// CacheDir returns the folder into which .ci/install-services puts what it
// fetches: $GALE_CACHE, or "gale" in the user's cache folder.
func CacheDir() (string, error) {
	if dir := os.Getenv("GALE_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("testservice: %w; set GALE_CACHE", err)
	}
	return filepath.Join(dir, "gale"), nil
}

// Java returns the java program and a class path of the jars that
// .ci/jars/SYSTEM/pom.xml lists. If either is missing, the error wraps
// [ErrNotInstalled].
func Java(system string) (program, classPath string, err error) {
	if program, err = exec.LookPath("java"); err != nil {
		return "", "", NotInstalled("Java")
	}
	cache, err := CacheDir()
	if err != nil {
		return "", "", NotInstalled(system)
	}
	jars := filepath.Join(cache, "jars", system)
	// .ci/fetch-jars copies the pom last.
	if _, err := os.Stat(filepath.Join(jars, "pom.xml")); err != nil {
		return "", "", NotInstalled(system)
	}
	return program, filepath.Join(jars, "*"), nil
}
