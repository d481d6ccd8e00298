package api

import (
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestGoAPI(t *testing.T) {
	public := publicPackages(t)
	imports := importerOf(t, public...)
	var current promises
	for _, p := range public {
		pkg, err := imports.Import(p.ImportPath)
		must(t, err)
		current = append(current, describePackage(pkg)...)
	}
	recorded, err := readRecord("go.txt")
	must(t, err)
	shown := namesShown(t)
	checkRecord(t, "go.txt", slices.DeleteFunc(current, func(line string) bool {
		subject, _, _ := strings.Cut(line, " ")
		hidden := slices.ContainsFunc(strings.Split(subject, ".")[1:], func(name string) bool { return !shown[name] })
		return hidden && !slices.Contains(recorded, line)
	}))
}

// namesShown returns the exported names in the manual's code and in the examples. Only those are promised.
func namesShown(t *testing.T) map[string]bool {
	shown := map[string]bool{}
	code, name := regexp.MustCompile("(?s)```.*?```|`[^`]*`"), regexp.MustCompile(`\b[A-Z]\w*`)
	for _, pattern := range []string{"../README.md", "../docs/*.md", "../examples/*/*.go"} {
		paths, err := filepath.Glob(pattern)
		must(t, err)
		for _, path := range slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") }) {
			content, err := os.ReadFile(path)
			must(t, err)
			text := string(content)
			if filepath.Ext(path) == ".md" {
				text = strings.Join(code.FindAllString(text, -1), " ")
			}
			for _, found := range name.FindAllString(text, -1) {
				shown[found] = true
			}
		}
	}
	return shown
}

func describePackage(pkg *types.Package) promises {
	d := &describer{speller: speller{pkg}}
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			d.subject = shortPath(pkg) + "." + name
			d.describe(object)
		}
	}
	return d.lines
}

type describer struct {
	speller
	subject string
	lines   promises
}

func (d *describer) say(words ...string) {
	d.lines = append(d.lines, d.subject+strings.Join(words, ""))
}

func (d *describer) describe(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		d.say(" const ", d.spell(object.Type()), " = ", object.Val().ExactString())
	case *types.Var:
		d.say(" var ", d.spell(object.Type()))
	case *types.Func:
		d.say(" ", d.spell(object.Type()))
	case *types.TypeName:
		if alias, ok := object.Type().(*types.Alias); ok {
			d.say(" type", d.typeParameters(alias.TypeParams()), " = ", d.spell(alias))
		} else {
			d.describeType(object.Type().(*types.Named))
		}
	}
}

func (d *describer) describeType(t *types.Named) {
	head := " type" + d.typeParameters(t.TypeParams()) + " "
	switch underlying := t.Underlying().(type) {
	case *types.Interface:
		d.describeInterface(head, underlying)
	case *types.Struct:
		d.say(head, "struct")
		d.describeFields(t, underlying, map[*types.Struct]bool{})
	default:
		d.say(head, d.spell(underlying))
	}

	byValue := types.NewMethodSet(t)
	all := types.NewMethodSet(types.NewPointer(t))
	if types.IsInterface(t) {
		all = byValue
	}
	for method := range all.Methods() {
		if !method.Obj().Exported() {
			continue
		}
		kind := " method"
		if byValue.Lookup(nil, method.Obj().Name()) == nil {
			kind = " pointer method"
		}
		d.say(".", method.Obj().Name(), kind, d.signature(method.Obj().Type().(*types.Signature)))
	}

	instance := withInts(t)
	if !types.IsInterface(t) && types.Comparable(instance) {
		d.say(" is comparable")
	}
	d.describeSealedInterfaces(instance)
}

// describeInterface lists all methods on one line if users can implement them,
// so that a further method breaks that line.
func (d *describer) describeInterface(head string, t *types.Interface) {
	if isSealed(t) {
		d.say(head, "interface, implemented only by gale")
		return
	}
	if !t.IsMethodSet() {
		d.say(head, d.spell(t))
		return
	}
	var names []string
	for method := range t.Methods() {
		names = append(names, method.Name())
	}
	d.say(head, "interface of exactly ", strings.Join(names, ", "))
}

func isSealed(t *types.Interface) bool {
	return slices.ContainsFunc(slices.Collect(t.Methods()), func(method *types.Func) bool { return !method.Exported() })
}

// describeFields includes those promoted from embedded structs, unless they are hidden.
func (d *describer) describeFields(outer *types.Named, t *types.Struct, seen map[*types.Struct]bool) {
	seen[t] = true
	for i := range t.NumFields() {
		field := t.Field(i)
		if found, _, _ := types.LookupFieldOrMethod(outer, true, nil, field.Name()); found == field && field.Exported() {
			d.say(".", field.Name(), " field ", d.spell(field.Type()), spellTag(t.Tag(i)))
		}
		embedded := field.Type()
		if pointer, ok := embedded.(*types.Pointer); ok {
			embedded = pointer.Elem()
		}
		if inner, ok := embedded.Underlying().(*types.Struct); ok && field.Embedded() && !seen[inner] {
			d.describeFields(outer, inner, seen)
		}
	}
}

