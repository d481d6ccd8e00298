package formula

import (
	"slices"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"
)

var conversions = []string{"text", "int", "decimal", "bool", "time"}

// Describe returns what an expression that compiles computes, in terms of what field says of
// the fields, and whether it formats a time. Two descriptions are equal if the expressions
// differ only in layout, in conversions, in format's zone, or in a guard against bad values.
func Describe(source string, field func(name string) string) (description string, formats bool) {
	tree, err := parser.Parse(string(widenIntegers(bracketPlaces(source))))
	if err != nil {
		return source, false
	}
	d := describer{field: field}
	description = d.describe(tree.Node)
	return description, d.formats
}

type describer struct {
	field   func(string) string
	formats bool
	risks   int // operations so far that can fail
}

func (d *describer) describe(node ast.Node) string {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return d.field(n.Value)
	case *ast.MemberNode:
		if root, rest, named := pathOf(n); !named {
			return d.describe(n.Node) + "[" + d.describe(n.Property) + "]"
		} else if root != "vars" {
			return d.field(fieldName(root, rest))
		}
	case *ast.UnaryNode:
		return "(" + n.Operator + " " + d.describe(n.Node) + ")"
	case *ast.BinaryNode:
		return d.binary(n)
	case *ast.ConditionalNode:
		return d.conditional(n)
	case *ast.BuiltinNode:
		return d.call(n.Name, n.Arguments)
	case *ast.CallNode:
		return d.call(n.Callee.String(), n.Arguments)
	}
	return node.String()
}

func (d *describer) binary(n *ast.BinaryNode) string {
	if n.Operator == "??" && isLiteral(n.Right) {
		return d.describe(n.Left)
	}
	right := n.Right
	if n.Operator == "/" || n.Operator == "%" {
		d.risks++
		if guard, ok := right.(*ast.ConditionalNode); ok && guarded(guard) != nil {
			right = guarded(guard)
		}
	}
	return "(" + d.describe(n.Left) + " " + n.Operator + " " + d.describe(right) + ")"
}

func (d *describer) conditional(n *ast.ConditionalNode) string {
	before := d.risks
	first, second := d.describe(n.Exp1), d.describe(n.Exp2)
	switch kept := guarded(n); {
	case kept == nil || d.risks == before:
		return "(" + d.describe(n.Cond) + " ? " + first + " : " + second + ")"
	case kept == n.Exp1:
		return first
	}
	return second
}

// guarded returns the one branch that is no literal, or nil.
func guarded(n *ast.ConditionalNode) ast.Node {
	switch first, second := isLiteral(n.Exp1), isLiteral(n.Exp2); {
	case first == second:
		return nil
	case first:
		return n.Exp2
	}
	return n.Exp1
}

func isLiteral(node ast.Node) bool {
	switch node.(type) {
	case *ast.NilNode, *ast.BoolNode, *ast.StringNode, *ast.IntegerNode, *ast.FloatNode:
		return true
	}
	return false
}

func (d *describer) call(name string, arguments []ast.Node) string {
	if slices.Contains(conversions, name) {
		d.risks++
		return d.describe(arguments[0])
	}
	if name == "format" {
		d.formats, arguments = true, arguments[:2]
	}
	var described []string
	for _, argument := range arguments {
		described = append(described, d.describe(argument))
	}
	return name + "(" + strings.Join(described, ", ") + ")"
}
