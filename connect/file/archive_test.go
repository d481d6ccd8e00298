package file_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/txn"
)

var packers = map[string]func(string) string{"gzip": gzipped, "zstd": zstded}

func TestBytesAfterAnArchive(t *testing.T) {
	for _, pack := range packers {
		whole := pack("a\n") + pack("b")
		wantEqual(t, read(t, file.Lines(), write(t, inTemp(t, "in"), whole+strings.Repeat("\x00", 512))).clean(t), "a", "b")
		o := read(t, file.Lines(), write(t, inTemp(t, "in"), whole+"a signature"))
		must(t, o.err)
		wantEqual(t, o.values(), "a", "b")
		wantError(t, fmt.Errorf("%v", o.stats.Errors), "followed by other bytes")
	}
}

func TestDamagedArchiveIsSetAside(t *testing.T) {
	lines := numbers(0, 10_000)
	for name, pack := range packers {
		whole := pack(joined(lines))
		for kind, damaged := range map[string]string{
			"cut short":      whole[:len(whole)-100],
			"garbled":        whole[:len(whole)/2] + "garbage" + whole[len(whole)/2+7:],
			"wrong checksum": whole[:len(whole)-4] + "XXXX",
		} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				dir, positions := t.TempDir(), file.Positions(inTemp(t, "positions"))
				path := write(t, filepath.Join(dir, "1.gz"), damaged)
				write(t, filepath.Join(dir, "2"), "live\n")
				o := read(t, file.Lines(), dir, positions)
				must(t, o.err)
				wantEqual(t, o.values(), "live")
				wantLetters(t, o.letters, path+":1: the compressed data is damaged")
				wantEqual(t, read(t, file.Lines(), dir, positions).clean(t))

				must(t, os.WriteFile(path, []byte(whole), 0o666))
				wantEqual(t, read(t, file.Lines(), dir, positions).clean(t), lines...)
			})
		}
	}
}

func TestSoundMembersOfADamagedArchiveCommitOnce(t *testing.T) {
	l, rest := newLedger[string](), gzipped("lf\nc\n")
	path := write(t, inTemp(t, "in"), gzipped("a\nha")+rest[:len(rest)-8]+"XXXXXXXX")
	l.fail = func(txn.Attempt) error { return gale.Permanent(errors.New("crash")) }
	_, err := l.run(t, file.Lines(), path)
	wantError(t, err, "crash")

	l.fail = func(a txn.Attempt) error {
		if a.Opaque {
			t.Error("the batch was not read again as it was")
		}
		return nil
	}
	wantEqual(t, l.adds(t, file.Lines(), path), "a")
	wantLetters(t, l.letters, path+":2: the compressed data is damaged")
	wantEqual(t, l.adds(t, file.Lines(), path))
	wantLetters(t, l.letters)

	must(t, os.WriteFile(path, []byte(gzipped("a\nhalf\nc\n")), 0o666))
	wantEqual(t, l.adds(t, file.Lines(), path), "half", "c")
}
