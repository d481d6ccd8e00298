// Package formula evaluates expressions over records.
//
// The syntax and the parser are expr-lang's. Its virtual machine is not used,
// since that computes with floats and lets integers wrap. Here each node becomes
// a typed closure, so mistakes show when the job is loaded and numbers stay exact.
package formula

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/parser/lexer"

	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
	"github.com/gale/gale/job/internal/suggest"
)

type value = record.Value

// Formula is a compiled expression. It is safe for concurrent use.
type Formula struct {
	Type     record.Type
	Optional bool
	Zone     *time.Location // of a time: the one in which its days are counted, or nil for UTC
	Eval     func(record.Record) (record.Value, error)

	constant bool
}

// Scope is what an expression can name.
type Scope struct {
	Schema record.Schema
	// Variable gives the value of vars.NAME.
	Variable func(name string) (string, error)
	// Spend is told the size of each constant that is worked out, and may refuse it.
	Spend func(bytes int) error
}

// ErrUnknownField matches the error for a name that is no field.
var ErrUnknownField = errors.New("unknown field")

type compiler struct {
	Scope
	source []rune
	tokens []lexer.Token
}

// Compile checks an expression's syntax, names and types.
func Compile(source string, scope Scope) (Formula, error) {
	c := compiler{Scope: scope, source: widenIntegers(bracketPlaces(source))}
	c.tokens, _ = lexer.Lex(file.NewSource(string(c.source))) // the parser reports the error
	tree, err := parser.Parse(string(c.source))
	if syntax, ok := errors.AsType[*file.Error](err); ok {
		return Formula{}, fmt.Errorf("the expression has a mistake at character %d: %s", syntax.From+1, syntax.Message)
	} else if err != nil {
		return Formula{}, err
	}
	return c.compile(tree.Node)
}

// widenIntegers gives an exponent to integers that the parser would refuse as too large.
func widenIntegers(source string) []rune {
	runes := []rune(source)
	tokens, _ := lexer.Lex(file.NewSource(string(runes))) // the parser reports the error
	for _, token := range slices.Backward(tokens) {
		if token.Kind != lexer.Number {
			continue
		}
		digits := strings.ReplaceAll(token.Value, "_", "")
		if _, err := strconv.ParseInt(digits, 10, 64); err != nil && strings.Trim(digits, "0123456789") == "" {
			runes = slices.Insert(runes, token.To, 'e', '0')
		}
	}
	return runes
}

func constant(v value) Formula {
	return Formula{Type: v.Type, Optional: v.IsNull(), constant: true, Eval: func(record.Record) (value, error) { return v, nil }}
}

func (c *compiler) compile(node ast.Node) (Formula, error) {
	if err := c.Spend(0); err != nil {
		return Formula{}, err
	}
	f, err := c.compileNode(node)
	if _, variable := node.(*ast.MemberNode); err == nil && f.constant && !variable {
		v, _ := f.Eval(record.Record{})
		err = c.Spend(len(v.Text))
	}
	return f, err
}

func (c *compiler) compileNode(node ast.Node) (Formula, error) {
	switch n := node.(type) {
	case *ast.NilNode:
		return constant(value{}), nil
	case *ast.BoolNode:
		return constant(record.OfBool(n.Value)), nil
	case *ast.StringNode:
		return constant(record.OfText(n.Value)), nil
	case *ast.IntegerNode:
		return constant(record.OfInt(int64(n.Value))), nil
	case *ast.FloatNode: // read again, since a float has lost digits
		digits := strings.ReplaceAll(string(c.source[n.Location().From:n.Location().To]), "_", "")
		v, err := parse.To(record.OfText(strings.TrimSuffix("0"+digits, ".")), record.Decimal)
		return constant(v), err
	case *ast.IdentifierNode:
		return c.field(n.Value)
	case *ast.MemberNode:
		return c.member(n)
	case *ast.UnaryNode:
		return c.unary(n)
	case *ast.BinaryNode:
		return c.binary(n)
	case *ast.ConditionalNode:
		return c.conditional(n)
	case *ast.BuiltinNode:
		return c.call(n.Name, n.Arguments)
	case *ast.CallNode:
		if name, ok := n.Callee.(*ast.IdentifierNode); ok {
			return c.call(name.Value, n.Arguments)
		}
	}
	return Formula{}, unsupported(node)
}

