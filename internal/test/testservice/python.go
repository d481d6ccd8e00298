package testservice

import (
	"os"
	"path/filepath"
)

// Python returns an interpreter that has the packages in .ci/requirements.txt,
// among them pystorm and streamparse. If there is none, the error wraps [ErrNotInstalled].
func Python() (program string, err error) {
	cache, err := CacheDir()
	if err == nil {
		// .ci/install-services copies the list last.
		_, err = os.Stat(filepath.Join(cache, "python", "requirements.txt"))
	}
	if err != nil {
		return "", NotInstalled("Python with pystorm")
	}
	return filepath.Join(cache, "python", "bin", "python"), nil
}
