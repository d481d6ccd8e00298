package file

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/charset"
	"github.com/gale/gale/connect/file/internal/frame"
	"github.com/gale/gale/connect/file/internal/tail"
)

// ErrContinued matches the cause of a dead letter for a line that grew after [Source] had
// committed its first part as a record. The results are wrong until they are made anew.
var ErrContinued = tail.ErrContinued

// Input is text that did not become a record, with what [Reread] needs. It can be stored as JSON.
type Input struct {
	Path  string `json:"path"`
	Line  int64  `json:"line"`
	Bytes []byte `json:"bytes"`
	// Cut says that Bytes are only its start, since it was too long.
	Cut bool `json:"cut,omitempty"`
	// Final says that no setting makes a record of it.
	Final bool `json:"final,omitempty"`
	// Layout is what its file had shown of itself, such as its header.
	Layout json.RawMessage `json:"layout,omitempty"`
	// Modified is as in [Record].
	Modified int64 `json:"modified,omitempty,string"`
}

func inputOf(b *tail.Block, i int) Input {
	layout, _ := json.Marshal(b.File.Layout) // it is stored so with each position
	return Input{b.Name, b.Line(i), []byte(b.Raw(i)), b.Records[i].Oversized, i == 0 && b.Refusal != nil, layout, b.File.Modified}
}

// Check says why the input cannot be read again, whatever the settings.
func (in Input) Check() error {
	if in.Final {
		return errors.New("it was set aside for its place in the file, which no setting changes")
	}
	return nil
}

// ErrNoRecord is the error of [Reread] for text that a spout would pass over, such as a blank line.
var ErrNoRecord = errNoRecord

// Reread reads the [RecordError.Input] of a dead letter as a spout with these
// settings would. It opens the file only for a record that was too long, or
// if the delimiter is another. Then the record must still be on its line.
func Reread[T any](in Input, format Format[T], options ...Option) (r Record[T], _ error) {
	s := newSettings(options)
	config, err := readerConfig(s, format, []string{in.Path}, gale.Task{})
	if err = cmp.Or(err, in.Check()); err != nil {
		return r, err
	}
	layout := &tail.Layout{Encoding: config.Charset.Name, Named: true}
	if in.Layout != nil {
		if err := json.Unmarshal(in.Layout, layout); err != nil {
			return r, fmt.Errorf("file: the layout of %s is damaged: %w", in.Path, err)
		}
	}
	old, err := charset.Named(layout.Encoding)
	if err != nil {
		return r, fmt.Errorf("file: %w", err)
	}
	d := decoder[T]{format: format, maxSize: s.maxSize}
	otherTable := (format.table == nil) != (layout.Delimiter == 0) || format.table != nil && cmp.Or(format.table.Delimiter, layout.Delimiter) != layout.Delimiter
	if in.Cut || otherTable || layout.Named && old.Width != config.Charset.Width {
		return d.find(in, config)
	}
	b := &tail.Block{
		Name: in.Path, From: tail.Mark{Lines: in.Line - 1}, Text: string(in.Bytes), Charset: config.Charset,
		Records: []frame.Record{{End: int32(len(in.Bytes))}},
	}
	if !layout.Named { // the file has shown it
		b.Charset = old
	}
	layout.Encoding, b.File.Layout, b.File.Modified = b.Charset.Name, layout, in.Modified
	return d.reread(b, 0)
}

func (d *decoder[T]) reread(b *tail.Block, i int) (Record[T], error) {
	d.start(b)
	value, err := d.decode(b, i)
	if err != nil && !errors.Is(err, errNoRecord) {
		_, err = rejection(b, i, err)
	}
	return newRecord(value, b, i), err
}

func (d *decoder[T]) find(in Input, config tail.Config) (r Record[T], _ error) {
	config.Follow, config.Report = false, func(error) {}
	gone := fmt.Errorf("file: %s:%d: the letter does not hold enough, and its record is no longer there; put the file back", in.Path, in.Line)
	reader, err := tail.Open(context.Background(), config, nil)
	if err != nil {
		return r, fmt.Errorf("%w: %w", gone, err)
	}
	defer reader.Close()
	for {
		b, err := reader.Next(math.MaxInt32)
		for i := 0; b != nil && i < len(b.Records); i++ {
			raw := b.Raw(i)
			if b.Line(i) == in.Line && (raw == string(in.Bytes) || in.Cut && strings.HasPrefix(raw, string(in.Bytes[:min(len(in.Bytes), len(raw))]))) {
				return d.reread(b, i)
			} else if b.Line(i) > in.Line { // an array has many records on a line
				return r, gone
			}
		}
		if errors.Is(err, io.EOF) {
			return r, gone
		} else if err != nil {
			return r, err
		}
	}
}
