package formula

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/gale/gale/job/internal/parse"
	"github.com/gale/gale/job/internal/record"
)

var (
	textOrPlaces = regexp.MustCompile(`"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|` + "`[^`]*`" + `|(?:[\pL_$][\pL\pN_$]*|\])(?:\.[0-9]+\b)+`)
	dottedPlace  = regexp.MustCompile(`\.([0-9]+)`)
)

// bracketPlaces spells items.0 as items["0"], since the parser would see a number in it.
func bracketPlaces(source string) string {
	return textOrPlaces.ReplaceAllStringFunc(source, func(match string) string {
		if strings.ContainsAny(match[:1], "\"'`") {
			return match
		}
		return dottedPlace.ReplaceAllString(match, `["$1"]`)
	})
}

// pathOf returns the name at the start of a member, and the rest joined by dots, if no part of it is computed.
func pathOf(node ast.Node) (root, rest string, ok bool) {
	var path []string
	for {
		switch part := node.(type) {
		case *ast.IdentifierNode:
			return part.Value, strings.Join(path, "."), true
		case *ast.MemberNode:
			switch property := part.Property.(type) {
			case *ast.StringNode:
				path = slices.Insert(path, 0, property.Value)
			case *ast.IntegerNode:
				path = slices.Insert(path, 0, strconv.Itoa(property.Value))
			default:
				return "", "", false
			}
			node = part.Node
		default:
			return "", "", false
		}
	}
}

func fieldName(root, rest string) string {
	if root == "$env" {
		return rest
	}
	return root + "." + rest
}

// member is a variable, a field with dots in its name, $env["any name"], or a part of a value of the type any.
func (c *compiler) member(n *ast.MemberNode) (Formula, error) {
	root, rest, named := pathOf(n)
	if root == "vars" {
		text, err := c.Variable(rest)
		return constant(record.OfText(text)), err
	}
	var unknown error
	if named {
		f, err := c.field(c.spelling(fieldName(root, rest)))
		if unknown = err; err == nil {
			return f, nil
		}
	}
	parts, err := c.compileAll(n.Node, n.Property)
	switch {
	case named && (errors.Is(err, ErrUnknownField) || err == nil && parts[0].Type != record.Any):
		return Formula{}, unknown
	case err != nil:
		return Formula{}, err
	case parts[0].Type != record.Any:
		return Formula{}, fmt.Errorf("%.60q is %v, which has no parts; an array or an object needs the type any", n.Node.String(), parts[0].Type)
	case parts[1].Type != record.Int && !parts[1].Type.Textual():
		return Formula{}, fmt.Errorf("%.60q is %v, want a key or an int; %s", n.Property.String(), parts[1].Type, conversionHint)
	}
	f, err := apply(record.Any, parts, func(v operands) (value, error) { return parse.Part(v[0], v[1].String()) })
	f.Optional = true
	return f, err
}

// spelling returns the name as its field has it, which may be with brackets.
func (c *compiler) spelling(name string) string {
	if _, ok := c.Schema.Find(name); !ok {
		for _, f := range c.Schema.Fields {
			if strings.Contains(f.Name, "[") && parse.Dotted(f.Name) == name {
				return f.Name
			}
		}
	}
	return name
}
