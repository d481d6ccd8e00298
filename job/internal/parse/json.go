package parse

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gale/gale/internal/number"
	"github.com/gale/gale/job/internal/record"
)

// JSON reads an object, in one pass. A path is a key, or the keys of nested objects
// and the places in arrays, joined by dots. A place may also stand in brackets.
func JSON(paths []string) Format {
	wanted := &jsonPaths{byName: map[string]*jsonPath{}}
	for i, path := range paths {
		if wanted.add(path, i); Dotted(path) != path { // a key may have brackets too
			wanted.add(Dotted(path), i)
		}
	}
	short := newScanner(paths)
	readers := sync.Pool{New: func() any { return &jsonReader{jsonPaths: wanted, depths: make([]int, len(paths))} }}
	return func(text string, values []record.Value) error {
		switch text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")); {
		case text == "":
			return ErrNoRecord
		case text[0] != '{':
			return fmt.Errorf("%.40q is not a JSON object; each record must be one whole object", text)
		case short != nil && short.read(text, values):
			return nil
		case !utf8.ValidString(text):
			return errors.New("not valid JSON: the text is not UTF-8; name the input's encoding")
		}
		clear(values)
		r := readers.Get().(*jsonReader)
		err := r.read(text, values)
		readers.Put(r)
		return err
	}
}

// jsonPaths has the wanted paths, and each of their beginnings.
type jsonPaths struct {
	byName map[string]*jsonPath
	sieve  uint64 // spares most other keys the look-up
}

func (w *jsonPaths) add(path string, field int) {
	for at := range len(path) + 1 {
		if at < len(path) && path[at] != '.' {
			continue
		}
		p := cmp.Or(w.byName[path[:at]], new(jsonPath))
		if at == len(path) {
			p.fields = append(p.fields, field)
		} else if next, _, _ := strings.Cut(Dotted(path[at+1:]), "."); number.Digits(next) {
			p.byPlace = true
		} else {
			p.byKey = path
		}
		w.byName[path[:at]], w.sieve = p, w.sieve|sieveBit([]byte(path[:at]))
	}
}

func sieveBit(name []byte) uint64 {
	if len(name) == 0 {
		return 1
	}
	return 1 << ((7*len(name) + int(name[len(name)-1])) % 64)
}

type jsonPath struct {
	fields  []int
	byKey   string // a longer path that goes on with a key
	byPlace bool   // one goes on with a number
}

type jsonReader struct {
	*jsonPaths
	decoder jsontext.Decoder
	buffer  bytes.Buffer
	escapes bool // the text has some
	path    []byte
	depths  []int // at which each value was found
}

// The last of two equal keys counts, and half a surrogate pair is U+FFFD, as in most readers.
var jsonOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func (r *jsonReader) read(text string, values []record.Value) error {
	r.buffer.Reset()
	r.buffer.WriteString(text)
	r.decoder.Reset(&r.buffer, jsonOptions...)
	r.escapes = strings.IndexByte(text, '\\') >= 0
	_, err := r.decoder.ReadToken()
	if err == nil {
		err = r.members(text, values, 0, 0)
	}
	if err == nil {
		if r.decoder.InputOffset() < int64(len(text)) {
			return errors.New("not valid JSON: text follows the object; each record must be one whole object")
		}
		return nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("not valid JSON: %w at byte %d; each record must be one whole object", syntax.Err, syntax.ByteOffset+1)
	} else if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("not valid JSON: it ends too soon; each record must be one whole object")
	}
	return err
}

// members reads the rest of the object whose path is r.path[:parent]. The decoder
// checks the text and finds its tokens; keys and values are then cut from the text itself.
func (r *jsonReader) members(text string, values []record.Value, parent, depth int) error {
	d := &r.decoder
	for {
		from := d.InputOffset()
		if token, err := d.ReadToken(); err != nil || token.Kind() == '}' {
			return err
		}
		to := d.InputOffset()
		for text[from] != '"' {
			from++
		}
		if key := text[from+1 : to-1]; r.escapes && strings.IndexByte(key, '\\') >= 0 {
			r.path, _ = jsontext.AppendUnquote(r.path[:parent], text[from:to])
		} else {
			r.path = append(r.path[:parent], key...)
		}
		if err := r.value(text, values, to, depth); err != nil {
			return err
		}
	}
}

// items reads the rest of the array whose path is r.path[:parent].
func (r *jsonReader) items(text string, values []record.Value, parent, depth int) error {
	d := &r.decoder
	for place := int64(0); d.PeekKind() != ']'; place++ {
		r.path = strconv.AppendInt(r.path[:parent], place, 10)
		if err := r.value(text, values, d.InputOffset(), depth); err != nil {
			return err
		}
	}
	_, err := d.ReadToken()
	return err
}

var unwanted jsonPath

// value reads the value whose path is r.path, and which is the next after an offset.
func (r *jsonReader) value(text string, values []record.Value, from int64, depth int) (err error) {
	d, p, length := &r.decoder, &unwanted, len(r.path)
	if r.sieve&sieveBit(r.path) != 0 {
		p = cmp.Or(r.byName[string(r.path)], p)
	}
	for from < int64(len(text)) && (text[from] <= ' ' || text[from] == ':' || text[from] == ',') {
		from++
	}
	switch object, array := strings.HasPrefix(text[from:], "{"), strings.HasPrefix(text[from:], "["); {
	case !object && !array:
		_, err = d.ReadToken()
	case !p.byPlace && (array || p.byKey == ""):
		_, err = d.ReadValue()
	default:
		r.path = append(r.path, '.')
		if _, err = d.ReadToken(); err == nil && object {
			err = r.members(text, values, length+1, depth+1)
		} else if err == nil {
			err = r.items(text, values, length+1, depth+1)
		}
	}
	if err != nil || p == &unwanted {
		return err
	}
	raw := text[from:d.InputOffset()]
	if p.byKey != "" && raw[0] == '[' && strings.TrimSpace(raw[1:]) != "]" {
		return fmt.Errorf("field %q: %q is an array; %s", p.byKey, r.path[:length], arrayHint)
	}
	for _, i := range p.fields {
		if values[i].IsNull() || depth <= r.depths[i] { // a key with dots outranks a path
			values[i], r.depths[i] = record.OfJSON(raw), depth
		}
	}
	return nil
}
