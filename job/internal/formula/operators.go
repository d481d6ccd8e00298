package formula

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser/lexer"
	"github.com/shopspring/decimal"

	"github.com/gale/gale/job/internal/record"
)

// quotientDigits is where a quotient that has no end is rounded.
const quotientDigits = 20

var errDivision = errors.New("division by zero")

var orderings = map[string]func(int) bool{
	"<": func(c int) bool { return c < 0 }, "<=": func(c int) bool { return c <= 0 },
	">": func(c int) bool { return c > 0 }, ">=": func(c int) bool { return c >= 0 },
}

var textTests = map[string]func(string, string) bool{
	"contains": strings.Contains, "startsWith": strings.HasPrefix, "endsWith": strings.HasSuffix,
}

func (c *compiler) unary(n *ast.UnaryNode) (Formula, error) {
	operand, err := c.compile(n.Node)
	switch negates := n.Operator == "!" || n.Operator == "not"; {
	case err != nil:
		return operand, err
	case negates && operand.Type == record.Bool:
		return apply(record.Bool, []Formula{operand}, func(v operands) (value, error) { return record.OfBool(v[0].Number == 0), nil })
	case !negates && operand.Type.Numeric():
		return arithmetic(n.Operator, []Formula{constant(record.OfInt(0)), operand})
	}
	return operand, fmt.Errorf("%q does not take %v; %s", n.Operator, operand.Type, conversionHint)
}

func (c *compiler) binary(n *ast.BinaryNode) (Formula, error) {
	op := n.Operator
	if op == "in" {
		return c.in(n)
	}
	if right, ok := n.Right.(*ast.BinaryNode); ok && right.Operator == "??" && strings.Contains("+-*/%", op) && !c.enclosed(n, right) {
		return Formula{}, fmt.Errorf("a %[1]s b ?? c can be read in two ways; write a %[1]s (b ?? c), or (a %[1]s b) ?? c", op)
	}
	sides, err := c.compileAll(n.Left, n.Right)
	if err != nil {
		return Formula{}, err
	}
	left, right := sides[0].Type, sides[1].Type
	texts, numbers := left.Textual() && right.Textual(), left.Numeric() && right.Numeric()
	switch {
	case op == "??":
		return coalesce(sides)
	case op == "==" || op == "!=":
		return equality(sides, op == "==")
	case (op == "and" || op == "&&" || op == "or" || op == "||") && left == record.Bool && right == record.Bool:
		return logic(sides, op == "or" || op == "||"), nil
	case orderings[op] != nil && (numbers || left == right && left != record.Any):
		holds := orderings[op]
		return apply(record.Bool, sides, func(v operands) (value, error) { return record.OfBool(holds(record.Compare(v[0], v[1]))), nil })
	case textTests[op] != nil && texts:
		holds := textTests[op]
		return apply(record.Bool, sides, func(v operands) (value, error) { return record.OfBool(holds(v[0].Text, v[1].Text)), nil })
	case op == "matches" && texts:
		return matches(sides)
	case op == "+" && texts && (left == record.Text || right == record.Text): // two of type any may be numbers
		return apply(record.Text, sides, func(v operands) (value, error) { return join(v[0].Text, v[1].Text) })
	case len(op) == 1 && strings.Contains("+-*/%", op) && numbers:
		return arithmetic(op, sides)
	case op == "**" || op == "^" || op == "..":
		return Formula{}, unsupported(n)
	}
	return Formula{}, fmt.Errorf("%q does not take %v and %v; %s", op, left, right, conversionHint)
}

// enclosed reports whether a parenthesis that opens after one operator is still open at a later one.
func (c *compiler) enclosed(outer, inner ast.Node) bool {
	at, _ := slices.BinarySearchFunc(c.tokens, outer.Location().From, func(t lexer.Token, from int) int { return t.From - from })
	depth := 0
	for ; at < len(c.tokens) && c.tokens[at].From < inner.Location().From; at++ {
		if c.tokens[at].Is(lexer.Bracket, "(") {
			depth++
		} else if c.tokens[at].Is(lexer.Bracket, ")") {
			depth--
		}
	}
	return depth > 0
}

