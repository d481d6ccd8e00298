package cell

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"
)

func TestSplit(t *testing.T) {
	comma, tab := Dialect{Delimiter: ',', Width: 2}, Dialect{Delimiter: '\t', Width: 2}
	for _, c := range []struct {
		dialect   Dialect
		row, want string
	}{
		{comma, ` a , " b""c" `, `a| b"c`},
		{comma, `"say \"hi\", \\",1`, `say "hi", \|1`},
		{comma, `"a\", b",1`, `a", b|1`},
		{comma, `"C:\dir\",1`, `C:\dir\|1`},
		{comma, `"\\host",1`, `\\host|1`},
		{comma, `"b,1`, ErrUnclosed.Error()},
		{comma, `"a"b,1`, errStray.Error()},
		{Dialect{Delimiter: ',', Quotes: Backslash}, `"\\host",1`, `\host|1`},
		{Dialect{Delimiter: ',', Quotes: Doubled}, `"a\"b",1`, errStray.Error()},
		{Dialect{Delimiter: ',', Quotes: None}, `"a,b"`, `"a|b"`},
		{tab, "\"Blue\" mug\t2", `"Blue" mug|2`},
		{tab, "\"a\"\t\"cut", ErrUnclosed.Error()},
		{Dialect{Delimiter: ' '}, `  a   "b c"  "" d `, `a|b c||d`},
	} {
		cells, err := c.dialect.Split(nil, c.row)
		if got := strings.Join(cells, "|"); err == nil && got != c.want || err != nil && err.Error() != c.want {
			t.Errorf("%q: got %q, %v; want %q", c.row, got, err, c.want)
		}
	}
}

func FuzzSplitAgreesWithEncodingCSV(f *testing.F) {
	f.Add(`a,"b""c\",,"d` + "\n" + `e"`)
	f.Fuzz(func(t *testing.T, row string) {
		_, _ = Dialect{Delimiter: '\t', Width: 2}.Split(nil, row)
		_, _ = Dialect{Delimiter: ' '}.Split(nil, row)
		got, err := Dialect{Delimiter: ','}.Split(nil, row)
		rows, theirs := csv.NewReader(strings.NewReader(row)).ReadAll()
		if theirs != nil || len(rows) != 1 || strings.ContainsAny(row, "\r") || strings.TrimSpace(row) != row ||
			slices.ContainsFunc(rows[0], func(field string) bool { return strings.TrimSpace(field) != field }) {
			return
		}
		if err != nil || !slices.Equal(got, rows[0]) {
			t.Errorf("got %q, %v; want %q", got, err, rows[0])
		}
	})
}
