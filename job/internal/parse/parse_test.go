package parse

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/width"

	"github.com/gale/gale/job/internal/record"
)

// check converts texts in order. A result that begins with ! is part of an error.
func check(t *testing.T, to record.Type, o Options, doubt bool, cases ...string) {
	t.Helper()
	for _, c := range cases {
		texts, want, _ := strings.Cut(c, " => ")
		converter := NewConverter([]record.Field{{Name: "f", Type: to}}, o)
		converter.DoubtPoint = doubt
		var got string
		for text := range strings.SplitSeq(texts, " then ") {
			values := []record.Value{record.OfText(text)}
			if err := converter.Convert(values); err != nil {
				got = "!" + err.Error()
			} else {
				got = values[0].String()
			}
		}
		if part, refused := strings.CutPrefix(want, "!"); got != want && (!refused || got[0] != '!' || !strings.Contains(got, part)) {
			t.Errorf("%q gave %q, want %q", texts, got, want)
		}
	}
}

func TestNumbers(t *testing.T) {
	check(t, record.Decimal, Options{}, false,
		" 12.50  => 12.50", "12,50 => 12.50", "1,234.50 => 1234.50", "1.234,50 => 1234.50", "1\u202f234,5 => 1234.5", "1’234.50 => 1234.50",
		"1,234,567 => 1234567", "1.234.567 => 1234567", "12,34,567.80 => 1234567.80", "1.234 => 1.234", "0,125 => 0.125", ".5 => 0.5",
		"$5 => 5", "-$5.10 => -5.10", "12,50 € => 12.50", "USD 5 => 5", "R$ 1,50 => 1.50", "($12.50) => -12.50", "12.50- => -12.50", "\u22123 => -3",
		"+3 => 3", "1.5E3 => 1500", "１２．５ => 12.5", "123456789012345678901234567890.01 => 123456789012345678901234567890.01",
		"1,234 => !ambiguous", "1,5 then 1.234 => !ambiguous", "$1 then €2 => !currency", "12% => !percentage", "1,23.4 => !out of place",
		"31.01.2026 => !out of place", "12 50 => !out of place", "5k => !not a number", "5 M$ => !not a number", "50¢ => !not a number", "--5 => !not a number",
		"(5 => !not a number", "NaN => !not a number", "0x10 => !not a number", "1e9999 => !overflow", " => !missing", ". => !not a number")
	check(t, record.Decimal, Options{}, false, "1.234 then 12,50 => !may have meant thousands", "1.23 then 12,50 => 12.50", "€1.234 => !ambiguous",
		"1 234,00 kr => 1234.00", "12,50 zł => 12.50", "5 kg => !not a number")
	check(t, record.Decimal, Options{Currency: "грн"}, false, "5 грн => 5")
	check(t, record.Int, Options{}, false, "1.000 => !ambiguous", "1.000.000 => 1000000")
	check(t, record.Decimal, Options{}, true, "1.234 => !ambiguous", "1.23 => 1.23")
	check(t, record.Decimal, Options{DecimalMark: ","}, true, "1.234 => 1234", "1,234 => 1.234", "12.50 => !decimal mark")
	check(t, record.Decimal, Options{DecimalMark: ".", Currency: "$"}, true, "1.234 => 1.234", "1,234 => 1234", "12,50 => !decimal mark", "€1 => !currency")
	check(t, record.Int, Options{}, false, "9223372036854775807 => 9223372036854775807", "9223372036854775808 => !overflows", "2.0 => 2", "2.5 => !whole")
}

func TestTimes(t *testing.T) {
	for _, text := range []string{
		"2026-01-31T10:05:00+01:00", "31/Jan/2026:10:05:00 +0100", "31/JAN/2026:04:05:00 -0500", "Sat, 31 Jan 2026 09:05:00 GMT", "2026/1/31 9:05 UTC",
		"31.01.2026 14:35 +05:30", "1/31/2026 9:05:00 AM Z", "January 31st, 2026 9:05 pm +12", "2026-01-31 09:05:00,000+00", "31-Jan-2026 08:35 -00:30",
		"2026-01-31 10:05:00 +0100 CET", "Sat Jan 31 2026 10:05:00 GMT+0100 (Central European Standard Time)", "2026-01-31T10:05:00+01:00[Europe/Berlin]",
		"Sat Jan 31 09:05:00 UTC 2026", "20260131T100500+0100", "Jan 31, 2026 at 9:05 a.m. UTC", "2026年1月31日 18:05 +09:00",
	} {
		check(t, record.Time, Options{}, false, text+" => 2026-01-31T09:05:00Z")
	}
	check(t, record.Time, Options{}, false, "2026-01-31 => 2026-01-31T00:00:00Z", "01/02/2026 => !date_order", "2026-01-31 09:05 => !timezone",
		"31/01/26 => !four digits", "2026-02-30 => !calendar", "2026-01-31 09:05 CST => !zone", "46053 => !time_format", "31/Dez/2026:10:05:00 +0100 => !English")
	berlin, _ := time.LoadLocation("Europe/Berlin")
	check(t, record.Time, Options{Zone: berlin, DateOrder: "dmy"}, false, "01/07/2026 12:00 => 2026-07-01T10:00:00Z", "12/31/2026 => !calendar",
		"2026-03-29 02:30 => !clocks change", "2026-10-25 02:30 => !clocks change", "2026-10-25 03:30 => 2026-10-25T02:30:00Z")
	check(t, record.Time, Options{TimeFormat: "unix"}, false, "1769850300.5 => 2026-01-31T09:05:00.5Z", "1769850300000 => !years")
	check(t, record.Time, Options{TimeFormat: "060102 1504", Zone: berlin}, false, "260131 1005 => 2026-01-31T09:05:00Z", "x => !does not fit")
	check(t, record.Time, Options{TimeFormat: "2006-01-02 15"}, false, "2026-01-31 10 => !timezone")
	check(t, record.Time, Options{TimeFormat: "02.01.06"}, false, "31.01.26 => 2026-01-31T00:00:00Z")
	for _, layout := range []string{"", "02 Jan 2006 15:04 MST"} {
		check(t, record.Time, Options{TimeFormat: layout, Zone: berlin}, false, "31 Jan 2026 09:05 GMT => 2026-01-31T09:05:00Z",
			"31 Jan 2026 12:05 GMT+3 => 2026-01-31T09:05:00Z", "25 Oct 2026 02:30 CEST => 2026-10-25T00:30:00Z",
			"25 Oct 2026 02:30 CET => 2026-10-25T01:30:00Z", "31 Jan 2026 09:05 EST => !unknown or ambiguous")
	}
	india, _ := Zone("+05:30")
	check(t, record.Time, Options{Zone: india}, false, "2026-01-31 14:35 => 2026-01-31T09:05:00Z")
}

