package file_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file"
)

func encoder(e encoding.Encoding) func(string) string {
	return func(text string) string {
		raw, err := e.NewEncoder().String(text)
		if err != nil {
			panic(err)
		}
		return raw
	}
}

var utf16LE = encoder(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM))

func replacer(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

// savings are ways to save any text.
var savings = map[string]func(string) string{
	"clean":          strings.Clone,
	"BOM":            func(text string) string { return "\uFEFF" + text },
	"CRLF":           replacer("\n", "\r\n"),
	"CR":             replacer("\n", "\r"),
	"no last break":  func(text string) string { return strings.TrimSuffix(text, "\n") },
	"blank lines":    func(text string) string { return "\n \n" + text + "\n\t\n" },
	"UTF-16LE":       func(text string) string { return utf16LE(strings.ReplaceAll(text, "\n", "\r\n")) },
	"UTF-16BE":       encoder(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
	"UTF-32":         encoder(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)),
	"gzip":           gzipped,
	"gzip in parts":  func(text string) string { return gzipped(text[:5]) + gzipped(text[5:]) },
	"zstd of UTF-16": func(text string) string { return zstded(utf16LE(text)) },
}

type sale struct {
	Region string  `csv:"region" json:"region"`
	Price  float64 `csv:"unit_price" json:"price"`
}

// In UTF-16, 上 and Ċ each have the byte of a line feed.
var sales = []sale{{"Zürich 上Ċ", 1.5}, {"a \"b\"\nc", -2}}

const salesCSV = "region,unit_price\nZürich 上Ċ,1.5\n\"a \"\"b\"\"\nc\",-2\n"

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, save := range savings {
		t.Run(name, func(t *testing.T) {
			saved := func(text string) string { return write(t, inTemp(t, "in"), save(text)) }
			wantEqual(t, read(t, file.Lines(), saved("Zürich 上Ċ\n second \n")).clean(t), "Zürich 上Ċ", " second ")
			wantEqual(t, read(t, file.CSV[sale](), saved(salesCSV)).clean(t), sales...)
			wantEqual(t, read(t, file.JSONLines[sale](), saved(`{"region":"Zürich 上Ċ","price":1.5}`+"\n"+`{"region":"a \"b\"\nc","price":-2}`+"\n")).clean(t), sales...)
		})
	}
}

func TestTablesAsPeopleSaveThem(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"semicolons":    replacer(",", ";"),
		"tabs":          replacer(",", "\t"),
		"spaces":        replacer(",", " , "),
		"header's case": replacer("region", " REGION", "unit_price", `"Unit  Price "`),
		"title":         func(text string) string { return "Sales,\n\"Printed\ntoday\"\n,\n" + text },
		"empty rows":    func(text string) string { return text + ",\n , \n" },
		"empty column":  replacer("price\n", "price,\n", "5\n", "5,\n"),
		"concatenated":  replacer("1.5\n", "1.5\n\uFEFFregion,unit_price\n"),
	} {
		t.Run(name, func(t *testing.T) {
			path := write(t, inTemp(t, "in"), save(salesCSV))
			wantEqual(t, read(t, file.CSV[sale](), path).clean(t), sales...)
			wantEqual(t, []string{fmt.Sprint(read(t, file.CSV[map[string]string](), path).clean(t))},
				"[map[region:Zürich 上Ċ unit_price:1.5] map[region:a \"b\"\nc unit_price:-2]]")
		})
	}
}

func wantLetters(t *testing.T, letters []gale.DeadLetter, causes ...string) {
	if t.Helper(); len(letters) != len(causes) {
		t.Fatalf("the dead letters are %.1000s, want %q", fmt.Sprint(letters), causes)
	}
	for i, letter := range letters {
		wantError(t, letter.Cause, causes[i], letter.Origin+": ")
	}
}

func TestUnquotedCommaInANumberBeforeAnEmptyCell(t *testing.T) {
	o := read(t, file.CSV[sale](), write(t, inTemp(t, "in"), "region,unit_price,note\na,1,\nb,12,50,\nc,2,x\nd,3,x,\n"))
	wantEqual(t, o.values(), sale{"a", 1}, sale{"c", 2}, sale{"d", 3})
	wantLetters(t, o.letters, ":3: the row has 4 fields and the others 3")

	everyRowEndsInAComma := write(t, inTemp(t, "in"), "region,unit_price,n\na,1,5,\nb,12,50,\n")
	wantEqual(t, read(t, file.CSV[sale](), everyRowEndsInAComma).clean(t), sale{"a", 1}, sale{"b", 12})
}

