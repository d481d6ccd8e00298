package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster/internal/wire"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/txn"
)

var letterType = reflect.TypeFor[gale.DeadLetter]()

// flatLetter is a dead letter as it crosses. At most one of its values is set.
type flatLetter struct {
	Component, Stream, Origin, Cause string
	Attempts                         int

	Text   *string
	Bytes  *[]byte
	Record *kafka.Record
}

// letterCodec lets the dead letters of a stage before a crossing reach the
// database. A value that is no string, bytes or record arrives as text.
func letterCodec() wire.Codec {
	flat, err := wire.For(reflect.TypeFor[flatLetter](), nil)
	if err != nil {
		panic(err)
	}
	codec := codecOf(func(dst []byte, l gale.DeadLetter) ([]byte, error) {
		f := flatLetter{Component: l.Component, Stream: l.Stream, Origin: l.Origin, Cause: fmt.Sprint(l.Cause), Attempts: l.Attempts}
		switch value := l.Value.(type) {
		case nil:
		case string:
			f.Text = &value
		case []byte:
			f.Bytes = &value
		case kafka.Record:
			f.Record = &value
		default:
			text, err := json.Marshal(value)
			if err != nil || string(text) == "{}" {
				text = fmt.Appendf(nil, "%#v", value)
			}
			f.Text = new(string(text))
		}
		return flat.Append(dst, f)
	}, func(data []byte) (l gale.DeadLetter, err error) {
		decoded, err := flat.Decode(data)
		f := decoded.(flatLetter)
		l = gale.DeadLetter{Component: f.Component, Stream: f.Stream, Origin: f.Origin, Cause: causeOf(f.Cause), Attempts: f.Attempts}
		switch {
		case f.Text != nil:
			l.Value = *f.Text
		case f.Bytes != nil:
			l.Value = *f.Bytes
		case f.Record != nil:
			l.Value = *f.Record
		}
		return l, err
	})
	codec.Shape = flat.Shape
	return codec
}

// causeOf gives a cause's text back the errors of time, by which callers tell such letters apart.
func causeOf(text string) error {
	for _, known := range []error{txn.ErrLate, txn.ErrFuture} {
		if rest, ok := strings.CutPrefix(text, known.Error()); ok {
			return fmt.Errorf("%w%s", known, rest)
		}
	}
	return errors.New(text)
}
