package fields

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/gale/gale/multilang/internal/nonfinite"
	"github.com/gale/gale/multilang/internal/wire"
)

var (
	// JSON would put U+FFFD in place of the bytes, without a word.
	errNotText   = errors.New("the text is not UTF-8; convert it, or send it as bytes in base64")
	errNonFinite = errors.New("NaN or an infinity stands where its Go type cannot have one; use a float")
)

// masks stand for the non-finite numbers. Each is written alike as a float32 and a float64.
// Masks are counted going in and coming out, so that none passes for a value, nor a value for one.
var (
	masks      = nonfinite.Spelling{"7.35561e-33", "7.35562e-33", "7.35563e-33"}
	maskValues = [3]float64{7.35561e-33, 7.35562e-33, 7.35563e-33}
	wordValues = [3]float64{math.NaN(), math.Inf(1), math.Inf(-1)}
)

func appendValue(to []byte, v any) ([]byte, error) {
	if s, ok := v.(string); ok {
		if !utf8.ValidString(s) {
			return nil, errNotText
		}
		return wire.AppendString(to, s), nil
	}
	text, err := json.Marshal(v)
	if err != nil || bytes.Contains(text, []byte(`\ufffd`)) {
		text, err = marshalCarefully(v)
	}
	if !utf8.Valid(text) {
		return nil, errNotText
	}
	switch v.(type) {
	case float32, float64: // Python and Java would read a whole one as an integer
		if !bytes.ContainsAny(text, ".eNI") {
			text = append(text, ".0"...)
		}
	}
	return append(to, text...), err
}

// marshalCarefully is for a value that may hold a non-finite number, or text that is not UTF-8.
func marshalCarefully(v any) ([]byte, error) {
	masked := 0
	err := editCopy(reflect.ValueOf(&v).Elem(), 0, func(leaf reflect.Value) error {
		if leaf.Kind() == reflect.String && !utf8.ValidString(leaf.String()) {
			return errNotText
		}
		masked += swap(leaf, nonfinite.Words, masks, wordValues, maskValues)
		return nil
	})
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(v)
	if err != nil || masked == 0 {
		return text, err
	}
	text, found := nonfinite.Respell(text, masks, nonfinite.Words)
	if found != masked {
		return nil, errNonFinite
	}
	return text, nil
}

// escapes matches each escape in JSON text, and has a group if that is half a surrogate pair.
var escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.`)

// isText is false also for what Python makes of bytes that are not UTF-8, such as "\udce9".
func isText(text []byte) bool {
	if bytes.Contains(text, []byte(`\ud`)) || bytes.Contains(text, []byte(`\uD`)) {
		if slices.ContainsFunc(escapes.FindAllSubmatchIndex(text, -1), func(match []int) bool { return match[2] >= 0 }) {
			return false
		}
	}
	return utf8.Valid(text)
}

// decodeValue takes valid JSON, but for bare NaN and infinities.
func decodeValue(text []byte, into any) error {
	if !isText(text) {
		return errNotText
	}
	if text[0] == '"' && bytes.IndexByte(text, '\\') < 0 {
		switch into := into.(type) {
		case *string:
			*into = string(text[1 : len(text)-1])
			return nil
		case *any:
			*into = string(text[1 : len(text)-1])
			return nil
		}
	}
	masked := 0
	if bytes.Contains(text, []byte("NaN")) || bytes.Contains(text, []byte("Infinity")) {
		text, masked = nonfinite.Respell(text, nonfinite.Words, masks)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(into)
	if masked == 0 {
		return err
	}
	if err == nil {
		err = editCopy(reflect.ValueOf(into).Elem(), 0, func(leaf reflect.Value) error {
			masked -= swap(leaf, masks, nonfinite.Words, maskValues, wordValues)
			return nil
		})
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Value != "number" {
		if _, n := nonfinite.Respell([]byte(mismatch.Value), masks, masks); n > 0 {
			return errNonFinite
		}
	}
	if err == nil && masked != 0 {
		return errNonFinite
	}
	return err
}

// swap changes a float or a json.Number that is one of three to its counterpart, and then returns 1.
func swap(leaf reflect.Value, fromText, toText nonfinite.Spelling, from, to [3]float64) int {
	for i := range from {
		switch {
		case leaf.Type() == reflect.TypeFor[json.Number]() && leaf.String() == fromText[i]:
			leaf.SetString(toText[i])
			return 1
		case leaf.CanFloat() && sameFloat(leaf.Float(), from[i], leaf.Type().Bits()):
			leaf.SetFloat(to[i])
			return 1
		}
	}
	return 0
}

func sameFloat(a, b float64, bits int) bool {
	return a == b || bits == 32 && float32(a) == float32(b) || math.IsNaN(a) && math.IsNaN(b)
}

// editCopy calls edit with each float and string that JSON would find in v. Whatever
// v refers to is first replaced by a copy, since an emitted value is shared.
func editCopy(v reflect.Value, depth int, edit func(leaf reflect.Value) error) (err error) {
	const deepest = 10_000
	if depth > deepest {
		return errors.New("the value refers to itself, or is nested more than " + strconv.Itoa(deepest) + " deep")
	}
	edited := func(original reflect.Value) reflect.Value {
		own := reflect.New(original.Type()).Elem()
		if own.Set(original); err == nil {
			err = editCopy(own, depth+1, edit)
		}
		return own
	}
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for field, inner := range v.Fields() {
			if err == nil && field.Tag.Get("json") != "-" && (field.IsExported() || field.Anonymous) {
				err = editCopy(inner, depth+1, edit)
			}
		}
	case !v.CanSet() || v.IsZero():
	case kind == reflect.String || v.CanFloat():
		return edit(v)
	case kind == reflect.Interface:
		v.Set(edited(v.Elem()))
	case kind == reflect.Pointer:
		v.Set(edited(v.Elem()).Addr())
	case kind == reflect.Slice || kind == reflect.Array:
		if kind == reflect.Slice {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		}
		for i := 0; i < v.Len() && err == nil; i++ {
			err = editCopy(v.Index(i), depth+1, edit)
		}
	case kind == reflect.Map:
		own := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			if key.Kind() == reflect.String {
				key = edited(key)
			}
			own.SetMapIndex(key, edited(value))
		}
		v.Set(own)
	}
	return err
}