func TestMalformedRows(t *testing.T) {
	o := read(t, file.CSV[sale](), write(t, inTemp(t, "in"), "title\nregion,unit_price\n\"x\ny\",1\nshort\na,1,2\na,many\n\"open,1\nb,2\n\"c\",3\n\xe9,4\nd,\n"))
	wantEqual(t, o.values(), sale{"x\ny", 1}, sale{"b", 2}, sale{"c", 3})
	wantLetters(t, o.letters, ":5: the row has 1 fields", ":6: the row has 3 fields", `:7: column "unit_price": "many"`,
		":8: a quoted field is not closed", ":11: the text is not valid UTF-8", `:12: column "unit_price": ""`)
	wantEqual(t, []any{o.letters[1].Value, o.letters[4].Value}, "a,1,2", "\xe9,4")

	path := write(t, inTemp(t, "in"), "region,price\na,1\n")
	wantError(t, read(t, file.CSV[sale](), path).err, path, `["unit_price"]`, "region, price")
	wantEqual(t, read(t, file.CSV[sale](file.Columns("region")), path).clean(t), sale{Region: "a"})
	wantEqual(t, []string{read(t, file.CSV[map[string]string](file.Columns("Price")), path).clean(t)[0]["Price"]}, "1")
	for _, empty := range []string{"", "\n", "region,unit_price", "region,unit_price\n"} {
		wantEqual(t, read(t, file.CSV[sale](), write(t, inTemp(t, "in"), empty)).clean(t))
	}
}

func TestDecimalMarks(t *testing.T) {
	path := write(t, inTemp(t, "in"), "region;unit_price\nb;1.234\na;1,5\nc;7\n")
	wantEqual(t, read(t, file.CSV[sale](), path).clean(t), sale{"b", 1234}, sale{"a", 1.5}, sale{"c", 7})
	wantEqual(t, read(t, file.CSV[sale](file.DecimalMark('.')), path).values(), sale{"b", 1.234}, sale{"c", 7})

	o := read(t, file.CSV[sale](), write(t, inTemp(t, "in"), "region;unit_price\na;1.234\nb;€7\nc;$7\n"))
	wantEqual(t, o.values(), sale{"b", 7})
	wantLetters(t, o.letters, "is ambiguous", "the other amounts are in EUR")
	wantEqual(t, read(t, file.CSV[sale](), write(t, inTemp(t, "in"), "region,unit_price\na,1.234\n")).clean(t), sale{"a", 1.234})
}

func TestOtherKindsOfTable(t *testing.T) {
	want := []sale{{`a "b"`, 1.5}, {"c", 2}}
	for text, options := range map[string][]file.CSVOption{
		"\"a \"\"b\"\"\";1,5\nc;2\n":                                                             {file.NoHeader()},
		"region     unit_price\n\"a \"\"b\"\"\"  1.5\n  c  2\n":                                  nil,
		"region,unit_price\n\"a \\\"b\\\"\",1.5\nc,2\n":                                          nil,
		"#Fields: region unit-price\na \"b\"\t1.5\n#Date: x\n#Fields: unit-price region\n2\tc\n": nil,
		"region,unit_price\na \"b\",1.5\n\nUnit Price,note,Region\n2,x,c\n":                      nil,
	} {
		wantEqual(t, read(t, file.CSV[sale](options...), write(t, inTemp(t, "in"), text)).clean(t), want...)
	}
	path := write(t, inTemp(t, "in"), "region\nc\n")
	wantEqual(t, read(t, file.CSV[sale](file.OptionalColumns("unit_price")), path).clean(t), sale{Region: "c"})

	path = write(t, inTemp(t, "in"), "region,unit_price,note\nc,2,\nTotal,2,\nregion,units,note\nd,3,\n")
	wantLetters(t, read(t, file.CSV[sale](), path).letters, ":3: this is a row of totals", `:5: the header above the row has no column "unit_price"`)
	wantEqual(t, read(t, file.CSV[sale](file.KeepTotals()), path).values(), sale{"c", 2}, sale{"Total", 2})
}

func TestStrayQuoteCostsOneRowWhateverFollows(t *testing.T) {
	path := write(t, inTemp(t, "in"), "region,unit_price\n\"b,1\n"+strings.Repeat("abcdefghi,1\n", 500)+"pipe 12\",1\n")
	for _, limit := range []int{100, 1 << 20} {
		o := read(t, file.CSV[sale](), path, file.MaxRecordSize(limit))
		wantLetters(t, o.letters, ":2: a quoted field is not closed")
		wantEqual(t, []int{len(o.records)}, 501)
	}
}

