package durable

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
)

func TestParentOfEachNewDirectoryIsSynced(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("directories cannot be synced")
	}
	defer func(was func(*os.File) error) { syncFile = was }(syncFile)
	for refusal, fails := range map[error]bool{nil: false, syscall.EINVAL: false, syscall.EBADF: false, syscall.EIO: true} {
		var synced []string
		syncFile = func(f *os.File) error { synced = append(synced, f.Name()); return refusal }
		top := t.TempDir()
		err := MakeDirectory(filepath.Join(top, "a", "b", "file"))
		if (err != nil) != fails || !fails && !slices.Equal(synced, []string{top, filepath.Join(top, "a")}) {
			t.Errorf("with %v: the error is %v, and %q were synced", refusal, err, synced)
		}
	}
}

func FuzzLoadEach(f *testing.F) {
	format := Format{"test", 2}
	one, _ := format.encode(1) // a number can be encoded
	for cut := range len(one) {
		f.Add(one[:cut])
	}
	f.Fuzz(func(t *testing.T, appended []byte) {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, slices.Concat(one, one, appended), 0o666); err != nil {
			t.Fatal(err)
		}
		taken := 0
		appendable, err := format.LoadEach(path, func([]byte) error { taken++; return nil })
		if torn := !slices.Contains(appended, '\n'); taken < 2 || torn && (err != nil || taken != 2 || appendable != (len(appended) == 0)) {
			t.Errorf("%d were taken, appendable is %v, and the error %v", taken, appendable, err)
		}
	})
}
