package api

import (
	"fmt"
	"go/types"
	"strings"
)

// speller writes types without what a user cannot depend on: the names of
// parameters, of type parameters, of aliases and of unexported types.
type speller struct{ home *types.Package }

func shortPath(pkg *types.Package) string {
	if pkg.Path() == module {
		return pkg.Name()
	}
	return strings.TrimPrefix(pkg.Path(), module+"/")
}

func (s speller) qualifier(pkg *types.Package) string {
	if pkg == s.home {
		return ""
	}
	return shortPath(pkg)
}

func (s speller) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.TypeParam:
		return fmt.Sprint("T", t.Index()+1)
	case *types.Named:
		return s.named(t)
	case *types.Pointer:
		return "*" + s.spell(t.Elem())
	case *types.Slice:
		return "[]" + s.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), s.spell(t.Elem()))
	case *types.Map:
		return "map[" + s.spell(t.Key()) + "]" + s.spell(t.Elem())
	case *types.Chan:
		return map[types.ChanDir]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + s.spell(t.Elem())
	case *types.Signature:
		return "func" + s.typeParameters(t.TypeParams()) + s.signature(t)
	case *types.Interface:
		if t.Empty() {
			return "any"
		}
	}
	return types.TypeString(types.Unalias(t), s.qualifier)
}

func (s speller) named(t *types.Named) string {
	name, pkg := t.Obj().Name(), t.Obj().Pkg()
	if pkg != nil && (!t.Obj().Exported() || isInternal(pkg.Path())) {
		return "unexported"
	}
	if pkg != nil && pkg != s.home {
		name = shortPath(pkg) + "." + name
	}
	var arguments []string
	for argument := range t.TypeArgs().Types() {
		arguments = append(arguments, s.spell(argument))
	}
	return name + bracketed(arguments)
}

func (s speller) typeParameters(list *types.TypeParamList) string {
	var parameters []string
	for parameter := range list.TypeParams() {
		parameters = append(parameters, s.spell(parameter)+" "+s.spell(parameter.Constraint()))
	}
	return bracketed(parameters)
}

func (s speller) signature(t *types.Signature) string {
	parameters, results := s.tuple(t.Params()), s.tuple(t.Results())
	if last := len(parameters) - 1; t.Variadic() {
		parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
	}
	text := "(" + strings.Join(parameters, ", ") + ")"
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	}
	return text + " (" + strings.Join(results, ", ") + ")"
}

func (s speller) tuple(t *types.Tuple) (spelled []string) {
	for variable := range t.Variables() {
		spelled = append(spelled, s.spell(variable.Type()))
	}
	return spelled
}

func bracketed(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return "[" + strings.Join(list, ", ") + "]"
}

func spellTag(tag string) string {
	if tag == "" {
		return ""
	}
	return " `" + tag + "`"
}
