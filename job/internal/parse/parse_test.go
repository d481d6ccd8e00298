package parse

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/gale/gale/job/internal/record"
)

// check converts texts. A result that begins with ! is part of an error.
func check(t *testing.T, to record.Type, o Options, cases ...string) {
	t.Helper()
	checkIn(t, record.Field{Type: to}, o, Layout{}, cases...)
}

func checkIn(t *testing.T, f record.Field, o Options, layout Layout, cases ...string) {
	t.Helper()
	for _, c := range cases {
		text, want, _ := strings.Cut(c, " => ")
		values := []record.Value{record.OfText(text)}
		err := NewConverter([]record.Field{f}, o).Convert(values, &layout)
		got := values[0].String()
		if part, refused := strings.CutPrefix(want, "!"); refused != (err != nil) || !refused && got != want || refused && !strings.Contains(err.Error(), part) {
			t.Errorf("%q gave %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestPlainNumbers(t *testing.T) {
	check(t, record.Decimal, Options{}, " 12.50  => 12.50", "1.234 => 1.234", "007.50 => 7.50", "-0.0 => 0.0", ".5 => 0.5", "+3 => 3", "1.5E3 => 1500",
		"123456789012345678901234567890.01 => 123456789012345678901234567890.01", "1e9999 => !overflow", " => !missing",
		"(404) => !not a plain number", "12 345 => !not a plain number", "$5 => !not a plain number", "12,50 => !decimal_mark", "5k => !not a number")
	check(t, record.Int, Options{}, "9223372036854775807 => 9223372036854775807", "9223372036854775808 => !overflows", "2.0 => 2", "2.5 => !whole")
}

func TestWrittenNumbers(t *testing.T) {
	var file Layout
	file.DecimalMark, file.Currencies = ",", map[string]string{"unit_price": "EUR"}
	price := record.Field{Name: "Unit Price", Type: record.Decimal}
	checkIn(t, price, Options{Written: true}, file, "1.234 € => 1234", "(0,50) => -0.50", "$5 => !currency")
	checkIn(t, price, Options{Written: true, DecimalMark: ".", Currency: "EUR"}, file, "€1.234 => 1.234", "$5 => !currency")
	checkIn(t, price, Options{Written: true, Currency: "USD"}, file, "$5 => !start over")
	file.DecimalMark = "assumed"
	checkIn(t, record.Field{Type: record.Int}, Options{Written: true}, file, "1.000 => !ambiguous", "1,000,000 => 1000000")
}

func TestWordsForNull(t *testing.T) {
	for _, word := range []string{"NULL", "NA", `\N`, "-"} {
		for _, to := range []record.Type{record.Int, record.Decimal, record.Time} {
			checkIn(t, record.Field{Type: to, Optional: true}, Options{}, Layout{}, word+" => ")
			check(t, to, Options{}, word+" => !if it may be null")
		}
		checkIn(t, record.Field{Type: record.Text, Optional: true}, Options{}, Layout{}, word+" => "+word)
	}
}

func TestTimesWithNoYear(t *testing.T) {
	at, utc := record.Field{Type: record.Time}, Options{Zone: time.UTC}
	january := Layout{Stored: time.Date(2027, 1, 1, 0, 30, 0, 0, time.UTC).UnixNano()}
	checkIn(t, at, utc, january, "Dec 31 23:59:59 => 2026-12-31T23:59:59Z", "Jan  1 00:00:01 => 2027-01-01T00:00:01Z",
		"Fri 01 Jan 00:00:01.5 +01:00 => 2026-12-31T23:00:01.5Z", "Jan  3 10:00:00 => 2026-01-03T10:00:00Z", "Feb 29 10:00:00 => !last_date")
	checkIn(t, at, Options{Zone: time.UTC, TimeFormat: "0102 15:04"}, january, "1231 23:59 => 2026-12-31T23:59:00Z", "0101 00:01 => 2027-01-01T00:01:00Z")
	tokyo, _ := Zone("Asia/Tokyo")
	december := Layout{Stored: time.Date(2026, 12, 31, 15, 1, 0, 0, time.UTC).UnixNano()}
	checkIn(t, at, Options{Zone: tokyo}, december, "Jan  1 00:00:30 => 2026-12-31T15:00:30Z")
	check(t, record.Time, utc, "Jan  1 00:00:01 => !last_date")
	utc.LastDate = time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)
	checkIn(t, at, utc, january, "Feb 29 10:00:00 => 2024-02-29T10:00:00Z", "Mar  1 23:59:59 => 2024-03-01T23:59:59Z", "Mar  2 00:00:00 => 2023-03-02T00:00:00Z")
	if !ValidTimeFormat(time.Stamp) || ValidTimeFormat("yyyy-MM-dd") || ValidTimeFormat("15:04") {
		t.Error("a layout needs a year, or a month and a day")
	}
}

// The format that a message advises gives the time that it shows.
func TestAdviceForNumbersAsTimes(t *testing.T) {
	for text, format := range map[string]string{
		"46027": "spreadsheet", "20260105": `"20060102"`, "1767571200": "unix", "1767571200000": "unix_ms", "1767571200000000000": "unix_ns",
	} {
		_, err := To(record.OfText(text), record.Time)
		if advised := regexp.MustCompile(`time_format to ([^ ,]+)`).FindStringSubmatch(fmt.Sprint(err)); advised == nil || advised[1] != format {
			t.Errorf("%s: %v", text, err)
		}
		check(t, record.Time, Options{TimeFormat: strings.Trim(format, `"`)}, text+" => 2026-01-05T00:00:00Z")
	}
	check(t, record.Time, Options{}, "7 => !write it like")
	check(t, record.Time, Options{TimeFormat: "spreadsheet", Zone: time.UTC}, "46027.378472222 => 2026-01-05T09:05:00Z", "12 => !March 1900")
}

func TestDayWithNoMidnight(t *testing.T) {
	santiago, _ := Zone("America/Santiago")
	check(t, record.Time, Options{Zone: santiago}, "2026-09-05 => 2026-09-05T04:00:00Z", "2026-09-06 => 2026-09-06T04:00:00Z",
		"7 Sep 2026 => 2026-09-07T03:00:00Z", "2026-04-05 => 2026-04-05T04:00:00Z")
	havana, _ := Zone("America/Havana") // which has two
	check(t, record.Time, Options{Zone: havana}, "2026-11-01 => 2026-11-01T04:00:00Z", "2026-03-08 => 2026-03-08T05:00:00Z")
}

func TestTimes(t *testing.T) {
	for _, text := range []string{
		"2026-01-31T10:05:00+01:00", "31/Jan/2026:10:05:00 +0100", "31/JAN/2026:04:05:00 -0500", "Sat, 31 Jan 2026 09:05:00 GMT", "2026/1/31 9:05 UTC",
		"31.01.2026 14:35 +05:30", "1/31/2026 9:05:00 AM Z", "January 31st, 2026 9:05 pm +12", "2026-01-31 09:05:00,000+00", "31-Jan-2026 08:35 -00:30",
		"2026-01-31 10:05:00 +0100 CET", "Sat Jan 31 2026 10:05:00 GMT+0100 (Central European Standard Time)", "2026-01-31T10:05:00+01:00[Europe/Berlin]",
		"Sat Jan 31 09:05:00 UTC 2026", "20260131T100500+0100", "Jan 31, 2026 at 9:05 a.m. UTC", "2026年1月31日 18:05 +09:00",
	} {
		check(t, record.Time, Options{}, text+" => 2026-01-31T09:05:00Z")
	}
	check(t, record.Time, Options{}, "2026-01-31 => 2026-01-31T00:00:00Z", "01/02/2026 => !date_order", "2026-01-31 09:05 => !timezone",
		"31/01/26 => !four digits", "2026-02-30 => !calendar", "2026-01-31 09:05 CST => !zone", "46053 => !time_format", "31/Dez/2026:10:05:00 +0100 => !English")
	berlin, _ := time.LoadLocation("Europe/Berlin")
	check(t, record.Time, Options{Zone: berlin, DateOrder: "dmy"}, "01/07/2026 12:00 => 2026-07-01T10:00:00Z", "12/31/2026 => !calendar",
		"2026-03-29 02:30 => !clocks change", "2026-10-25 02:30 => !clocks change", "2026-10-25 03:30 => 2026-10-25T02:30:00Z")
	check(t, record.Time, Options{TimeFormat: "unix"}, "1769850300.5 => 2026-01-31T09:05:00.5Z", "1769850300000 => !years")
	check(t, record.Time, Options{TimeFormat: "060102 1504", Zone: berlin}, "260131 1005 => 2026-01-31T09:05:00Z", "x => !does not fit")
	check(t, record.Time, Options{TimeFormat: "2006-01-02 15"}, "2026-01-31 10 => !timezone")
	check(t, record.Time, Options{TimeFormat: "02.01.06"}, "31.01.26 => 2026-01-31T00:00:00Z")
	for _, layout := range []string{"", "02 Jan 2006 15:04 MST"} {
		check(t, record.Time, Options{TimeFormat: layout, Zone: berlin}, "31 Jan 2026 09:05 GMT => 2026-01-31T09:05:00Z",
			"31 Jan 2026 12:05 GMT+3 => 2026-01-31T09:05:00Z", "25 Oct 2026 02:30 CEST => 2026-10-25T00:30:00Z",
			"25 Oct 2026 02:30 CET => 2026-10-25T01:30:00Z", "31 Jan 2026 09:05 EST => !unknown or ambiguous")
	}
	india, _ := Zone("+05:30")
	check(t, record.Time, Options{Zone: india}, "2026-01-31 14:35 => 2026-01-31T09:05:00Z")
}

const logLine = `[::1] - a b [31/Jan/2026:10:05:00 +0100] "GET /\"x HTTP/1.1" 200 - "-" "curl [en] "`

func TestAccessLog(t *testing.T) {
	values := make([]record.Value, 10)
	err := AccessLog(true, nil)(logLine, values)
	if err != nil || values[0].Text != "[::1]" || values[1].Text != "a b" || values[5].Text != `/\"x` || values[7].Text != "0" || values[9].Text != "curl [en] " {
		t.Errorf("got %v, %v", values, err)
	}
	for _, bad := range []string{logLine + logLine, logLine[:50], strings.Replace(logLine, "200", "20", 1), "hello"} {
		if AccessLog(false, nil)(bad, values) == nil {
			t.Errorf("%q was read", bad)
		}
	}
}

func TestAccessLogsWithAPrefix(t *testing.T) {
	const refused = "virtual host"
	for start, want := range map[string]string{
		"client.example - kim":                                     "client.example kim",
		`192.0.2.1 - ""`:                                           `192.0.2.1 ""`,
		"192.0.2.1, 198.51.100.7, 10.0.0.4 - kim":                  "192.0.2.1 kim",
		"2001:db8::1,10.0.0.4 - -":                                 "2001:db8::1 -",
		"shop.example:443 192.0.2.1 - kim":                         "192.0.2.1 kim",
		"shop.example 192.0.2.1, 10.0.0.4 - -":                     "192.0.2.1 -",
		"Mar  3 08:00:01 web nginx[7]: 192.0.2.1 - -":              "192.0.2.1 -",
		"web_1  | 192.0.2.1 - -":                                   "192.0.2.1 -",
		"<14>1 2026-03-03T08:00:01Z web nginx - - - 192.0.2.1 - -": "192.0.2.1 -",
		"10.0.0.4 192.0.2.1 - -":                                   refused,
		"192.0.2.1 - [192.0.2.9] - -":                              refused,
		"shop.example:443 client.example - -":                      refused,
		"shop.example 192.0.2.1 -":                                 refused,
		"access.log:192.0.2.1 - -":                                 refused,
	} {
		values := make([]record.Value, 8)
		err := AccessLog(false, nil)(start+` [03/Mar/2026:08:00:01 +0100] "GET /red shoes HTTP/1.1" 200 45`+"\r\n", values)
		if got := values[0].Text + " " + values[1].Text; err != nil && !strings.Contains(err.Error(), want) || err == nil && (got != want || values[5].Text != "/red shoes") {
			t.Errorf("%q gave %v, %v; want %s", start, values, err, want)
		}
	}
}

func TestFurtherFieldsOfAnAccessLog(t *testing.T) {
	for end, want := range map[string]string{
		` 0.012 "a b" more`:         "0.012|a b",
		` - 0.1, 0.2`:               "|0.1, 0.2",
		``:                          "|",
		` x=1 up="a b" rt=0.012 y=`: "0.012|a b",
	} {
		values := make([]record.Value, 12)
		err := AccessLog(true, []string{"rt", "up"})(logLine+end, values)
		if got := values[10].Text + "|" + values[11].Text; err != nil || got != want {
			t.Errorf("%q gave %q, %v", end, got, err)
		}
	}
}

func TestFormats(t *testing.T) {
	json, csv := JSON([]string{"a", "b.c"}), CSV([]string{"a", "b"}, ';', "")
	deep, comma := JSON([]string{"l.o", "l.o.f.n"}), CSV([]string{"a", "b"}, 0, "")
	for _, c := range []struct {
		format     Format
		text, want string
	}{
		{json, `{"a": 1.10, "b": {"c": "x\ny"}}`, "[1.10 x\ny] <nil>"},
		{json, `{"b.c": [1], "b": 2}`, "[ [1]] <nil>"},
		{json, "{\"a\": \"\\n\xe9\"}", "not UTF-8"},
		{json, `{"a": 1} {"a": 2}`, "not valid JSON"},
		{csv, `1,5; "x;y"`, "[1,5 x;y] <nil>"},
		{csv, "A;B", ErrNoRecord.Error()},
		{csv, "b;a", "another order"},
		{csv, "1;2;3", "3 fields"},
		{csv, "1\n3;4", "several CSV rows"},
		{csv, "e\u0301;\"1\n2\"\n", "[\u00e9 1\n2] <nil>"},
		{comma, "Nord;12,50", "set delimiter"},
		{comma, "a;b,50", "[a;b 50] <nil>"},
		{json, `{"b.c": 1, "b": {"c": 2}, "\u0061": 3, "a": 4}`, "[4 1] <nil>"},
		{json, `{"b": [{"c": 1}]}`, `"b" is an array`},
		{json, `{"b": [ ]}`, "[ ] <nil>"},
		{json, `{"x": [1,], "a": 1}`, "not valid JSON"},
		{json, `{"a": 1`, "not valid JSON"},
		{deep, "{\"l.o\": {\n\"f.n\": \"x\"}}", `[{"f.n":"x"} x] <nil>`},
		{JSON([]string{"items.1.price", "items[1].price"}), `{"items": [{"price": 1}, {"price": 2}]}`, "[2 2] <nil>"},
		{JSON([]string{"m[0][1]", "m"}), `{"m": [[1, 2], []]}`, "[2 [[1, 2], []]] <nil>"},
		{JSON([]string{"a[0]", "b.2"}), `{"a[0]": 1, "b": [1]}`, "[1 ] <nil>"},
		{JSON([]string{"a.0", "b.0"}), `{"a": {"0": 1}, "b": [1,]}`, "not valid JSON"},
	} {
		values := make([]record.Value, 2)
		err := c.format(c.text, values)
		if got := fmt.Sprint(values, err); !strings.Contains(got, c.want) {
			t.Errorf("%q gave %q, want %q", c.text, got, c.want)
		}
	}
}

func TestJSONAllocatesNothing(t *testing.T) {
	fields := []record.Field{{Name: "page", Type: record.Text}, {Name: "at", Type: record.Time}, {Name: "u.n", Type: record.Int}, {Name: "d", Type: record.Decimal}}
	format, converter, values := JSON(record.NewSchema(fields...).Names()), NewConverter(fields, Options{}), make([]record.Value, len(fields))
	var layout Layout
	allocations := testing.AllocsPerRun(200, func() {
		clear(values)
		if format(`{"page":"/a","x":[1,{"y":2}],"at":"2026-01-31T09:05:00Z","u":{"n":7},"d":1.50}`, values) != nil || converter.Convert(values, &layout) != nil {
			t.Fatal("the record was refused")
		}
	})
	if allocations > 3 { // a pool drops some of its readers under the race detector
		t.Errorf("%v allocations for a record", allocations)
	}
}

// FuzzJSON checks that just what encoding/json takes is read, and with the same values.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"a":"\ud83d\n","b":{"c":[1, 2]}}`, `{"a":01}`, `{"a":1,}`, `{"b":{"c":null},"a":-0.0e1} `} {
		f.Add(seed)
	}
	format := JSON([]string{"a", "b", "b.c"})
	f.Fuzz(func(t *testing.T, text string) {
		values := make([]record.Value, 3)
		err := format(text, values)
		text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
		var object map[string]json.RawMessage
		valid := json.Unmarshal([]byte(text), &object) == nil && object != nil && utf8.ValidString(text)
		if valid != (err == nil) && !strings.Contains(fmt.Sprint(err), "is an array") {
			t.Fatalf("%q is valid: %v, but got %v", text, valid, err)
		}
		for i, key := range []string{"a", "b"} {
			var s string
			if raw := object[key]; err == nil && (values[i] != record.OfJSON([]byte(raw)) || bytes.HasPrefix(raw, []byte(`"`)) && (json.Unmarshal(raw, &s) != nil || s != values[i].Text)) {
				t.Fatalf("%q has %s under %s, but got %v", text, raw, key, values[i])
			}
		}
	})
}

