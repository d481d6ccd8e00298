package table

import (
	"regexp"
	"strings"
)

// AppendRow adds a row that package cell reads back, with its line break.
func AppendRow(text []byte, fields []string, delimiter byte) []byte {
	for i, field := range fields {
		if i > 0 {
			text = append(text, delimiter)
		}
		// Spreadsheets guess the delimiter, so a field with any of the usual ones is quoted.
		plain := !strings.ContainsAny(field, "\",;\t\r\n") && strings.IndexByte(field, delimiter) < 0
		if plain && strings.TrimSpace(field) == field && (field != "" || len(fields) > 1) {
			text = append(text, field...)
		} else {
			text = append(append(append(text, '"'), strings.ReplaceAll(field, `"`, `""`)...), '"')
		}
	}
	return append(text, '\n')
}

var signedNumber = regexp.MustCompile(`^[+-]([0-9.,]+([eE][+-]?[0-9]+)?|Inf)?$`)

// Defuse keeps a spreadsheet from running a field as a formula.
func Defuse(field string) string {
	start := strings.TrimLeft(field, " \t\r\n")
	if start == "" || !strings.ContainsAny(start[:1], "=+-@") || signedNumber.MatchString(start) {
		return field
	}
	return "'" + field
}
