package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/gale/gale/job/internal/suggest"
)

var (
	reference    = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// variable is a value for ${name}. It is put into scalars that are already
// parsed and is never looked into, so it cannot change the shape of a job.
type variable struct {
	text    string
	outside bool // it is not from the file, so as a path it starts from the working directory
}

// Declare reads the defaults under the key "variables".
func (d *Decoder) Declare(root *yaml.Node) {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		list := root.Content[i+1]
		for j := 0; root.Content[i].Value == "variables" && list.Kind == yaml.MappingNode && j < len(list.Content); j += 2 {
			name, node := list.Content[j], cmp.Or(list.Content[j+1].Alias, list.Content[j+1])
			if !variableName.MatchString(name.Value) {
				d.ComplainAt(name.Line, "the variable %q needs a name of letters, digits and _", name.Value)
			}
			v, given := d.given(name.Value, isNull(node))
			if how := d.misread(node, field{}); how != "" {
				d.ComplainAt(node.Line, "the variable %q %s", name.Value, how)
			}
			if !given && !isNull(node) {
				v, given = d.expand(node, false)
			}
			if d.declared[name.Value] = nil; given {
				d.declared[name.Value] = &v
			}
		}
	}
}

// given returns a variable's value from outside the file. The environment may have
// a name such as "input" for any reason, so the bare name never beats a default.
func (d *Decoder) given(name string, noDefault bool) (variable, bool) {
	d.used[name] = true
	text, ok := d.Set[name]
	if !ok {
		text, ok = d.Environment["GALE_"+strings.ToUpper(name)]
	}
	if !ok && noDefault {
		text, ok = d.Environment[name]
	}
	return variable{text, true}, ok
}

// Variable returns the value of a variable.
func (d *Decoder) Variable(name string) (string, error) {
	v, err := d.variable(name)
	return v.text, err
}

func (d *Decoder) variable(name string) (variable, error) {
	if !variableName.MatchString(name) {
		return variable{}, errors.New("a variable is written ${name}, with its default under variables; for a plain ${ write $${")
	}
	declared, known := d.declared[name]
	if declared != nil {
		return *declared, nil
	}
	if v, ok := d.given(name, !known); ok {
		return v, nil
	}
	remedy := fmt.Sprintf("give it with --set %s=VALUE or the environment variable GALE_%s", name, strings.ToUpper(name))
	if known || len(d.declared) == 0 {
		return variable{}, fmt.Errorf("the variable %q has no value; %s", name, remedy)
	}
	return variable{}, fmt.Errorf("unknown variable %q; %s, or declare it; %s", name, remedy, suggest.Hint(name, slices.Sorted(maps.Keys(d.declared))))
}

// CheckSet reports the variables that were set and that the file has no use for.
func (d *Decoder) CheckSet(content []byte) {
	for _, name := range slices.Sorted(maps.Keys(d.Set)) {
		// A part of the file that has mistakes may not have been read to its end.
		mentioned := len(d.Mistakes) > 0 && (strings.Contains(string(content), "${"+name+"}") || strings.Contains(string(content), "vars."+name))
		if !d.used[name] && !mentioned {
			d.ComplainAt(0, "the variable %q is set, but the job has none of that name; %s", name, suggest.Hint(name, slices.Sorted(maps.Keys(d.used))))
		}
	}
}

// expand puts the variables into a scalar. In an address, one that stands for a user or a password is escaped.
func (d *Decoder) expand(n *yaml.Node, address bool) (result variable, ok bool) {
	var text strings.Builder
	end, ok := 0, true
	for _, span := range reference.FindAllStringIndex(n.Value, -1) {
		text.WriteString(n.Value[end:span[0]])
		end = span[1]
		found := n.Value[span[0]:end]
		if found == "$${" {
			text.WriteString("${")
			continue
		}
		name, closed := strings.CutSuffix(found[2:], "}")
		if !closed {
			name = ""
		}
		v, err := d.variable(name)
		if err != nil {
			d.ComplainAt(n.Line, "%v", err)
			ok = false
		}
		if !d.fits(n.Line, 0, len(v.text)) {
			return variable{}, false
		}
		if address && strings.Contains(n.Value[:span[0]], "://") && strings.Contains(n.Value[end:], "@") {
			v.text = strings.ReplaceAll(url.QueryEscape(v.text), "+", "%20")
		}
		result.outside = result.outside || span[0] == 0 && v.outside
		text.WriteString(v.text)
	}
	result.text = text.String() + n.Value[end:]
	return result, ok
}

// Variables returns the value of each variable that the file has used.
func (d *Decoder) Variables() map[string]string {
	values := map[string]string{}
	for name := range d.used {
		values[name], _ = d.Variable(name) // one without a value is empty
	}
	return values
}
