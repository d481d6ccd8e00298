package file

import (
	"errors"

	"github.com/gale/gale/connect/file/internal/tail"
)

// converter is the part of a converted format's decoder that knows the inner format.
type converter[T any] struct {
	startInner func(*tail.Block)
	convert    func(b *tail.Block, i int) (T, error)
}

// Convert returns a format that passes each record of another through a function as
// it is read. That is how to parse on all cores and keep the input's order, also before [txn.Timed].
//
// prepare is called for each goroutine that reads. Each gets some of the records, so a result
// must depend on its record alone. An error makes a dead letter, but [ErrNoRecord] passes the record over.
//
// held is about how many bytes a result refers to, besides its record's text. It
// counts toward the limit on a batch's memory. The format is only for reading.
func Convert[From, To any](format Format[From], held int, prepare func() func(Record[From]) (To, error)) Format[To] {
	converted := Format[To]{
		framing: format.framing, concurrent: true, held: format.held + held, err: format.check(),
		newWriter: func() (w writer[To], _ error) {
			return w, errors.New("a converted format can only be read; write with the format itself")
		},
		newConverter: func(maxSize int) converter[To] {
			d, convert := &decoder[From]{format: format, maxSize: maxSize}, prepare()
			return converter[To]{d.start, func(b *tail.Block, i int) (none To, _ error) {
				value, err := d.decode(b, i)
				if err != nil {
					return none, err
				}
				return convert(newRecord(value, b, i))
			}}
		},
	}
	if prepare == nil {
		converted.err = errors.New("the function of Convert is nil")
	}
	return converted
}
