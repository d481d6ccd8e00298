package number

import (
	"strings"
	"testing"
)

// check reads texts. A result that begins with ! is part of an error.
func check(t *testing.T, n Notation, cases ...string) {
	t.Helper()
	for _, c := range cases {
		text, want, _ := strings.Cut(c, " => ")
		got, err := n.Read(text, false)
		if part, refused := strings.CutPrefix(want, "!"); refused != (err != nil) || !refused && got != want || refused && !strings.Contains(err.Error(), part) {
			t.Errorf("%+v: %q gave %q, %v; want %q", n, text, got, err, want)
		}
	}
}

func TestNumbersThatShowTheirMark(t *testing.T) {
	for _, mark := range []string{"", ".", ",", Unclear} {
		check(t, Notation{Mark: mark},
			"12.50 => 12.50", "12,50 => 12.50", "1,234.50 => 1234.50", "1.234,50 => 1234.50", "1\u202f234,5 => 1234.5", "1’234.50 => 1234.50",
			"1,234,567 => 1234567", "1.234.567 => 1234567", "12,34,567.80 => 1234567.80", "0,125 => 0.125", "1234,567 => 1234.567", ".5 => .5",
			"(12.50) => -12.50", "12.50- => -12.50", "\u22123 => -3", "+3 => 3", "1.500E3 => 1.500E3", "１２．５ => 12.5",
			"45,- => 45", "80.– => 80", "1.200,-- => 1200", "-45,- => -45",
			"12% => !percentage", "1,23.4 => !out of place", "31.01.2026 => !out of place", "12 50 => !out of place", "5k => !not a number",
			"5 M$ => !not a number", "50¢ => !not a number", "--5 => !not a number", "(5 => !not a number", "NaN => !not a number",
			"0x10 => !not a number", "1e99999 => !not a number", ". => !not a number", "5 kg => !not a number", "1_000 000 => !not a number")
	}
}

func TestNumbersThatNeedAMark(t *testing.T) {
	check(t, Notation{}, "1.234 => !ambiguous", "1,234 => !ambiguous")
	check(t, Notation{Mark: "."}, "1.234 => 1.234", "1,234 => 1234")
	check(t, Notation{Mark: ","}, "1.234 => 1234", "1,234 => 1.234")
	check(t, Notation{Mark: ",", Fixed: true}, "1.234 => 1234", "12.50 => !decimal mark")
	check(t, Notation{Mark: Assumed, Currency: "EUR"}, "1.234 => 1.234", "1,234.5 => 1234.5", "1,234 => !ambiguous", "€1.234 => !ambiguous", "12,50 => !decimal comma")
}

func TestCurrencies(t *testing.T) {
	check(t, Notation{}, "$5 => !set currency")
	check(t, Notation{Currency: "EUR"}, "€100.00 => 100.00", "200 EUR => 200", "45,- € => 45", "-€5.10 => -5.10", "(€.50) => -.50", "$5 => !other amounts are in EUR")
	check(t, Notation{Currency: "CHF"}, "CHF 80.- => 80", "Fr.80.50 => 80.50")
	check(t, Notation{Currency: "CAD"}, "$5 => 5", "CA$5 => 5", "US$5 => !currency")
	check(t, Notation{Currency: Currency("$")}, "USD 5 => 5", "CAD 5 => !currency")
	check(t, Notation{Currency: "грн"}, "5 грн => 5")
	if !Agree("USD", "CAD") || !Agree("¥", "JPY") || Agree("USD", "EUR") {
		t.Error("$ may be CAD and ¥ JPY, but $ is never EUR")
	}
}

// A number that is read with nothing known has that value under any mark that fits it.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{"($1,234.50)", "1.5e3", "1.234.567", "12,- $", "1'234"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		plain, err := Notation{Currency: "USD"}.Read(text, false)
		if err != nil {
			return
		}
		if _, _, ok := Inspect(text); !ok || !Plain(plain) {
			t.Fatalf("%q gave %q, which is not plain; Inspect takes it: %v", text, plain, ok)
		}
		for _, mark := range []string{".", ","} {
			if other, err := (Notation{mark, true, "USD"}).Read(text, false); err == nil && other != plain && !strings.ContainsAny(plain, "eE") {
				t.Fatalf("%q was read as %v, and with the mark %q is %v", text, plain, mark, other)
			}
		}
	})
}
