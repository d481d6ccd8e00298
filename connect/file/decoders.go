package file

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/gale/gale/connect/file/internal/tail"
)

// decoders lends each goroutine that decodes blocks a decoder of its own.
type decoders[T any] struct {
	format  Format[T]
	maxSize int

	mu   sync.Mutex
	idle []*decoder[T]
}

func (p *decoders[T]) borrow() *decoder[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return &decoder[T]{format: p.format, maxSize: p.maxSize}
	}
	d := p.idle[last]
	p.idle = p.idle[:last]
	return d
}

func (p *decoders[T]) giveBack(d *decoder[T]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, d)
}

// failure is a block's record that gave no value.
type failure struct {
	index int
	err   error
}

// decodeBlock appends the values of a block to records, and lists the others in order.
func (p *decoders[T]) decodeBlock(b *tail.Block, records []Record[T]) (_ []Record[T], failures []failure) {
	d := p.borrow()
	d.start(b)
	n := len(records)
	records = slices.Grow(records, len(b.Records))[:n+len(b.Records)]
	for i := range b.Records {
		var err error
		r := &records[n]
		if r.Value, err = d.decode(b, i); err == nil {
			r.place(b, i)
			n++
		} else {
			failures = append(failures, failure{i, err})
		}
	}
	p.giveBack(d)
	return records[:n], failures
}

var errGoexit = errors.New("file: a record's decoding called runtime.Goexit, as t.Fatal does; return an error instead")

// guard runs a helper's work and then calls done, with an error if the work did not
// return. The goroutine that it works for panics with that, where the engine catches it.
func guard(work func(), done func(error)) {
	err := errGoexit
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%v\n\n%s", value, debug.Stack())
		}
		done(err)
	}()
	work()
	err = nil
}
