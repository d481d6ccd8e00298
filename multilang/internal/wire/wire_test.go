package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/gale/gale/multilang/internal/nonfinite"
)

func readAll(r io.Reader, limit int) (frames []string, err error) {
	for in := NewReader(r, limit); ; {
		frame, err := in.Next()
		if err != nil {
			return frames, err
		}
		frames = append(frames, string(frame))
	}
}

func TestReader(t *testing.T) {
	long := `["` + strings.Repeat("x", bufferSize-2) + "end\n\"]" // "end" starts a second buffer, and no line
	for _, c := range []struct {
		input  string
		limit  int
		frames []string
		err    string
	}{
		{"", 10, nil, "EOF"},
		{"\uFEFF{}\r\nend\r\n\n  \n[1,\n2]\nend", 6, []string{"{}", "[1,\n2]"}, "EOF"},
		{"[1,\n2]\nend\n", 5, nil, "more than 5 bytes"},
		{long + "\nend\n", 1 << 20, []string{long}, "EOF"},
		{"{}\nend\nhello\n", 10, []string{"{}"}, `"hello" is no multilang frame`},
		{"end\n", 10, nil, "no multilang frame"},
		{"{}\nen", 10, nil, "unexpected EOF"},
	} {
		frames, err := readAll(strings.NewReader(c.input), c.limit)
		if !slices.Equal(frames, c.frames) || !strings.Contains(err.Error(), c.err) || (c.err == "EOF") != errors.Is(err, io.EOF) {
			t.Errorf("%.40q: got %.40q and %v", c.input, frames, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte("{\"command\":\"emit\",\"anchors\":\"1\",\"tuple\":[1,\"é\"],\"task\":null}\nend\n[1, 2]\r\nend\r\n"))
	f.Add([]byte("\uFEFF{\"command\":\"log\",\"msg\":{},\"level\":[]}\nend\n{\"anchors\":null,\"id\":null}\nend"))
	f.Fuzz(func(t *testing.T, input []byte) {
		const limit = 200
		frames, err := readAll(bytes.NewReader(input), limit)
		trickled, trickledErr := readAll(iotest.OneByteReader(bytes.NewReader(input)), limit)
		if !slices.Equal(frames, trickled) || err.Error() != trickledErr.Error() {
			t.Fatalf("at once %q, %v; byte by byte %q, %v", frames, err, trickled, trickledErr)
		}
		for _, frame := range frames {
			m, err := Parse([]byte(frame))
			strict, _ := nonfinite.Respell([]byte(frame), nonfinite.Words, nonfinite.Spelling{"0", "0", "0"})
			if len(frame) > limit || err == nil && (!json.Valid(strict) || (m.Tasks != nil) != (frame[0] == '[')) {
				t.Fatalf("%q was read as %+v", frame, m)
			}
			if err == nil {
				m.Said()
			}
		}
	})
}

func FuzzWrite(f *testing.F) {
	f.Add("naïve 😀\nend\n\"\\\x00\u2028\xff")
	f.Fuzz(func(t *testing.T, text string) {
		from, to := io.Pipe()
		w := NewWriter(to)
		frame := append(AppendString([]byte(`{"msg":`), text), '}')
		w.Send(frame)
		w.Send(AppendTasks(nil, []int{1, 20}))
		w.Close()
		frames, _ := readAll(from, len(frame)+10)
		if len(frames) != 2 || frames[1] != "[1,20]" {
			t.Fatalf("got %q", frames)
		}
		if m, err := Parse([]byte(frames[0])); err != nil || m.Said() != string([]rune(text)) {
			t.Fatalf("%q came back as %+v, %v", text, m, err)
		}
	})
}
