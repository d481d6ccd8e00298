// Package number reads numbers as people and spreadsheets write them. It
// remembers nothing: what a number cannot show by itself comes in a [Notation].
package number

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// What is known of the decimal mark, besides "." and ",". The values are stored.
const (
	// Unclear says that the mark may be either.
	Unclear = "unclear"
	// Assumed says that 1.234 is taken for a fraction, as nothing speaks against it.
	Assumed = "assumed"
)

// longest keeps a huge cell from costing time. It is well above what a decimal holds.
const longest = 4000

// ErrNotNumber is the error of text that is nothing like a number. Like the
// others here, it is worded to follow that text.
var ErrNotNumber = errors.New("is not a number; want one like -1234.50")

// Typography replaces the spaces, dashes and apostrophes of typeset text.
var Typography = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u2009", " ", "\u2212", "-", "\u2013", "-", "\u2014", "-", "\u2019", "'")

// Groups of three, or India's of two and then three.
var grouped = regexp.MustCompile(`^(?:[1-9][0-9]{0,2}(?:_[0-9]{3})+|[1-9][0-9]?(?:_[0-9]{2})+_[0-9]{3})$`)

// Notation is what a number's surroundings say of it.
type Notation struct {
	Mark     string // decides a number such as 1.234, which fits either
	Fixed    bool   // a number that needs the other mark is refused
	Currency string // the one that an amount may be in, as Currency spells it
}

// Digits reports whether s is one or more digits.
func Digits(s string) bool {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return false
		}
	}
	return s != ""
}

// Plain reports whether text is a number as programs write it.
func Plain(text string) bool {
	text, exponent := cutExponent(unsigned(text))
	whole, fraction, found := strings.Cut(text, ".")
	return len(text) <= longest && (exponent == "" || validExponent(exponent)) &&
		(Digits(whole) && !found || Digits(fraction) && (whole == "" || Digits(whole)))
}

func unsigned(text string) string {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		return text[1:]
	}
	return text
}

