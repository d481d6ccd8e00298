package galetest_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
)

type spout = gale.Spout[string, int64]

// wordsFixture describes a spout over the words of a string.
var wordsFixture = galetest.SpoutFixture[string, spout]{
	Load: func(_ *testing.T, n int) (source string) {
		for record := range n {
			source += strconv.Itoa(record) + " "
		}
		return source
	},
	Spout: func(_ *testing.T, source string) func(gale.Task) (spout, error) {
		return gale.FromSeq(strings.FieldsSeq(source))
	},
	Record: func(value string) int {
		record, err := strconv.Atoi(value)
		if err != nil {
			return -1
		}
		return record
	},
	Finite: true,
}

func ExampleTestSpout() {
	// In a _test.go file this is func TestWordsSpout(t *testing.T).
	_ = func(t *testing.T) { galetest.TestSpout(t, wordsFixture) }
}
