package table

import (
	"cmp"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gale/gale/internal/cell"
	"github.com/gale/gale/internal/number"
)

// Layout is what a table has shown of itself, down to some row. It is stored.
type Layout struct {
	Delimiter byte `json:"delimiter,omitempty"`
	// Header has an empty name for each further field that the rows usually have.
	Header   []string `json:"header,omitempty"`
	Comments bool     `json:"comments,omitempty"` // a line that begins with # is no row
	cell.Notation
}

// Table reads the rows of one layout, on one goroutine.
type Table struct {
	Layout
	Keys    []string // the folded names of the columns
	Numbers []bool   // by column

	search   *Search
	known    map[string]bool // of Keys
	initials [256]bool       // the bytes that a name in known may begin with
	kinds    []Kind
	cells    []string
}

// Open returns the table with a layout.
func (s *Search) Open(l Layout) *Table {
	t := &Table{Layout: l, search: s, known: map[string]bool{}}
	for _, name := range Named(l.Header) {
		key := cell.Fold(name)
		t.Keys, t.kinds, t.Numbers = append(t.Keys, key), append(t.kinds, s.Kinds[key]), append(t.Numbers, s.Kinds[key]&Number != 0)
		if key != "" {
			t.known[key], t.initials[name[0]], t.initials[key[0]], t.initials[strings.ToUpper(key)[0]] = true, true, true, true
		}
	}
	return t
}

// Split returns a row's cells, which the next call overwrites. If the row is a
// header, as where files were joined, it returns the names. A comment has no cells.
func (t *Table) Split(row string) (cells []string, header bool, err error) {
	if t.Comments && strings.HasPrefix(row, "#") {
		names := announced(row)
		return names, names != nil, nil
	}
	t.cells, err = cell.Dialect{Delimiter: t.Delimiter, Quotes: t.search.Quotes, Width: len(t.Keys)}.Split(t.cells, row)
	return t.cells, err == nil && t.isHeader(t.cells), err
}

// isHeader takes a row with no number that mostly names known columns, or names all that are needed.
func (t *Table) isHeader(cells []string) bool {
	for _, c := range cells { // the quickest way to know most rows
		if number.Digits(c) && !t.initials[c[0]] && len(c) < 20 {
			return false
		}
	}
	candidates := 0
	for _, c := range cells {
		switch {
		case c == "":
		case t.initials[c[0]] || c[0] >= utf8.RuneSelf:
			candidates++
		case number.Plain(c):
			return false
		}
	}
	if candidates < 2 {
		return false
	}
	var names []string
	for _, c := range cells {
		if c != "" && (t.initials[c[0]] || c[0] >= utf8.RuneSelf) {
			if key := cell.Fold(c); t.known[key] {
				names = append(names, key)
			}
		}
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) < 2 || 2*len(names) > cell.Filled(cells) {
		return len(names) >= 2
	}
	missing, present := t.search.missing(cells)
	return len(missing) == 0 && present >= 2
}

// Learn returns the layout that holds from a row on, and whether it is a new one.
// It is shown every row in order, so a row's layout depends on nothing but the file.
//
// Rows below count only if the first number with a mark, or the first date, could
// be read both ways. The currencies are those that other files have settled.
func (t *Table) Learn(row string, below iter.Seq[string], currencies map[string]string) (_ Layout, changed bool) {
	l := t.Layout
	cells, header, err := t.Split(row)
	if header {
		l.Header = make([]string, len(cells))
		for i := range cells {
			l.Header[i] = strings.Clone(cells[i])
		}
		return l, !slices.EqualFunc(Named(cells), t.Keys, func(name, key string) bool { return cell.Fold(name) == key })
	}
	if err != nil || !t.note(&l.Notation, cells, currencies) {
		return l, false
	}
	doubtMark, doubtOrder := t.DecimalMark == "" && l.DecimalMark == number.Unclear, t.DateOrder == "" && l.DateOrder == number.Unclear
	if below == nil || !doubtMark && !doubtOrder {
		return l, true
	}
	ahead := l.Notation
	for row := range below {
		if cells, header, err := t.Split(row); header {
			break
		} else if err == nil {
			t.note(&ahead, cells, currencies)
		}
	}
	if doubtOrder {
		l.DateOrder = ahead.DateOrder
	}
	if doubtMark {
		// Where the comma is the decimal mark, spreadsheets put something else between the cells.
		if l.DecimalMark = ahead.DecimalMark; l.DecimalMark == number.Unclear && t.Delimiter == ',' {
			l.DecimalMark = number.Assumed
		}
	}
	return l, true
}

