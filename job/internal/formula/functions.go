package formula

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/shopspring/decimal"
	"golang.org/x/text/unicode/norm"

	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/suggest"
)

// function is something that an expression can call.
type function struct {
	// parameters has a word for each: text, number, int, time or value. The last may end in "?".
	parameters string
	result     record.Type // Null for that of the arguments
	call       func(operands) (value, error)
}

var functions = map[string]function{
	"int":     conversion(record.Int),
	"decimal": conversion(record.Decimal),
	"text":    conversion(record.Text),
	"bool":    conversion(record.Bool),
	"time":    conversion(record.Time),

	"lower":      onText("text", func(v operands) string { return strings.ToLower(v[0].Text) }),
	"upper":      onText("text", func(v operands) string { return strings.ToUpper(v[0].Text) }),
	"normalize":  onText("text", func(v operands) string { return norm.NFC.String(v[0].Text) }),
	"trim":       onText("text text?", trim),
	"trimPrefix": onText("text text", func(v operands) string { return strings.TrimPrefix(v[0].Text, v[1].Text) }),
	"trimSuffix": onText("text text", func(v operands) string { return strings.TrimSuffix(v[0].Text, v[1].Text) }),
	"replace":    {"text text text", record.Text, replace},
	"before":     onText("text text", func(v operands) string { s, _, _ := strings.Cut(v[0].Text, v[1].Text); return s }),
	"after":      onText("text text", func(v operands) string { _, s, _ := strings.Cut(v[0].Text, v[1].Text); return s }),
	"format":     {"time text text?", record.Text, nil}, // see formatTime
	"len":        {"text", record.Int, length},
	"unix":       {"time", record.Int, func(v operands) (value, error) { return record.OfInt(v[0].Time().Unix()), nil }},

	"abs":   onNumber(decimal.Decimal.Abs),
	"floor": onNumber(decimal.Decimal.Floor),
	"ceil":  onNumber(decimal.Decimal.Ceil),
	"round": {"number int?", record.Decimal, round},
	"min":   extreme(-1),
	"max":   extreme(1),
}

func conversion(to record.Type) function {
	return function{"value", to, func(v operands) (value, error) {
		result, err := parse.To(v[0], to)
		if err == nil && result.IsNull() {
			err = fmt.Errorf("an empty text is no %v", to)
		}
		return result, err
	}}
}

func onText(parameters string, f func(operands) string) function {
	return function{parameters, record.Text, func(v operands) (value, error) { return record.OfText(f(v)), nil }}
}

func onNumber(f func(decimal.Decimal) decimal.Decimal) function {
	return function{"number", record.Null, func(v operands) (value, error) {
		result, err := record.OfDecimal(f(v[0].Decimal()))
		if err != nil {
			return result, err
		}
		return parse.To(result, v[0].Type)
	}}
}

func round(v operands) (value, error) {
	if places := v[1].Number; places < -record.MaxDigits || places > record.MaxDigits {
		return value{}, fmt.Errorf("round takes at most %d places", record.MaxDigits)
	}
	return record.OfDecimal(v[0].Decimal().Round(int32(v[1].Number)))
}

func extreme(side int) function {
	return function{"value value", record.Null, func(v operands) (value, error) {
		if record.Compare(v[1], v[0]) == side {
			return v[1], nil
		}
		return v[0], nil
	}}
}

func takes(parameter string, t record.Type) bool {
	switch parameter = strings.TrimSuffix(parameter, "?"); parameter {
	case "value":
		return true
	case "text":
		return t.Textual()
	case "number":
		return t.Numeric()
	}
	return parameter == t.String()
}

func (c *compiler) call(name string, nodes []ast.Node) (Formula, error) {
	f, ok := functions[name]
	if !ok {
		return Formula{}, fmt.Errorf("unknown function %q; %s", name, suggest.Hint(name, slices.Sorted(maps.Keys(functions))))
	}
	arguments, err := c.compileAll(nodes...)
	if err != nil {
		return Formula{}, err
	}
	parameters := strings.Fields(f.parameters)
	signature := fmt.Sprintf("%s(%s)", name, strings.Join(parameters, ", "))
	if len(nodes) > len(parameters) || len(nodes) < len(parameters)-strings.Count(f.parameters, "?") {
		return Formula{}, fmt.Errorf("%s is given %d arguments", signature, len(nodes))
	}
	for i, a := range arguments {
		if !takes(parameters[i], a.Type) {
			return Formula{}, fmt.Errorf("argument %d of %s is %v; %s", i+1, signature, a.Type, conversionHint)
		}
	}
	if name == "format" {
		return formatTime(arguments)
	}
	if f.result == record.Null {
		if f.result, err = unify(arguments); err != nil {
			return Formula{}, err
		}
		if f.result == record.Any {
			return Formula{}, fmt.Errorf("%s cannot order values of type any; %s", signature, conversionHint)
		}
	}
	return apply(f.result, arguments, f.call)
}
