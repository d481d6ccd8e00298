package charset

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestDecode(t *testing.T) {
	for _, c := range []struct{ name, raw, want, wantErr string }{
		{"UTF8", "\uFEFFé", "é", ""},
		{"utf-8", "\xe9", "", "not valid UTF-8"},
		{"utf-8", "a\x00", "", "zero byte"},
		{"binary", "\xe9\x00", "\xe9\x00", ""},
		{"latin1", "\xe9\x80", "é€", ""},
		{"windows-1252", "é", "", "looks like UTF-8"},
		{"gb18030", "\xd6\xd0\x84\x31\xa4\x37", "中\uFFFD", ""},
		{"gb18030", "\xd6", "", "not valid GB18030"},
		{"utf-16le", "\x3d\xd8\x00\xde", "😀", ""},
		{"utf-16le", "\x3d\xd8a\x00", "", "not valid UTF-16LE"},
		{"utf-16be", "\x00a\x00", "", "not valid UTF-16BE"},
	} {
		cs, err := Named(c.name)
		if err != nil {
			t.Fatal(err)
		}
		got, err := cs.Decode(c.raw)
		if got != c.want || (err == nil) != (c.wantErr == "") || err != nil && !strings.Contains(err.Error(), c.wantErr) {
			t.Errorf("%s %q: got %q, %v", c.name, c.raw, got, err)
		}
	}
	for _, name := range []string{"klingon", "iso-2022-jp", "iso-2022-kr"} {
		if _, err := Named(name); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func FuzzDecodeGivesValidText(f *testing.F) {
	f.Add("\xff\xfea\x00\x3d\xd8")
	f.Add("a\x00b\x00\n\x00")
	f.Fuzz(func(t *testing.T, raw string) {
		cs, mark := Detect([]byte(raw), UTF8)
		raw = raw[mark:]
		text, err := cs.Decode(raw)
		if err == nil && !utf8.ValidString(text) || cs.Plain(raw) && text != raw {
			t.Errorf("%s: %q became %q, %v", cs.Name, raw, text, err)
		}
		if got := len(cs.Narrow([]byte(raw))); got != len(raw)/cs.Width {
			t.Errorf("%s: %d units in %q", cs.Name, got, raw)
		}
	})
}
