package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale/job"
)

func TestJobFiles(t *testing.T) {
	checkRecord(t, "jobs.txt", describeSchema(t, new(job.Registry).Schema()))
}

// schema has the keywords of JSON Schema that job files use.
type schema struct {
	Dialect            string `json:"$schema"`
	Title, Description string

	Type                 any // a name or a list of them
	Enum                 []string
	Pattern              string
	Minimum, Maximum     json.Number
	Items                *schema
	AnyOf, OneOf         []schema
	Required             []string
	Properties           map[string]schema
	AdditionalProperties json.RawMessage // false, or a schema
}

// parseSchema refuses other keywords, since the record would miss what they demand.
func parseSchema(t *testing.T, text []byte) (s schema) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	must(t, decoder.Decode(&s))
	return s
}

func describeSchema(t *testing.T, text []byte) (p promises) {
	parseSchema(t, text).describe(t, &p, "job")
	return p
}

func (s schema) describe(t *testing.T, p *promises, path string) {
	for _, form := range s.AnyOf {
		form.describe(t, p, path)
	}
	for _, value := range s.Enum {
		p.add("%s takes %q", path, value)
	}
	switch {
	case s.Items != nil:
		s.Items.describe(t, p, path+"[]")
	case s.Type != nil:
		p.add("%s takes %s", path, s.form())
	case s.AnyOf == nil && s.Enum == nil:
		p.add("%s takes anything", path)
	}
	for _, choice := range s.OneOf {
		p.add("%s can be of the kind %s", path, strings.Join(choice.Required, ", "))
	}
	for key, property := range s.Properties {
		property.describe(t, p, path+"."+key)
	}
	if len(s.AdditionalProperties) > 0 && s.AdditionalProperties[0] == '{' {
		parseSchema(t, s.AdditionalProperties).describe(t, p, path+".NAME")
	}
}

// form has all that is demanded of a value on one line, so that a further demand breaks it.
func (s schema) form() string {
	if s.Pattern == `\$\{` {
		return "a variable"
	}
	form := strings.ReplaceAll(strings.Trim(fmt.Sprint(s.Type), "[]"), " ", "|")
	for _, demand := range [][2]string{
		{"at least", s.Minimum.String()}, {"at most", s.Maximum.String()}, {"matching", s.Pattern},
		{"with", strings.Join(slices.Sorted(slices.Values(s.Required)), " and ")},
	} {
		if demand[1] != "" {
			form += ", " + demand[0] + " " + demand[1]
		}
	}
	if s.OneOf != nil {
		form += ", of one kind"
	}
	return form
}

func TestWhichSchemaChangesBreak(t *testing.T) {
	const before = `{"type": "object", "required": ["a"], "oneOf": [{"required": ["b"]}, {"required": ["c"]}], "properties": {
		"a": {"anyOf": [{"enum": ["x", "y"]}, {"type": "array", "items": {"type": "string"}}]},
		"b": {"type": "integer", "maximum": 9, "description": "old"},
		"c": {"type": "object", "additionalProperties": {"type": "boolean"}}}}`
	for name, c := range map[string]struct {
		old, new string
		breaks   bool
	}{
		"key renamed":        {`"a": {`, `"z": {`, true},
		"value gone":         {`"x", `, ``, true},
		"list gone":          {`, {"type": "array", "items": {"type": "string"}}`, ``, true},
		"type":               {`"boolean"`, `"string"`, true},
		"range":              {`9`, `8`, true},
		"key now required":   {`["a"]`, `["a", "d"]`, true},
		"kind gone":          {`{"required": ["b"]}, `, ``, true},
		"further key":        {`"a": {`, `"d": {"type": "string"}, "a": {`, false},
		"further value":      {`"x", `, `"w", "x", `, false},
		"further kind":       {`"oneOf": [`, `"oneOf": [{"required": ["d"]}, `, false},
		"better description": {`"old"`, `"new"`, false},
	} {
		t.Run(name, func(t *testing.T) {
			wantBroken(t, describeSchema(t, []byte(before)), describeSchema(t, []byte(strings.Replace(before, c.old, c.new, 1))), c.breaks)
		})
	}
}
