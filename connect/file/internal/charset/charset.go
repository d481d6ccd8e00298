// Package charset decodes text strictly, by its byte order mark or a named encoding.
package charset

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// Charset is an encoding in which records can be found without decoding them.
type Charset struct {
	Name      string
	Width     int // bytes in a code unit
	bigEndian bool
	mark      string
	encoding  encoding.Encoding // nil if the bytes are used as they are
}

var (
	// UTF8 is the default.
	UTF8 = &Charset{Name: "utf-8", Width: 1, mark: "\xEF\xBB\xBF"}
	// Binary passes any bytes through.
	Binary = &Charset{Name: "binary", Width: 1}

	utf16LE = &Charset{"utf-16le", 2, false, "\xFF\xFE", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)}
	utf16BE = &Charset{"utf-16be", 2, true, "\xFE\xFF", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)}
	utf32LE = &Charset{"utf-32le", 4, false, "\xFF\xFE\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)}
	utf32BE = &Charset{"utf-32be", 4, true, "\x00\x00\xFE\xFF", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)}

	marked = []*Charset{UTF8, utf32LE, utf32BE, utf16LE, utf16BE} // UTF-32's mark begins like UTF-16's
)

// Named returns the charset with a name of the WHATWG Encoding Standard, or "binary".
func Named(name string) (*Charset, error) {
	name = strings.ToLower(name)
	enc, err := htmlindex.Get(name)
	if err == nil {
		name, err = htmlindex.Name(enc)
	}
	for _, known := range marked {
		if known.Name == name {
			return known, nil
		}
	}
	switch {
	case name == Binary.Name:
		return Binary, nil
	case err != nil || name == "replacement":
		return nil, fmt.Errorf("unknown encoding %q; use a name such as windows-1252, gb18030 or shift_jis", name)
	case name == "iso-2022-jp":
		return nil, fmt.Errorf("text in %s cannot be read from the middle; convert it to UTF-8", name)
	}
	return &Charset{Name: name, Width: 1, encoding: enc}, nil
}

// Detect returns the charset of a file that begins with head, and the length of
// its byte order mark. A mark outranks the fallback.
func Detect(head []byte, fallback *Charset) (_ *Charset, mark int) {
	for _, c := range marked {
		if bytes.HasPrefix(head, []byte(c.mark)) {
			if c == UTF8 && fallback == Binary {
				return Binary, len(c.mark)
			}
			return c, len(c.mark)
		}
	}
	return fallback, 0
}

// Narrow returns one byte for each whole code unit of raw: itself if it is ASCII.
func (c *Charset) Narrow(raw []byte) []byte {
	if c.Width == 1 {
		return raw
	}
	narrow := make([]byte, len(raw)/c.Width)
	for i := range narrow {
		var unit uint32
		for j, b := range raw[i*c.Width:][:c.Width] {
			if c.bigEndian {
				j = c.Width - 1 - j
			}
			unit |= uint32(b) << (8 * j)
		}
		narrow[i] = byte(min(unit, utf8.RuneSelf))
	}
	return narrow
}

// Plain reports whether Decode would return every line of raw unchanged.
func (c *Charset) Plain(raw string) bool {
	return (c == Binary || c == UTF8 && utf8.ValidString(raw) && strings.IndexByte(raw, 0) < 0) && !strings.Contains(raw, UTF8.mark)
}

// Decode converts a record to UTF-8, and refuses one that would be garbled. It
// drops a leading byte order mark, which is left where files were concatenated.
func (c *Charset) Decode(raw string) (string, error) {
	text, valid := raw, true
	if c == UTF8 {
		valid = utf8.ValidString(raw)
	} else if c.encoding != nil {
		if _, single := c.encoding.(*charmap.Charmap); single && utf8.ValidString(raw) && utf8.RuneCountInString(raw) < len(raw) {
			return "", fmt.Errorf("the text looks like UTF-8, not %s; leave the encoding unset", c.Name)
		}
		var err error
		text, err = c.encoding.NewDecoder().String(raw)
		if err == nil && strings.ContainsRune(text, utf8.RuneError) {
			// Decoders put this rune in place of bad input, but it may also be meant.
			again, _ := c.encoding.NewEncoder().String(text)
			valid = again == raw
		}
		valid = valid && err == nil
	}
	switch {
	case !valid:
		return "", fmt.Errorf("the text is not valid %s; name the file's encoding, such as windows-1252 or gb18030", strings.ToUpper(c.Name))
	case c != Binary && strings.IndexByte(text, 0) >= 0:
		return "", errors.New("the text has a zero byte; if the file is not damaged, name its encoding, such as utf-16le or binary")
	}
	return strings.TrimPrefix(text, UTF8.mark), nil
}
