package main

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/gale/gale/connect/file"
	"github.com/gale/gale/txn"
)

func TestWordsStayForThreeRankings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		lines := []file.Record[string]{{Value: "f e d c b a"}, {Value: "f f c"}}
		if err := topWords(txn.FromSlice(lines), &out).Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		const top = "  f 3  c 2  a 1  b 1  d 1\n"
		if want := "00:00:03" + top + "00:00:06" + top + "00:00:09" + top; out.String() != want {
			t.Errorf("got\n%swant\n%s", &out, want)
		}
	})
}
