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
			wanted.byName[path[:at]], wanted.sieve = p, wanted.sieve|sieveBit([]byte(path[:at]))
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

func sieveBit(name []byte) uint64 {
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
		var p jsonPath
		if r.sieve&sieveBit(r.path) != 0 {
			p = r.byName[string(r.path)]
		}
		for to < int64(len(text)) && (text[to] <= ' ' || text[to] == ':') {
			to++
		}
		var err error
		switch rest := text[to:]; {
		case p.leadsTo != "" && strings.HasPrefix(rest, "{"):
			if _, err = d.ReadToken(); err == nil {
				r.path = append(r.path, '.')
				err = r.members(text, values, len(r.path), depth+1)
			}
		case strings.HasPrefix(rest, "{"), strings.HasPrefix(rest, "["):
			_, err = d.ReadValue()
		default:
			_, err = d.ReadToken()
		}
		if err != nil {
			return err
		}
		switch i, raw := p.field-1, text[to:d.InputOffset()]; {
		case p.leadsTo != "" && raw[0] == '[' && strings.TrimSpace(raw[1:]) != "]":
			return fmt.Errorf("field %q: %q is an array, and a field cannot reach into one; read it whole, with the type any", p.leadsTo, r.path)
		case i >= 0 && (values[i].IsNull() || depth <= r.depths[i]): // a key with dots outranks a path
			values[i], r.depths[i] = record.OfJSON(raw), depth
		}
	}
}
