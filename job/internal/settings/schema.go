package settings

import "reflect"

type object = map[string]any

// Schema describes the YAML that decodes into t.
func Schema(t reflect.Type) map[string]any { return schemaOf(t, field{}) }

func anyOf(choices ...any) object { return object{"anyOf": choices} }

func listOf(item object) object { return object{"type": "array", "items": item} }

func orVariable(schema object) object {
	return anyOf(schema, object{"type": "string", "pattern": `\$\{`})
}

func schemaOf(t reflect.Type, f field) object {
	switch t {
	case durationType:
		return orVariable(object{"type": []string{"string", "integer"}, "maximum": 0, "pattern": `^(0|[0-9]+d|([0-9.]+(ns|us|ms|s|m|h))+)$`})
	case sizeType:
		return object{"type": []string{"string", "integer"}}
	case rawType:
		return object{"type": []string{"string", "number", "boolean", "null"}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem(), f)
	case reflect.Struct:
		return structSchema(t)
	case reflect.Map:
		return object{"type": "object", "additionalProperties": schemaOf(t.Elem(), field{})}
	case reflect.Interface:
		return object{}
	case reflect.Slice:
		if !isPairs(t) {
			item := schemaOf(t.Elem(), f)
			return anyOf(item, listOf(item))
		}
		mapping := object{"type": "object", "additionalProperties": schemaOf(t.Elem().Field(1).Type, f)}
		if name := (object{"type": "string"}); f.is("names") {
			return anyOf(mapping, name, listOf(anyOf(name, mapping)))
		}
		return mapping
	case reflect.Bool:
		return orVariable(object{"type": "boolean"})
	case reflect.String:
		if values := f.enum(); len(values) > 0 {
			return orVariable(object{"enum": values})
		}
		return object{"type": []string{"string", "number", "boolean"}}
	case reflect.Float32, reflect.Float64:
		return orVariable(object{"type": "number"})
	}
	if least, most, ok := f.limits(); ok {
		return orVariable(object{"type": "integer", "minimum": least, "maximum": most})
	}
	return orVariable(object{"type": "integer"})
}

func structSchema(t reflect.Type) object {
	properties := object{}
	schema := object{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	var required []string
	var choices []object
	var short object
	for _, f := range fieldsOf(t) {
		property := schemaOf(f.typ, f)
		if doc := f.tag.Get("doc"); doc != "" {
			property["description"] = doc
		}
		if properties[f.name] = property; f.is("short") {
			short = schemaOf(f.typ, f)
		}
		if f.is("required") {
			required = append(required, f.name)
			schema["required"], schema["type"] = required, "object"
		}
		if f.is("oneof") {
			choices = append(choices, object{"required": []string{f.name}})
			schema["oneOf"], schema["type"] = choices, "object"
		}
	}
	if short != nil {
		return anyOf(schema, short)
	}
	return schema
}
