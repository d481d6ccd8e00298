package parse

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/shopspring/decimal"
	"golang.org/x/text/currency"
	"golang.org/x/text/width"
)

var (
	plainNumber = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,4})?$`)
	// What stands before the digits, the digits with their marks, the exponent, and what follows.
	writtenNumber = regexp.MustCompile(`^([^0-9.,]*)([0-9.,](?:[0-9.,' ]*[0-9.,])?)([eE][+-]?[0-9]{1,4})?([^0-9]*)$`)
	// Groups of three, or India's of two and then three.
	groupedDigits = regexp.MustCompile(`^(?:[1-9][0-9]{0,2}(?:_[0-9]{3})+|[1-9][0-9]?(?:_[0-9]{2})+_[0-9]{3})$`)
	eitherWay     = regexp.MustCompile(`^[1-9][0-9]{0,2}[.,][0-9]{3}$`)
	typography    = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u2009", " ", "\u2212", "-", "\u2019", "'")
	currencyWords = []string{"kr", "kr.", "zł", "Kč", "Ft", "lei", "円", "元"}

	errNotNumber = errors.New("is not a number; want one like -1234.50")
)

// longestNumber keeps a huge cell from costing time. It is well above what a Decimal holds.
const longestNumber = 4000

// numbers reads one field's numbers as people write them.
//
// What it has seen only ever makes it refuse more. It never changes a value, which
// would make results depend on the order of the records.
type numbers struct {
	mark      string // the decimal mark, or empty if the job does not say
	currency  string // the job's, or else the first seen
	sawComma  bool   // as a decimal mark
	tookPoint bool   // for the decimal mark of a number such as 1.234
}

// strictNumber reads a number as programs write it.
func strictNumber(text string) (decimal.Decimal, error) {
	if len(text) > longestNumber || !plainNumber.MatchString(text) {
		return decimal.Decimal{}, errNotNumber
	}
	return decimal.NewFromString(text)
}

// read reads text. With doubtPoint, 1.234 is as ambiguous as 1,234.
func (n *numbers) read(text string, doubtPoint bool) (decimal.Decimal, error) {
	if len(text) > longestNumber {
		return decimal.Decimal{}, errNotNumber
	}
	if whole, fraction, found := strings.Cut(strings.TrimPrefix(text, "-"), "."); isDigits(whole) &&
		(!found || n.mark != "," && len(fraction) != 3 && isDigits(fraction)) {
		return decimal.NewFromString(text)
	}
	parts := writtenNumber.FindStringSubmatch(typography.Replace(width.Fold.String(text)))
	if parts == nil {
		return decimal.Decimal{}, errNotNumber
	}
	sign, unit, err := n.affixes(parts[1], parts[4])
	if err != nil {
		return decimal.Decimal{}, err
	}
	digits, err := n.digits(parts[2], doubtPoint || unit != "", parts[3] != "")
	if err != nil {
		return decimal.Decimal{}, err
	}
	if n.currency = cmp.Or(n.currency, unit); unit != "" && unit != n.currency {
		return decimal.Decimal{}, fmt.Errorf("is in the currency %s, and other amounts are in %s; convert them to one", unit, n.currency)
	}
	return decimal.NewFromString(sign + digits + parts[3])
}

func isDigits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// affixes finds the sign and the currency in what surrounds the digits.
func (n *numbers) affixes(before, after string) (sign, unit string, err error) {
	signs := ""
	strip := func(s string) string {
		return strings.TrimFunc(s, func(r rune) bool { return strings.ContainsRune("+-() ", r) })
	}
	for _, r := range before + "0" + after {
		if strings.ContainsRune("+-()0", r) {
			signs += string(r)
		}
	}
	switch signs {
	case "0", "+0":
	case "-0", "0-", "(0)":
		sign = "-"
	default:
		return "", "", errNotNumber
	}
	before, after = strip(before), strip(after)
	switch unit = before + after; {
	case unit == "%":
		return "", "", errors.New("is a percentage; save it as a plain number")
	case before != "" && after != "", unit != "" && unit != n.currency && !isCurrency(unit):
		return "", "", errNotNumber
	}
	return sign, unit, nil
}

// isCurrency takes an ISO code, or a sign such as €, US$ or kr. Cents are no currency.
func isCurrency(unit string) bool {
	if _, err := currency.ParseISO(unit); err == nil {
		return unit == strings.ToUpper(unit)
	}
	if slices.Contains(currencyWords, unit) {
		return true
	}
	symbol := []rune(strings.TrimLeft(unit, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"))
	return len(symbol) == 1 && unicode.Is(unicode.Sc, symbol[0]) && symbol[0] != '¢' &&
		(unit == string(symbol) || symbol[0] == '$' && unit != "M$" && unit != "K$" && unit != "B$")
}

// digits returns the digits without their grouping, and with a decimal point.
func (n *numbers) digits(text string, doubtPoint, hasExponent bool) (string, error) {
	mark := n.mark
	if last := strings.LastIndexAny(text, ".,"); mark == "" && last >= 0 {
		mark = text[last : last+1]
		if !hasExponent && eitherWay.MatchString(text) {
			if mark == "," || doubtPoint || n.sawComma {
				return "", fmt.Errorf(`is ambiguous: %q may be a decimal mark or a thousands separator; set decimal_mark to "." or ","`, mark)
			}
			n.tookPoint = true
		}
		if strings.Count(text, mark) > 1 {
			mark = map[string]string{".": ",", ",": "."}[mark]
		}
	}
	whole, fraction, _ := strings.Cut(text, cmp.Or(mark, "."))
	valid := isDigits(whole) || whole == "" && fraction != ""
	if at := strings.IndexAny(whole, ".,' "); at >= 0 {
		separator := whole[at : at+1]
		valid = groupedDigits.MatchString(strings.ReplaceAll(whole, separator, "_"))
		whole = strings.ReplaceAll(whole, separator, "")
	}
	switch {
	case valid && mark == "," && n.tookPoint:
		return "", errors.New(`has a decimal comma, so a number such as 1.234 above it, which was read with a decimal point, ` +
			`may have meant thousands; set decimal_mark and start over`)
	case valid && (fraction == "" || isDigits(fraction)):
	case n.mark != "":
		return "", fmt.Errorf("is not a number with the decimal mark %q; correct it, or decimal_mark", n.mark)
	default:
		return "", errors.New("is not a number: its decimal mark or thousands separators are out of place")
	}
	n.sawComma = n.sawComma || mark == ","
	if fraction == "" {
		return whole, nil
	}
	return "0" + whole + "." + fraction, nil
}
