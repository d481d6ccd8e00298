package tail

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/table"
)

func TestCurrencyOutlastsAPositionOfVersion1(t *testing.T) {
	dir, search := t.TempDir(), new(table.Search)
	search.Mark(table.Number, "v")
	config := Config{
		Patterns: []string{dir}, Charset: charset.UTF8, MaxSize: 100, Table: search, Stored: true,
		Logger: slog.New(slog.DiscardHandler), Report: func(err error) { t.Error(err) },
	}
	// lastFile adds a file, reads on, and returns where that ends.
	lastFile := func(name, text string, from ...File) (last File) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		r, err := Open(t.Context(), config, from)
		for err == nil {
			var b *Block
			if b, err = r.Next(10); b != nil {
				last = b.File
			}
		}
		r.Close()
		return last
	}
	old := lastFile("1.csv", "k,v\na,€10\n")
	old.Layout = &Layout{Encoding: "utf-8", Layout: table.Layout{Delimiter: ',', Header: []string{"k", "v"}}}
	if got := lastFile("2.csv", "k,v\na,$5\n", old).Layout.Currencies["v"]; got != "EUR" {
		t.Errorf("the second file's currency is %q", got)
	}
}