// describeSealedInterfaces says where a type can be passed by virtue of unexported methods, as options are.
func (d *describer) describeSealedInterfaces(t types.Type) {
	for _, name := range d.home.Scope().Names() {
		object, isType := d.home.Scope().Lookup(name).(*types.TypeName)
		if !isType || !object.Exported() || object.Type() == t {
			continue
		}
		switch sealed, ok := object.Type().Underlying().(*types.Interface); {
		case !ok || !isSealed(sealed):
		case types.Implements(t, sealed):
			d.say(" implements ", name)
		case types.Implements(types.NewPointer(t), sealed):
			d.say(" pointer implements ", name)
		}
	}
}

// withInts fills in a generic type's parameters with a comparable type.
func withInts(t *types.Named) types.Type {
	if t.TypeParams().Len() == 0 {
		return t
	}
	// Without validation there is no error.
	instance, _ := types.Instantiate(nil, t, slices.Repeat([]types.Type{types.Typ[types.Int]}, t.TypeParams().Len()), false)
	return instance
}

func TestWhichGoChangesBreak(t *testing.T) {
	const sealed = "type I interface{ seal() }; "
	for name, c := range map[string]struct {
		before, after string
		breaks        bool
	}{
		"function gone":          {"func F() {}", "func f() {}", true},
		"parameter's type":       {"func F(int) {}", "func F(int64) {}", true},
		"variadic":               {"func F([]int) {}", "func F(...int) {}", true},
		"further result":         {"func F() func() {}", "func F() func() error {}", true},
		"type parameters' order": {"func F[A, B any](A, B) {}", "func F[B, A any](A, B) {}", true},
		"constraint":             {"func F[A any]() {}", "func F[A comparable]() {}", true},
		"channel's direction":    {"func F(<-chan int) {}", "func F(chan int) {}", true},
		"constant's value":       {"const C = 1", "const C = 2", true},
		"constant's type":        {"const C = 1", "const C int = 1", true},
		"variable's type":        {"var V error", "var V any", true},
		"method gone":            {"type T int; func (T) M() {}", "type T int", true},
		"pointer receiver":       {"type T int; func (T) M() {}", "type T int; func (*T) M() {}", true},
		"generic type's method":  {"type T[A, B any] int; func (*T[A, B]) M(A) {}", "type T[A, B any] int; func (*T[A, B]) M(B) {}", true},
		"promoted method gone":   {"type T struct{ u }; type u int; func (u) M() {}", "type T struct{ u }; type u int", true},
		"field gone":             {"type T struct{ F int }", "type T struct{}", true},
		"field's type":           {"type T[A any] struct{ F map[int]A }", "type T[A any] struct{ F map[int]*A }", true},
		"field's tag":            {"type T struct{ F int `json:\"f\"` }", "type T struct{ F int }", true},
		"promoted field gone":    {"type T struct{ *u }; type u struct{ F int }", "type T struct{ *u }; type u struct{}", true},
		"underlying type":        {"type T int", "type T string", true},
		"not comparable":         {"type T struct{ f int }", "type T struct{ f []int }", true},
		"generic not comparable": {"type T[A any] struct{ f A }", "type T[A any] struct{ f func(A) }", true},
		"interface grows":        {"type I interface{ M() }", "type I interface{ M(); N() }", true},
		"embedded one grows":     {"type I interface{ j }; type j interface{ M() }", "type I interface{ j }; type j interface{ M(); N() }", true},
		"interface's signature":  {"type I interface{ M() }", "type I interface{ M(int) }", true},
		"interface is sealed":    {"type I interface{ M() }", "type I interface{ M(); seal() }", true},
		"no longer implements":   {sealed + "type T[A any] int; func (*T[A]) seal() {}", sealed + "type T[A any] int", true},
		"option loses a scope":   {sealed + "type J interface{ I; own() }", sealed + "type J interface{ own() }", true},

		"parameters' names":       {"func F[A any](a A, f func(b int)) {}", "func F[B any](x B, g func(c int)) {}", false},
		"unexported type's name":  {"type O func(*a); type a int", "type O func(*b); type b int", false},
		"further field":           {"type T struct{ F int }", "type T struct{ G, F, h int }", false},
		"further method":          {"type T int", "type T int; func (T) M() {}", false},
		"sealed interface grows":  {sealed, "type I interface{ seal(); M() }", false},
		"type becomes comparable": {"type T struct{ f []int }", "type T struct{ f int }", false},
	} {
		t.Run(name, func(t *testing.T) {
			before, _ := checkSource(t, "p", nil, "package p; "+c.before)
			after, _ := checkSource(t, "p", nil, "package p; "+c.after)
			wantBroken(t, describePackage(before), describePackage(after), c.breaks)
		})
	}
}