func cutExponent(text string) (before, exponent string) {
	for i := range len(text) {
		if text[i] == 'e' || text[i] == 'E' {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

func validExponent(exponent string) bool {
	digits := unsigned(exponent[1:])
	return len(digits) <= 4 && Digits(digits)
}

// Read returns the plain form of text. If whole, 1.000 is more likely a thousand than one.
func (n Notation) Read(text string, whole bool) (string, error) {
	if hasPoint(text) && (!n.Fixed || n.Mark == ".") {
		return text, nil
	}
	return n.readInFull(text, whole)
}

// hasPoint is the short cut to a number such as -12.50, whose point can be nothing but its decimal mark.
func hasPoint(text string) bool {
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	return len(fraction) != 3 && len(text) <= longest && Digits(fraction) && Digits(whole)
}

func (n Notation) readInFull(text string, whole bool) (string, error) {
	w, err := take(text)
	if err != nil {
		return "", err
	}
	mark, certain := w.mark()
	switch {
	case n.Fixed, !certain && (n.Mark == "." || n.Mark == ","):
		mark = n.Mark
	case !certain && (n.Mark != Assumed || mark == "," || whole || w.unit != ""):
		return "", fmt.Errorf(`is ambiguous: %q may be a decimal mark or a thousands separator; set decimal_mark to "." or ","`, mark)
	}
	digits, valid := w.plain(mark)
	switch {
	case w.unit != "" && !isCurrency(w.unit) && Currency(w.unit) != n.Currency:
		return "", ErrNotNumber
	case !valid && n.Fixed:
		return "", fmt.Errorf("is not a number with the decimal mark %q; correct it, or decimal_mark", mark)
	case !valid:
		return "", errors.New("is not a number: its decimal mark or thousands separators are out of place")
	case mark == "," && n.Mark == Assumed:
		return "", errors.New(`has a decimal comma, where a number such as 1.234 is read with a decimal point; correct it, or set decimal_mark to "," for all the input`)
	case w.unit == "" || stands(w.unit, n.Currency):
		return digits, nil
	case n.Currency == "":
		return "", fmt.Errorf("is in the currency %s; set currency to the one that all amounts are in", w.unit)
	}
	return "", fmt.Errorf("is in the currency %s, and the other amounts are in %s; convert them to one", w.unit, n.Currency)
}

// Inspect returns what a number shows of its notation: a mark that is ".", ",",
// Unclear or empty, and a currency or none.
func Inspect(text string) (mark, currency string, ok bool) {
	if hasPoint(text) {
		return ".", "", true
	}
	return inspectInFull(text)
}

func inspectInFull(text string) (mark, currency string, ok bool) {
	w, err := take(text)
	if err != nil || w.unit != "" && !isCurrency(w.unit) {
		return "", "", false
	}
	mark, certain := w.mark()
	if _, valid := w.plain(mark); !valid {
		return "", "", false
	}
	if !certain {
		mark = Unclear
	}
	return mark, Currency(w.unit), true
}

// written is a number taken apart.
type written struct {
	sign, digits, exponent, unit string
}

func take(text string) (w written, err error) {
	if len(text) > longest {
		return w, ErrNotNumber
	}
	if utf8.RuneCountInString(text) != len(text) {
		text = Typography.Replace(width.Fold.String(text))
	}
	isDigit := func(r rune) bool { return r >= '0' && r <= '9' }
	from, to := strings.IndexFunc(text, isDigit), strings.LastIndexFunc(text, isDigit)+1
	if from < 0 {
		return w, ErrNotNumber
	}
	if from > 0 && isMark(text[from-1]) && !isCurrency(bare(text[:from])) { // .5, but not Rs.5
		from--
	}
	after := text[to:]
	if after != "" && isMark(after[0]) { // the dash of 45,- stands for no cents
		to, after = to+1, strings.TrimLeft(after[1:], "-")
	}
	if w.digits, w.exponent = cutExponent(text[from:to]); w.exponent != "" && !validExponent(w.exponent) {
		return w, ErrNotNumber
	}
	before := text[:from]
	if before == "" && after == "" {
		return w, nil
	}
	switch signs(before) + "0" + signs(after) {
	case "0", "+0":
	case "-0", "0-", "(0)":
		w.sign = "-"
	default:
		return w, ErrNotNumber
	}
	before, after = bare(before), bare(after)
	switch w.unit = before + after; {
	case w.unit == "%":
		return w, errors.New("is a percentage; save it as a plain number")
	case before != "" && after != "":
		return w, ErrNotNumber
	}
	return w, nil
}

func isMark(c byte) bool { return c == '.' || c == ',' }

func bare(affix string) string { return strings.Trim(affix, "+-() ") }

func signs(affix string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("+-()", r) {
			return r
		}
		return -1
	}, affix)
}

// mark returns the decimal mark that the digits suggest, if they have a point or a comma.
func (w written) mark() (mark string, certain bool) {
	at := strings.LastIndexAny(w.digits, ".,")
	if at < 0 {
		return "", true
	}
	whole, mark, fraction := w.digits[:at], w.digits[at:at+1], w.digits[at+1:]
	switch repeated := strings.Contains(whole, mark); {
	case repeated && mark == ".":
		return ",", true
	case repeated:
		return ".", true
	}
	return mark, len(fraction) != 3 || len(whole) > 3 || !Digits(whole) || whole[0] == '0' || w.exponent != ""
}

// plain returns the number without its grouping, and with a decimal point.
func (w written) plain(mark string) (_ string, valid bool) {
	whole, fraction := w.digits, ""
	if mark != "" {
		whole, fraction, _ = strings.Cut(whole, mark)
	}
	valid = Digits(whole) || whole == "" && fraction != ""
	if at := strings.IndexAny(whole, ".,' "); at >= 0 {
		separator := whole[at : at+1]
		valid = !strings.Contains(whole, "_") && grouped.MatchString(strings.ReplaceAll(whole, separator, "_"))
		whole = strings.ReplaceAll(whole, separator, "")
	}
	switch {
	case fraction == "":
	case mark == "." && len(whole)+1+len(fraction) == len(w.digits):
		whole = w.digits
	default:
		whole += "." + fraction
	}
	return w.sign + whole + w.exponent, valid && (fraction == "" || Digits(fraction))
}
