package sqlite

import (
	"database/sql/driver"
	"fmt"
	"math"
	"strings"
	"sync"

	"github.com/shopspring/decimal"
	"modernc.org/sqlite"

	"github.com/gale/gale/connect/internal/dialect"
)

// refusal begins the errors of our functions, of which SQLite passes on only the text.
const refusal = "no exact result"

var ownDriver = sync.OnceValue(func() *sqlite.Driver {
	d := &sqlite.Driver{}
	d.MustRegisterDeterministicScalarFunction("gale_add", 2, addInts)
	d.MustRegisterDeterministicScalarFunction("gale_decimal", 3, combineDecimals)
	return d
})

// addInts gets the sums that SQLite's own addition does not make an integer of.
func addInts(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
	stored, added := args[0], args[1]
	switch _, isInt := stored.(int64); {
	case stored == nil:
		return added, nil
	case added == nil:
		return stored, nil
	case !isInt:
		return nil, fmt.Errorf("%s: the table holds %#v where an integer should be", refusal, stored)
	}
	return nil, fmt.Errorf("%s: the sum of %d and %d does not fit in 64 bits; use a decimal", refusal, stored, added)
}

// combineDecimals takes a role, the stored value and the added one.
func combineDecimals(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
	switch {
	case args[1] == nil:
		return args[2], nil
	case args[2] == nil:
		return args[1], nil
	}
	stored, err := parseDecimal(args[1])
	if err != nil {
		return nil, err
	}
	added, err := parseDecimal(args[2])
	if err != nil {
		return nil, err
	}
	switch args[0] {
	case int64(dialect.Min):
		return dialect.FormatDecimal(decimal.Min(stored, added)), nil
	case int64(dialect.Max):
		return dialect.FormatDecimal(decimal.Max(stored, added)), nil
	}
	if _, floating := args[2].(float64); floating {
		return stored.Add(added).InexactFloat64(), nil
	}
	return dialect.FormatDecimal(stored.Add(added)), nil
}

func parseDecimal(value driver.Value) (decimal.Decimal, error) {
	switch v := value.(type) {
	case int64:
		return decimal.NewFromInt(v), nil
	case float64:
		// Its shortest spelling is the exact sum so far, while that has at most 15 digits.
		if !math.IsInf(v, 0) {
			return decimal.NewFromFloat(v), nil
		}
	case string:
		// We write no exponent, and a large one would take all memory to spell out.
		if d, err := decimal.NewFromString(v); err == nil && !strings.ContainsAny(v, "eE") {
			return d, nil
		}
	}
	return decimal.Zero, fmt.Errorf("%s: the table holds %#v where a decimal number should be", refusal, value)
}
