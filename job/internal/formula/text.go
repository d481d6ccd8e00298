package formula

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
)

// maxText is the longest that an expression can make a text grow.
const maxText = 16 << 20

var errLongText = fmt.Errorf("the computed text would be longer than %d MiB; shorten its parts first, or filter such records out", maxText>>20)

func join(a, b string) (value, error) {
	if len(a)+len(b) > maxText {
		return value{}, errLongText
	}
	return record.OfText(a + b), nil
}

func replace(v operands) (value, error) {
	text, old, with := v[0].Text, v[1].Text, v[2].Text
	if growth := int64(len(with) - len(old)); growth > 0 && int64(len(text))+growth*int64(strings.Count(text, old)) > maxText {
		return value{}, errLongText
	}
	return record.OfText(strings.ReplaceAll(text, old, with)), nil
}

func trim(v operands) string {
	if v[1].IsNull() {
		return strings.TrimSpace(v[0].Text)
	}
	return strings.Trim(v[0].Text, v[1].Text)
}

func length(v operands) (value, error) {
	if parse.Nested(v[0]) {
		return record.OfInt(parse.Count(v[0])), nil
	}
	return record.OfInt(int64(utf8.RuneCountInString(v[0].Text))), nil
}
