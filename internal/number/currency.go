package number

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/currency"
)

// codes has the signs and words that mostly stand for one currency.
var codes = map[string]string{
	"€": "EUR", "$": "USD", "US$": "USD", "£": "GBP", "R$": "BRL", "CA$": "CAD", "A$": "AUD", "AU$": "AUD", "NZ$": "NZD", "HK$": "HKD", "MX$": "MXN",
	"₹": "INR", "₩": "KRW", "₽": "RUB", "₺": "TRY", "₴": "UAH", "₪": "ILS", "₫": "VND", "฿": "THB", "円": "JPY", "元": "CNY", "RMB": "CNY",
	"zł": "PLN", "Kč": "CZK", "Ft": "HUF", "lei": "RON", "Fr.": "CHF", "kr": "kr", "kr.": "kr", "Rs": "Rs", "Rs.": "Rs",
}

// Currency returns one spelling for all the ways to write a currency: € and EUR are both EUR.
func Currency(unit string) string { return cmp.Or(codes[unit], unit) }

// isCurrency takes an ISO code, or a sign such as €, US$ or kr. Cents are no currency.
func isCurrency(unit string) bool {
	if codes[unit] != "" {
		return true
	}
	if _, err := currency.ParseISO(unit); err == nil {
		return unit == strings.ToUpper(unit)
	}
	rest := strings.TrimLeft(unit, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
	sign, size := utf8.DecodeRuneInString(rest)
	return size == len(rest) && unicode.Is(unicode.Sc, sign) && sign != '¢' &&
		(unit == rest || sign == '$' && unit != "M$" && unit != "K$" && unit != "B$")
}

// stands reports whether unit is a way to write a currency, as $ is for CAD too.
func stands(unit, code string) bool {
	if Currency(unit) == code {
		return true
	}
	iso, err := currency.ParseISO(code)
	return err == nil && fmt.Sprint(currency.NarrowSymbol(iso)) == strings.TrimSuffix(unit, ".")
}

// Agree reports whether amounts in the currency seen may be in the one named, as
// ¥ may be JPY. Both are as [Currency] spells them.
func Agree(seen, named string) bool {
	for unit, code := range codes {
		if code == seen && stands(unit, named) {
			return true
		}
	}
	return stands(seen, named)
}