// note adds what a row shows to n, and reports whether that was news.
func (t *Table) note(n *cell.Notation, cells []string, currencies map[string]string) bool {
	if !cell.Fits(cells, len(t.Keys)) {
		return false
	}
	mark, order, copied := n.DecimalMark, n.DateOrder, false
	for i, kind := range t.kinds {
		if kind&Date != 0 {
			n.DateOrder = combine(n.DateOrder, dateOrder(cells[i]))
		}
		if kind&Number == 0 || number.Digits(cells[i]) {
			continue
		}
		seen, currency, _ := number.Inspect(cells[i])
		n.DecimalMark = combine(n.DecimalMark, seen)
		if named := t.search.Currency; currency != "" && n.Currencies[t.Keys[i]] == "" && (named == "" || number.Agree(currency, named)) {
			if !copied { // others share the map
				n.Currencies, copied = maps.Collect(maps.All(n.Currencies)), true
				maps.Copy(n.Currencies, currencies)
			}
			n.Currencies[t.Keys[i]] = cmp.Or(currencies[t.Keys[i]], named, strings.Clone(currency))
		}
	}
	return copied || n.DecimalMark != mark || n.DateOrder != order
}

// combine returns what is known of a decimal mark or an order of dates, after one more value.
func combine(known, seen string) string {
	switch {
	case known == number.Assumed && seen != ".": // numbers have been read by it, so a comma is refused
		return known
	case seen == "", seen == known, seen == number.Unclear && known != "":
		return known
	case known == "", known == number.Unclear, known == number.Assumed:
		return strings.Clone(seen)
	}
	return cell.Mixed
}

var dayAndMonth = regexp.MustCompile(`^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.][0-9]{4}`)

func dateOrder(text string) string {
	if len(text) < len("1/1/2026") || number.Digits(text[:3]) {
		return ""
	}
	parts := dayAndMonth.FindStringSubmatch(text)
	if parts == nil {
		return ""
	}
	isDay := func(digits string) bool { return len(digits) == 2 && digits > "12" }
	switch first, second := isDay(parts[1]), isDay(parts[2]); {
	case first == second:
		return number.Unclear
	case first:
		return "dmy"
	}
	return "mdy"
}

var totalsLabels = map[string]bool{
	"total": true, "totals": true, "grand total": true, "subtotal": true, "sub-total": true, "sum": true, "summe": true, "gesamt": true,
	"gesamtsumme": true, "gesamtergebnis": true, "total général": true, "total general": true, "totale": true, "totaal": true, "итого": true,
	"合计": true, "总计": true, "合計": true, "総計": true, "總計": true, "합계": true,
}

// Totals reports whether a row is one that a spreadsheet adds below its table:
// a label such as Total, with a capital, and then nothing but numbers.
func Totals(cells []string) bool {
	at := slices.IndexFunc(cells, func(c string) bool { return c != "" })
	if at < 0 || len(cells[at]) > 20 || !strings.ContainsAny(cells[at][:1], "TGS") && cells[at][0] < utf8.RuneSelf ||
		!totalsLabels[strings.ToLower(strings.TrimRight(cells[at], ": "))] {
		return false
	}
	numbers := 0
	for _, c := range cells[at+1:] {
		if _, _, ok := number.Inspect(strings.TrimSuffix(c, "%")); ok {
			numbers++
		} else if c != "" && c != "-" {
			return false
		}
	}
	return numbers > 0
}