func coalesce(sides []Formula) (Formula, error) {
	t, err := unify(sides)
	return Formula{Type: t, Optional: sides[0].Optional && sides[1].Optional, Zone: zoneOf(sides), Eval: func(r record.Record) (value, error) {
		if v, err := sides[0].Eval(r); err != nil || !v.IsNull() {
			return v, err
		}
		return sides[1].Eval(r)
	}}, err
}

func equal(a, b value) bool {
	return a.IsNull() == b.IsNull() && (a.IsNull() || record.Compare(a, b) == 0)
}

func equality(sides []Formula, want bool) (Formula, error) {
	_, err := unify(sides)
	return Formula{Type: record.Bool, Eval: func(r record.Record) (value, error) {
		a, err := sides[0].Eval(r)
		if err != nil {
			return a, err
		}
		b, err := sides[1].Eval(r)
		return record.OfBool(equal(a, b) == want), err
	}}, err
}

func (c *compiler) in(n *ast.BinaryNode) (Formula, error) {
	list, ok := n.Right.(*ast.ArrayNode)
	if !ok {
		return Formula{}, errors.New(`"in" needs a list such as [1, 2] on its right; for part of a text use "contains"`)
	}
	all, err := c.compileAll(append([]ast.Node{n.Left}, list.Nodes...)...)
	if err != nil {
		return Formula{}, err
	}
	_, err = unify(all)
	return Formula{Type: record.Bool, Eval: func(r record.Record) (value, error) {
		sought, err := all[0].Eval(r)
		found := false
		for i := 1; i < len(all) && !found && err == nil; i++ {
			var v value
			v, err = all[i].Eval(r)
			found = equal(sought, v)
		}
		return record.OfBool(found), err
	}}, err
}

// logic is "or" if true decides it, and otherwise "and". Null counts as false.
func logic(sides []Formula, decisive bool) Formula {
	return Formula{Type: record.Bool, Eval: func(r record.Record) (value, error) {
		v, err := sides[0].Eval(r)
		if err == nil && (v.Number != 0) != decisive {
			v, err = sides[1].Eval(r)
		}
		return record.OfBool(v.Number != 0), err
	}}
}

func matches(sides []Formula) (Formula, error) {
	if !sides[1].constant {
		return Formula{}, errors.New(`the pattern after "matches" must be a string or a variable`)
	}
	source, _ := sides[1].Eval(record.Record{})
	pattern, err := regexp.Compile(source.Text)
	if err != nil {
		return Formula{}, err
	}
	return apply(record.Bool, sides[:1], func(v operands) (value, error) { return record.OfBool(pattern.MatchString(v[0].Text)), nil })
}

func arithmetic(op string, sides []Formula) (Formula, error) {
	if op == "/" || sides[0].Type == record.Decimal || sides[1].Type == record.Decimal {
		return apply(record.Decimal, sides, func(v operands) (value, error) { return onDecimals(op[0], v[0].Decimal(), v[1].Decimal()) })
	}
	return apply(record.Int, sides, func(v operands) (value, error) {
		n, err := onInts(op[0], v[0].Number, v[1].Number)
		return record.OfInt(n), err
	})
}

func onInts(op byte, a, b int64) (int64, error) {
	switch op {
	case '+':
		return record.AddInts(a, b)
	case '-':
		if difference := a - b; (difference < a) == (b > 0) {
			return difference, nil
		}
	case '*':
		if product := a * b; a == 0 || product/a == b && (a != -1 || b != math.MinInt64) {
			return product, nil
		}
	default:
		if b == 0 {
			return 0, errDivision
		}
		return a % b, nil
	}
	return 0, record.ErrOverflow
}

func onDecimals(op byte, a, b decimal.Decimal) (value, error) {
	switch {
	case op == '+':
		return record.OfDecimal(a.Add(b))
	case op == '-':
		return record.OfDecimal(a.Sub(b))
	case op == '*':
		return record.OfDecimal(a.Mul(b))
	case b.IsZero():
		return value{}, errDivision
	case op == '%':
		return record.OfDecimal(a.Mod(b))
	}
	digits, exact := new(big.Rat).Quo(a.Rat(), b.Rat()).FloatPrec()
	if !exact {
		digits += quotientDigits
	}
	return record.OfDecimal(a.DivRound(b, int32(digits)))
}
