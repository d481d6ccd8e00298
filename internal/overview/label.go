package overview

import (
	"strconv"
	"unicode/utf8"
)

// Label quotes a name that is not UTF-8, which Prometheus would refuse.
func Label(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}