// FuzzFormats checks that no text panics, and that an access log's fields are parts of its line.
func FuzzFormats(f *testing.F) {
	for _, seed := range []string{logLine + ` x="1" 2`, "a 192.0.2.1, ::1 - - " + logLine[12:], `1,"2"`} {
		f.Add(seed)
	}
	formats := []Format{CSV([]string{"a", "b"}, 0, ""), Regexp(regexp.MustCompile(`(?P<a>\d)?x`), []string{"a"})}
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range formats {
			_ = format(text, make([]record.Value, 2))
		}
		values := make([]record.Value, 12)
		_ = AccessLog(true, []string{"x", "y"})(text, values)
		for _, v := range values {
			if v.Text != "0" && !strings.Contains(text, v.Text) {
				t.Fatalf("%q is not in %q", v.Text, text)
			}
		}
	})
}

// FuzzNumbers checks that a decimal has the one form that arithmetic would give it.
func FuzzNumbers(f *testing.F) {
	for _, seed := range []string{"(1,234.50)", "1.5e3", "-0.0", "010", "+.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := (&Options{Written: true}).convert(record.OfText(text), record.Decimal, new(Layout), "")
		if err != nil || v.IsNull() {
			return
		}
		if again, _ := record.OfDecimal(v.Decimal()); again != v {
			t.Fatalf("%q is %v, which is written as %v", text, v, again)
		}
	})
}

// FuzzTimes checks that a time reads back as itself, whatever its format and zone.
func FuzzTimes(f *testing.F) {
	f.Add("Sat, 31 Jan 2026 9:05:00.5 pm +01", "")
	f.Add("Sat Jan 31 09:05:00 CET 2026", time.UnixDate)
	f.Add("1769850300.5", "unix")
	f.Add("46027.5", "spreadsheet")
	f.Add("Dec 31 23:59:59", "")
	berlin, _ := Zone("Europe/Berlin")
	f.Fuzz(func(t *testing.T, text, format string) {
		v, err := (&Options{TimeFormat: format, Zone: berlin}).convert(record.OfText(text), record.Time, &Layout{Stored: 1}, "")
		if again, _ := To(record.OfText(v.String()), record.Time); err == nil && again != v {
			t.Fatalf("%q is %v, which reads back as %v", text, v, again)
		}
	})
}
