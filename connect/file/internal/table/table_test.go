package table

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale/connect/file/internal/charset"
)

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
		{" \n,,\n", "", "no rows"},
	} {
		header, err := Search{Columns: strings.Fields(c.columns)}.Find([]byte(c.text), charset.UTF8, true)
		if got := strings.Join(header.Names, "|"); err == nil && got != c.want || err != nil && (len(c.want) < 7 || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%q: got %q, %v; want %q", c.text, got, err, c.want)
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

func FuzzFieldsAgreesWithEncodingCSV(f *testing.F) {
	f.Add(`a,"b""c",,"d` + "\n" + `e"`)
	f.Fuzz(func(t *testing.T, row string) {
		got, err := Fields(nil, row, ',')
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

func FuzzRowsAreReadBack(f *testing.F) {
	f.Add(" a", "\"\n;")
	f.Fuzz(func(t *testing.T, a, b string) {
		want := []string{strings.ReplaceAll(a, "\r", ""), strings.ReplaceAll(b, "\r", "")}
		row := strings.TrimSuffix(string(AppendRow(nil, want, '|')), "\n")
		if got, err := Fields(nil, row, '|'); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gave %q, %v", row, got, err)
		}
	})
}

func FuzzFind(f *testing.F) {
	f.Add("title\n\na;\"b\n\"\n1;2", "a")
	f.Fuzz(func(t *testing.T, text, columns string) {
		search := Search{Columns: strings.Fields(columns)}
		header, err := search.Find([]byte(text), charset.UTF8, true)
		if err == nil && (header.Rows < 1 || len(header.Names) == 0) {
			t.Errorf("the header is %+v", header)
		}
	})
}
