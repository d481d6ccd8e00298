package table

import (
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/internal/cell"
)

// searchFor wants some columns. One that ends in ? is optional.
func searchFor(columns string) *Search {
	s := &Search{Columns: strings.Fields(strings.ReplaceAll(columns, "?", ""))}
	s.Mark(Wanted, s.Columns...)
	for name := range strings.FieldsSeq(columns) {
		if name, optional := strings.CutSuffix(name, "?"); optional {
			s.Mark(Optional, name)
		}
	}
	return s
}

func TestFind(t *testing.T) {
	for _, c := range []struct{ text, columns, want string }{
		{"a,b\n1,2\n", "", `a|b`},
		{"a;b\n1,5;2,5\n", "", `a|b`},
		{"a\tb, c\td\n1\t2\t3\n", "", `a|b, c|d`},
		{"Sales, first quarter\n\na,b,c\n1,2,3\n", "", `a|b|c`},
		{"Sales, first quarter\na;b\n1,5;2\n", "", `a|b`},
		{"Sales,,\n,,\na,b,\n1,2,\n", "", `a|b|`},
		{"a,b\n1,2,\n3,4,\n5,6\n", "", `a|b|`},
		{"a,b\n1,2,\n3,4\n", "", `a|b`},
		{"sep=;\na;b\n1;2\n", "", `a|b`},
		{"name\nx\n", "", `name`},
		{"name\nx, y\nz\nw\n", "", `name`},
		{"name\nz\nw\nx, y\n", "", `name`},
		{"price\n1,5\n2,5\n", "", `price`},
		{"Printed,today\nUnit Price , B\n1,2\n", "unit_price", `Unit Price|B`},
		{"Printed,today\na,b,c\n1,2,3\n", "", "line 1 is not as wide"},
		{"a,b;c\n1,2;3\n", "", "both ',' and ';'"},
		{"a,A\n1,2\n", "", `column "A" twice`},
		{"a,x,x\n1,2,3\n", "a", `a|x|x`},
		{"title\na,b\n1,2\n", "a c", `columns ["c"]; the nearest is line 2`},
		{"pr\xe9nom,b\n1,2\n", "", "line 1: the text is not valid UTF-8"},
		{"pr\xe9nom,b\n1,2\n", "b", "line 1: the text is not valid UTF-8"},
		{"title\na;b\n1;2\n", "a c?", `a|b`},
		{"a,b\n1,2\n", "c?", `columns ["c"]`},
		{"1,2\n3,4\n", "a b", "header: false"},
		{"a   b\n1  2\n", "a b", `a|b`},
		{"#Version: 1.0\n#Fields: a b\n1\t2\n", "", `a|b`},
		{"#Fields: a b\n1 2\n", "c", `line 1 names the columns, and not ["c"]`},
		{"cafe\u0301,b\n1,2\n", "caf\u00e9", "cafe\u0301|b"},
		{" \n,,\n", "", "no rows"},
	} {
		header, err := searchFor(c.columns).Find([]byte(c.text), charset.UTF8, true)
		if got := strings.Join(header.Header, "|"); err == nil && got != c.want || err != nil && (len(c.want) < 7 || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%q: got %q, %v; want %q", c.text, got, err, c.want)
		}
	}
}

func TestTotals(t *testing.T) {
	for row, want := range map[string]bool{
		"Total,40.00": true, ",GRAND TOTAL:,,$5,100%": true, "合计,3": true,
		"total,5": false, "Total,Paris,5": false, "7,Total,5": false, "Total,": false, "Total Recall,5": false,
	} {
		if Totals(strings.Split(row, ",")) != want {
			t.Errorf("%q is a row of totals: want %v", row, want)
		}
	}
}

func TestDefuse(t *testing.T) {
	for field, want := range map[string]string{"=1+1": "'=1+1", "\t@x": "'\t@x", "-2+3": "'-2+3", "-2.5e3": "-2.5e3", "a=b": "a=b", "": ""} {
		if got := Defuse(field); got != want {
			t.Errorf("Defuse(%q) = %q, want %q", field, got, want)
		}
	}
}

func FuzzRowsAreReadBack(f *testing.F) {
	f.Add(" a", "\"\n;")
	f.Fuzz(func(t *testing.T, a, b string) {
		want := []string{strings.ReplaceAll(a, "\r", ""), strings.ReplaceAll(b, "\r", "")}
		row := strings.TrimSuffix(string(AppendRow(nil, want, '|')), "\n")
		if got, err := (cell.Dialect{Delimiter: '|'}).Split(nil, row); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gave %q, %v", row, got, err)
		}
	})
}

func FuzzFind(f *testing.F) {
	f.Add("title\n\na;\"b\n\"\n1;2", "a")
	f.Fuzz(func(t *testing.T, text, columns string) {
		header, err := searchFor(columns).Find([]byte(text), charset.UTF8, true)
		if err == nil && (header.Rows < 1 || len(header.Header) == 0) {
			t.Errorf("the header is %+v", header)
		}
		search := searchFor(columns)
		search.Mark(Number|Date, search.Columns...)
		for row := range strings.SplitSeq(text, "\n") {
			header.Layout, _ = search.Open(header.Layout).Learn(row, strings.SplitSeq(text, "\n"), nil)
			if _, again := search.Open(header.Layout).Learn(row, nil, nil); again {
				t.Errorf("%q changes the layout twice", row)
			}
		}
	})
}
