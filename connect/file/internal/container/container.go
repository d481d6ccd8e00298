// Package container reads the lines that container runtimes write: those of Docker's
// json-file driver, and the CRI format of containerd and CRI-O. Both cut a long line into pieces.
package container

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Piece is one line of a log file.
type Piece struct {
	Time    time.Time
	Stream  string // stdout or stderr
	Text    string // without a line break
	Partial bool   // the stream's next piece goes on with the same line
}

// Parse reads a line of either format.
func Parse(line string) (p Piece, err error) {
	var stamp string
	if strings.HasPrefix(line, "{") {
		p, stamp = docker(line)
	} else {
		p, stamp = cri(line)
	}
	if p.Time, err = time.Parse(time.RFC3339Nano, stamp); err != nil || p.Stream != "stdout" && p.Stream != "stderr" {
		return p, fmt.Errorf(`%.60q is no line of a container's log; want Docker's JSON, or one like "2026-01-31T09:05:00Z stdout F text"`, line)
	}
	return p, nil
}

func cri(line string) (p Piece, stamp string) {
	var tags string
	stamp, line, _ = strings.Cut(line, " ")
	p.Stream, line, _ = strings.Cut(line, " ")
	tags, p.Text, _ = strings.Cut(line, " ")
	tag, _, _ := strings.Cut(tags, ":")
	if p.Partial = tag == "P"; !p.Partial && tag != "F" {
		return Piece{}, ""
	}
	return p, stamp
}

func docker(line string) (p Piece, stamp string) {
	// This is how Docker writes a line that has no attributes.
	quoted, rest, _ := strings.Cut(line, `,"stream":"`)
	stream, stamp, _ := strings.Cut(rest, `","time":"`)
	stamp, closed := strings.CutSuffix(stamp, `"}`)
	quoted, opened := strings.CutPrefix(quoted, `{"log":`)
	text, err := jsontext.AppendUnquote(nil, quoted)
	if p.Text, p.Stream = string(text), stream; err != nil || !opened || !closed || strings.Contains(stream, `"`) || strings.Contains(stamp, `"`) {
		var entry struct{ Log, Stream, Time string }
		if json.Unmarshal([]byte(line), &entry) != nil {
			return Piece{}, ""
		}
		p.Text, p.Stream, stamp = entry.Log, entry.Stream, entry.Time
	}
	whole, ended := strings.CutSuffix(p.Text, "\n")
	if p.Partial = !ended; ended {
		p.Text = strings.TrimSuffix(whole, "\r") // of a terminal
	}
	return p, stamp
}

// Join returns the first piece in some lines, with the text of all that are of its stream.
func Join(lines string) (Piece, error) {
	line, rest, _ := strings.Cut(lines, "\n")
	first, err := Parse(strings.TrimSuffix(line, "\r"))
	if err != nil || rest == "" {
		return first, err
	}
	text := []byte(first.Text)
	for line := range strings.SplitSeq(rest, "\n") {
		if p, err := Parse(strings.TrimSuffix(line, "\r")); err == nil && p.Stream == first.Stream {
			if !first.Partial {
				text = append(text, '\n')
			}
			text, first.Partial = append(text, p.Text...), p.Partial
		}
	}
	first.Text = string(text)
	return first, nil
}

// ErrEncoding is the error of a log whose encoding has wider units than a byte.
var ErrEncoding = errors.New("a container's log cannot be in UTF-16 or UTF-32; convert it to UTF-8")
