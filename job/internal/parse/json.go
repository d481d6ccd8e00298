package parse

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gale/gale/job/internal/record"
)

// JSON reads an object, in one pass. A path is a key, or the keys of nested objects joined by dots.
func JSON(paths []string) Format {
	wanted := &jsonPaths{byName: map[string]jsonPath{}}
	for i, path := range paths {
		for at := range len(path) + 1 {
			if at < len(path) && path[at] != '.' && path[at] != '[' {
				continue
			}
			p := wanted.byName[path[:at]]
			if at == len(path) {
				p.field = i + 1
			} else {
				p.leadsTo = path
			}
			wanted.byName[path[:at]], wanted.sieve = p, wanted.sieve|sieveBit(path[:at])
		}
	}
	readers := sync.Pool{New: func() any { return &jsonReader{jsonPaths: wanted, depths: make([]int, len(paths))} }}
	return func(text string, values []record.Value) error {
		switch text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")); {
		case text == "":
			return ErrNoRecord
		case text[0] != '{':
			return fmt.Errorf("%.40q is not a JSON object; each record must be one whole object", text)
		case !utf8.ValidString(text):
			return errors.New("not valid JSON: the text is not UTF-8; name the input's encoding")
		}
		r := readers.Get().(*jsonReader)
		err := r.read(text, values)
		readers.Put(r)
		return err
	}
}

// jsonPaths has the wanted paths, and each of their beginnings.
type jsonPaths struct {
	byName map[string]jsonPath
	sieve  uint64 // spares most other keys the look-up
}

func sieveBit[T string | []byte](name T) uint64 {
	if len(name) == 0 {
		return 1
	}
	return 1 << ((7*len(name) + int(name[len(name)-1])) % 64)
}

type jsonPath struct {
	field   int    // from 1
	leadsTo string // a longer path
}

type jsonReader struct {
	*jsonPaths
	decoder jsontext.Decoder
	buffer  bytes.Buffer
	path    []byte
	depths  []int // at which each value was found
}

// The last of two equal keys counts, and half a surrogate pair is U+FFFD, as in most readers.
var jsonOptions = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func (r *jsonReader) read(text string, values []record.Value) error {
	r.buffer.Reset()
	r.buffer.WriteString(text)
	r.decoder.Reset(&r.buffer, jsonOptions...)
	r.path = r.path[:0]
	_, err := r.object(text, values, 0)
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

// object reads the object at r.path, and returns its text. Values are parts of text.
func (r *jsonReader) object(text string, values []record.Value, depth int) (string, error) {
	d, parent := &r.decoder, len(r.path)
	if _, err := d.ReadToken(); err != nil {
		return "", err
	}
	start := d.InputOffset() - 1
	for d.PeekKind() == '"' {
		key, err := d.ReadValue()
		if err != nil {
			return "", err
		}
		if bytes.IndexByte(key, '\\') < 0 {
			r.path = append(r.path[:parent], key[1:len(key)-1]...)
		} else {
			r.path, _ = jsontext.AppendUnquote(r.path[:parent], key) // it has been checked
		}
		var p jsonPath
		if r.sieve&sieveBit(r.path) != 0 {
			p = r.byName[string(r.path)]
		}
		var raw string
		if p.leadsTo != "" && d.PeekKind() == '{' {
			r.path = append(r.path, '.')
			raw, err = r.object(text, values, depth+1)
		} else {
			var value jsontext.Value
			value, err = d.ReadValue()
			raw = text[int(d.InputOffset())-len(value) : d.InputOffset()]
		}
		switch i := p.field - 1; {
		case err != nil:
			return "", err
		case p.leadsTo != "" && raw[0] == '[' && strings.TrimSpace(raw[1:]) != "]":
			return "", fmt.Errorf("field %q: %q is an array, and a field cannot reach into one; read it whole, with the type any", p.leadsTo, r.path)
		case i >= 0 && (values[i].IsNull() || depth <= r.depths[i]): // a key with dots outranks a path
			values[i], r.depths[i] = record.OfJSON(raw), depth
		}
	}
	_, err := d.ReadToken()
	return text[start:d.InputOffset()], err
}