func unsupported(node ast.Node) error {
	return fmt.Errorf("%.60q is not part of the expressions that jobs have; see docs/jobs.md", node.String())
}

func (c *compiler) compileAll(nodes ...ast.Node) (formulas []Formula, err error) {
	formulas = make([]Formula, len(nodes))
	for i, node := range nodes {
		if formulas[i], err = c.compile(node); err != nil {
			return nil, err
		}
	}
	return formulas, nil
}

func (c *compiler) field(name string) (Formula, error) {
	f, ok := c.Schema.Find(name)
	if !ok && name == "null" {
		return constant(value{}), nil
	} else if !ok {
		return Formula{}, fmt.Errorf("%w %q; %s", ErrUnknownField, name, suggest.Hint(name, c.Schema.Names()))
	}
	slot := f.Slot
	return Formula{Type: f.Type, Optional: f.Optional, Zone: f.Zone, Eval: func(r record.Record) (value, error) { return r.Get(slot), nil }}, nil
}

func (c *compiler) conditional(n *ast.ConditionalNode) (Formula, error) {
	parts, err := c.compileAll(n.Cond, n.Exp1, n.Exp2)
	if err != nil {
		return Formula{}, err
	}
	if parts[0].Type != record.Bool {
		return Formula{}, fmt.Errorf("the condition is %v, want bool", parts[0].Type)
	}
	t, err := unify(parts[1:])
	return Formula{Type: t, Optional: parts[1].Optional || parts[2].Optional, Zone: zoneOf(parts[1:]), Eval: func(r record.Record) (value, error) {
		condition, err := parts[0].Eval(r)
		if err != nil {
			return value{}, err
		}
		return parts[2-condition.Number].Eval(r)
	}}, err
}

// unify gives formulas one type.
func unify(formulas []Formula) (t record.Type, err error) {
	for _, f := range formulas {
		switch {
		case f.Type == t || f.Type == record.Null:
		case t == record.Null:
			t = f.Type
		case t.Numeric() && f.Type.Numeric():
			t = record.Decimal
		case t.Textual() && f.Type.Textual():
			t = record.Any
		default:
			return t, fmt.Errorf("%v and %v do not go together; %s", t, f.Type, conversionHint)
		}
	}
	for i, f := range formulas {
		if f.Type == record.Int && t == record.Decimal {
			formulas[i], _ = apply(t, []Formula{f}, func(v operands) (value, error) { return record.OfDecimal(v[0].Decimal()) })
		}
	}
	return t, nil
}

// zoneOf returns the zone of a time that is one of several.
func zoneOf(formulas []Formula) (zone *time.Location) {
	for _, f := range formulas {
		zone = cmp.Or(zone, f.Zone)
	}
	return zone
}

const conversionHint = "give the field a type where it is read, or convert it with text, int, decimal, bool or time"

// operands is an array so that passing it allocates nothing.
type operands [3]value

// apply calls f on the values of arguments, unless one is null; then so is the
// result. It does so at once if they are constants.
func apply(result record.Type, arguments []Formula, f func(operands) (value, error)) (Formula, error) {
	formula := Formula{
		Type:     result,
		Zone:     zoneOf(arguments),
		Optional: slices.ContainsFunc(arguments, func(a Formula) bool { return a.Optional }),
		Eval: func(r record.Record) (_ value, err error) {
			var values operands
			for i := range arguments {
				if values[i], err = arguments[i].Eval(r); err != nil || values[i].IsNull() {
					return value{}, err
				}
			}
			return f(values)
		},
	}
	if slices.ContainsFunc(arguments, func(a Formula) bool { return !a.constant }) {
		return formula, nil
	}
	v, err := formula.Eval(record.Record{})
	folded := constant(v)
	folded.Type = result
	return folded, err
}
