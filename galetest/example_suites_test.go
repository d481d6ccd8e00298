package galetest_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/txn"
)

type spout = gale.Spout[string, int64]

// The input of the examples is a string of numbers.
func numbers(_ *testing.T, n int) (input string) {
	for record := range n {
		input += strconv.Itoa(record) + " "
	}
	return input
}

func recordOf(value string) int {
	record, err := strconv.Atoi(value)
	if err != nil {
		return -1
	}
	return record
}

var spoutFixture = galetest.SpoutFixture[string, spout]{
	Load: numbers,
	Spout: func(_ *testing.T, input string) func(gale.Task) (spout, error) {
		return gale.FromSeq(strings.FieldsSeq(input))
	},
	Record: recordOf,
	Finite: true,
}

func ExampleTestSpout() {
	// In a _test.go file this is func TestMySpout(t *testing.T).
	_ = func(t *testing.T) { galetest.TestSpout(t, spoutFixture) }
}

var sourceFixture = galetest.SourceFixture[string]{
	Load:   numbers,
	Source: func(_ *testing.T, input string) txn.Source[string] { return txn.FromSlice(strings.Fields(input)) },
	Record: recordOf,
	Finite: true,
}

func ExampleTestSource() {
	// In a _test.go file this is func TestMySource(t *testing.T).
	_ = func(t *testing.T) { galetest.TestSource(t, sourceFixture) }
}

func storeFixture() galetest.StoreFixture {
	databases := map[string]txn.Store{}
	return galetest.StoreFixture{
		Create: func(t *testing.T) string {
			databases[t.Name()] = txn.NewMemoryStore()
			return t.Name()
		},
		Open: func(_ *testing.T, name string) txn.Store { return databases[name] },
	}
}

func ExampleTestStore() {
	// In a _test.go file this is func TestMyStore(t *testing.T).
	_ = func(t *testing.T) { galetest.TestStore(t, storeFixture()) }
}