func TestJSONInAnArrayOrIndented(t *testing.T) {
	compact, _ := json.Marshal(sales)
	indented, _ := json.MarshalIndent(sales, "", "  ")
	first, _ := json.Marshal(sales[0])
	second, _ := json.MarshalIndent(sales[1], "", "\t")
	for _, text := range []string{string(compact), string(indented), string(first) + "\n" + string(second)} {
		for _, save := range savings {
			wantEqual(t, read(t, file.JSONLines[sale](), write(t, inTemp(t, "in"), save(text+"\n"))).clean(t), sales...)
		}
	}
	wantEqual(t, []int{len(read(t, file.JSONLines[[]sale](), write(t, inTemp(t, "in"), string(compact))).clean(t))}, 1)
}

func TestCarriageReturnInsideALine(t *testing.T) {
	wantEqual(t, read(t, file.Lines(), write(t, inTemp(t, "in"), "10%\r60%\rdone\nnext\r\n")).clean(t), "10%\r60%\rdone", "next")
}

func TestMalformedJSON(t *testing.T) {
	o := read(t, file.JSONLines[map[string]any](), write(t, inTemp(t, "in"), "{\"a\n{} {}\nnull\n[1]\n{\"n\":12345678901234567891}\n{\"s\":\"\xff\"}\n"))
	wantLetters(t, o.letters, ":1: not valid JSON", ":2: text follows", ":3: the JSON is null", ":4: json: cannot unmarshal array", ":6: the text is not valid")
	wantEqual(t, []any{o.values()[0]["n"]}, any(json.Number("12345678901234567891")))
}

func TestOtherEncodings(t *testing.T) {
	for name, c := range map[string]struct {
		encoding encoding.Encoding
		text     string
	}{"gb18030": {simplifiedchinese.GB18030, "北京"}, "windows-1252": {charmap.Windows1252, "Zürich €"}} {
		path := write(t, inTemp(t, "in"), encoder(c.encoding)("region,unit_price\n"+c.text+",1\n"))
		wantEqual(t, read(t, file.CSV[sale](), path, file.Encoding(name)).clean(t), sale{c.text, 1})
		wantLetters(t, read(t, file.CSV[sale](), path).letters, ":2: the text is not valid UTF-8")
		marked := write(t, inTemp(t, "in"), "\uFEFF"+c.text)
		wantEqual(t, read(t, file.Lines(), marked, file.Encoding(name)).clean(t), c.text)
	}
	unmarked := write(t, inTemp(t, "in"), utf16LE("ab")[2:])
	wantLetters(t, read(t, file.Lines(), unmarked).letters, "utf-16le")
	wantEqual(t, read(t, file.Lines(), unmarked, file.Encoding("utf-16le")).clean(t), "ab")
	wantLetters(t, read(t, file.Lines(), write(t, inTemp(t, "in"), utf16LE("a\nb")+"\x00")).letters, ":2: the text is not valid UTF-16LE")
}

// No input may crash or hang a reader, and every format keeps the records' order.
func FuzzFormats(f *testing.F) {
	for _, save := range savings {
		f.Add(save(salesCSV))
	}
	f.Add(`{"version":1,"value":{"price":1}}` + "\n")
	f.Fuzz(func(t *testing.T, text string) {
		path := write(t, inTemp(t, "in"), text)
		checkOutcome(t, read(t, file.Lines(), path, file.MaxRecordSize(20)))
		checkOutcome(t, read(t, file.CSV[sale](), path))
		checkOutcome(t, read(t, file.CSV[map[string]string](), path))
		checkOutcome(t, read(t, file.CSV[sale](file.NoHeader()), path))
		checkOutcome(t, read(t, file.JSONText(), path, file.MaxRecordSize(20)))
		checkOutcome(t, read(t, file.Letters[sale](), path))
	})
}

func checkOutcome[T any](t *testing.T, o outcome[T]) {
	if crash, ok := errors.AsType[*gale.PanicError](o.err); ok {
		t.Fatalf("%v\n%s", crash, crash.Stack)
	}
	for i := 1; i < len(o.records); i++ {
		if o.records[i].Line < o.records[i-1].Line || o.records[i].Order <= o.records[i-1].Order {
			t.Fatalf("line %d follows line %d", o.records[i].Line, o.records[i-1].Line)
		}
	}
}