const logLine = `[::1] - a b [31/Jan/2026:10:05:00 +0100] "GET /\"x HTTP/1.1" 200 - "-" "curl [en] "`

func TestAccessLog(t *testing.T) {
	values := make([]record.Value, 10)
	err := AccessLog(true)(logLine, values)
	if err != nil || values[0].Text != "[::1]" || values[1].Text != "a b" || values[5].Text != `/\"x` || values[7].Text != "0" || values[9].Text != "curl [en] " {
		t.Errorf("got %v, %v", values, err)
	}
	for _, bad := range []string{logLine + logLine, logLine[:50], strings.Replace(logLine, "200", "20", 1), "hello"} {
		if AccessLog(false)(bad, values) == nil {
			t.Errorf("%q was read", bad)
		}
	}
}

func TestFormats(t *testing.T) {
	json, csv := JSON([]string{"a", "b.c"}), CSV([]string{"a", "b"}, ';')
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
		{csv, "1;2\n3;4", "2 CSV rows"},
	} {
		values := make([]record.Value, 2)
		err := c.format(c.text, values)
		if got := fmt.Sprint(values, err); !strings.Contains(got, c.want) {
			t.Errorf("%q gave %q, want %q", c.text, got, c.want)
		}
	}
}

// FuzzFormats checks that no text panics, and that an access log's fields are parts of its line.
func FuzzFormats(f *testing.F) {
	for _, seed := range []string{logLine, `{"a":{"b":1}}`, `1,"2"`} {
		f.Add(seed)
	}
	formats := []Format{JSON([]string{"a.b"}), CSV([]string{"a", "b"}, ','), Regexp(regexp.MustCompile(`(?P<a>\d)?x`), []string{"a"})}
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range formats {
			_ = format(text, make([]record.Value, 2))
		}
		values := make([]record.Value, 10)
		_ = AccessLog(true)(text, values)
		for _, v := range values {
			if v.Text != "0" && !strings.Contains(text, v.Text) {
				t.Fatalf("%q is not in %q", v.Text, text)
			}
		}
	})
}

// FuzzNumbers checks that a number reads back as itself, and that one which is read
// without a decimal mark has the value that it has with either mark that fits it.
func FuzzNumbers(f *testing.F) {
	for _, seed := range []string{"($1,234.50)", "1.5e3", "1.234.567", "12,- €", "1'234"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		read := func(mark string) (record.Value, error) {
			return new(Options).convert(record.OfText(text), record.Decimal, &numbers{mark: mark}, true)
		}
		v, err := read("")
		if err != nil {
			return
		}
		if again, _ := To(record.OfText(v.String()), record.Decimal); again != v {
			t.Fatalf("%q is %v, which reads back as %v", text, v, again)
		}
		for _, mark := range []string{".", ","} {
			if other, err := read(mark); err == nil && other != v && !strings.ContainsAny(width.Fold.String(text), "eE") {
				t.Fatalf("%q was read as %v, and with the mark %q is %v", text, v, mark, other)
			}
		}
	})
}

// FuzzTimes checks that a time reads back as itself, whatever its format and zone.
func FuzzTimes(f *testing.F) {
	f.Add("Sat, 31 Jan 2026 9:05:00.5 pm +01", "")
	f.Add("Sat Jan 31 09:05:00 CET 2026", time.UnixDate)
	f.Add("1769850300.5", "unix")
	berlin, _ := Zone("Europe/Berlin")
	f.Fuzz(func(t *testing.T, text, format string) {
		v, err := (&Options{TimeFormat: format, Zone: berlin}).convert(record.OfText(text), record.Time, nil, false)
		if again, _ := To(record.OfText(v.String()), record.Time); err == nil && again != v {
			t.Fatalf("%q is %v, which reads back as %v", text, v, again)
		}
	})
}
