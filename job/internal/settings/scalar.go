package settings

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/gale/gale/job/internal/suggest"
)

func (d *Decoder) decodeScalar(n *yaml.Node, v reflect.Value, f field) {
	t := v.Type()
	f.typ = t
	switch how := d.misread(n, f); {
	case !d.fits(n.Line, 0, len(n.Value)):
		return
	case n.Kind != yaml.ScalarNode:
		d.ComplainAt(n.Line, "%s must be a single value; if it begins with { or [, put it in quotes", f.name)
		return
	case t == rawType:
		v.SetString(n.Value)
		return
	case how != "":
		d.ComplainAt(n.Line, "%s %s", f.name, how)
		return
	case isNull(n):
		d.ComplainAt(n.Line, "%s has no value", f.name)
		return
	case t == expressionType:
		if v.SetString(n.Value); strings.Contains(n.Value, "${") {
			d.ComplainAt(n.Line, "in an expression a variable is written vars.name, not ${name}, so that its value is never read as code")
		}
		return
	}
	value, ok := d.expand(n, t == addressType)
	switch {
	case !ok:
	case value.text == "" && (t == pathType || t == addressType || f.is("required") && !f.is("blank")):
		d.ComplainAt(n.Line, "%s is empty", f.name)
	case f.is("separator"):
		v.SetString(d.separator(n, value.text, f))
	case t == pathType:
		v.SetString(d.path(value))
	case t == addressType:
		v.SetString(string(d.address(value)))
	case value.text != "" && len(f.enum()) > 0 && !slices.Contains(f.enum(), value.text):
		d.ComplainAt(n.Line, "%s cannot be %s; %s", f.name, shown(n), suggest.Hint(value.text, f.enum()))
	default:
		if want := setScalar(v, value.text, f); want != "" {
			d.ComplainAt(n.Line, "%s is %s, want %s", f.name, shown(n), want)
		}
	}
}

// shown quotes a scalar for a message. It never shows a variable's value, which may be a secret.
func shown(n *yaml.Node) string {
	if strings.Contains(n.Value, "${") {
		return fmt.Sprintf("the value of %.60q", n.Value)
	}
	return fmt.Sprintf("%.60q", n.Value)
}

// setScalar sets v, or says what text should have been.
func setScalar(v reflect.Value, text string, f field) (want string) {
	if v.Kind() == reflect.String {
		v.SetString(text)
		return ""
	}
	switch text = strings.TrimSpace(text); {
	case v.Type() == durationType:
		duration, err := time.ParseDuration(text)
		if number, ok := strings.CutSuffix(text, "d"); ok {
			var days uint64
			days, err = strconv.ParseUint(number, 10, 16)
			duration = time.Duration(days) * 24 * time.Hour
		}
		if v.SetInt(int64(duration)); err != nil || duration < 0 {
			return "a duration such as 500ms, 30s, 5m, 1h or 1d"
		}
	case v.Type() == sizeType:
		size, err := humanize.ParseBytes(text)
		if v.SetInt(int64(size)); err != nil || size < 1 || size > 1<<30 || strings.Contains(text, ",") {
			return "a size from 1 to 1GiB, such as 16MiB"
		}
	case v.Kind() == reflect.Bool:
		at := slices.Index([]string{"false", "true", "no", "yes", "off", "on", "0", "1"}, strings.ToLower(text))
		if v.SetBool(at%2 == 1); at < 0 {
			return "true or false"
		}
	case v.CanInt():
		n, err := strconv.ParseInt(text, 10, v.Type().Bits())
		least, most, limited := f.limits()
		if v.SetInt(n); limited && (err != nil || n < least || n > most) {
			return fmt.Sprintf("a whole number from %d to %d", least, most)
		} else if err != nil {
			return "a whole number"
		}
	case v.CanUint():
		n, err := strconv.ParseUint(text, 10, v.Type().Bits())
		if v.SetUint(n); err != nil {
			return "a whole number, 0 or more"
		}
	case v.CanFloat():
		x, err := strconv.ParseFloat(text, v.Type().Bits())
		if v.SetFloat(x); err != nil || math.IsNaN(x) {
			return "a number such as 1.5"
		}
	default:
		return fmt.Sprintf("a %v, which a job file cannot give", v.Type())
	}
	return ""
}

// decodeAny gives what encoding/json would, with every digit kept.
func (d *Decoder) decodeAny(n *yaml.Node, v reflect.Value, f field) {
	var result reflect.Value
	switch {
	case isNull(n):
		return
	case n.Kind == yaml.MappingNode:
		result = reflect.New(reflect.TypeFor[map[string]any]()).Elem()
	case n.Kind == yaml.SequenceNode:
		result = reflect.New(reflect.TypeFor[[]any]()).Elem()
	case n.Tag == "!!bool":
		result = reflect.New(reflect.TypeFor[bool]()).Elem()
	case (n.Tag == "!!int" || n.Tag == "!!float") && json.Valid([]byte(n.Value)):
		result = reflect.New(reflect.TypeFor[json.Number]()).Elem()
	default:
		result = reflect.New(reflect.TypeFor[string]()).Elem()
	}
	d.decode(n, n.Line, result, f)
	v.Set(result)
}
