package file

import (
	"errors"

	"github.com/gale/gale/connect/file/internal/tail"
)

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
		newConverter: func(maxSize int) func(*tail.Block, int) (To, error) {
			d, convert := decoder[From]{format: format, maxSize: maxSize}, prepare()
			return func(b *tail.Block, i int) (none To, _ error) {
				d.start(b)
				value, err := d.decode(b, i)
				if err != nil {
					return none, err
				}
				return convert(newRecord(value, b, i))
			}
		},
	}
	if prepare == nil {
		converted.err = errors.New("the function of Convert is nil")
	}
	return converted
}
