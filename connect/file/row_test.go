package file_test

import (
	"context"
	"slices"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/txn"
)

func TestRowHasTheNamedColumnsInOrder(t *testing.T) {
	format := file.CSV[file.Row](file.Columns("amount", "region"))
	rows := read(t, format, write(t, inTemp(t, "in.csv"), "Region;Note;Amount\nNorth;x;1,5\n")).clean(t)
	if len(rows) != 1 || !slices.Equal(rows[0].Fields, []string{"1,5", "North"}) || rows[0].Delimiter != ';' {
		t.Fatalf("read %+v", rows)
	}
	path := inTemp(t, "out.csv")
	must(t, sinkAll(t, format, path, rows...))
	wantEqual(t, []string{content(t, path)}, "amount,region\n\"1,5\",North\n")
}

func TestCommitterSetsAsideWhatItCannotWrite(t *testing.T) {
	path, dead := inTemp(t, "out"), inTemp(t, "dead")
	top := gale.New("test")
	lines := txn.AddSpout(top, "lines", txn.NewMemoryStore(), txn.FromSlice([]string{"a", "b\nc", "d"}))
	written := txn.AddCommitter(top, "write", lines.Global(), file.Committer(path, file.Lines()))
	txn.AddCommitter(top, "dead", txn.DeadLetters.Of(written).Global(), file.DeadLetterCommitter(dead))
	must(t, top.Run(context.Background()))
	letters := read(t, file.Letters[string](), dead).clean(t)
	if got := content(t, path); got != "a\nd\n" || len(letters) != 1 || letters[0].Value != "b\nc" {
		t.Fatalf("wrote %q and the letters %+v", got, letters)
	}
}
