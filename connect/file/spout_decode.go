package file

import "github.com/gale/gale/connect/file/internal/tail"

// decoding is a block that a goroutine of its own decodes while it waits for a task.
// So one task can emit in order what all cores have parsed.
type decoding[T any] struct {
	done     chan struct{}
	records  []Record[T]
	failures []failure
	panicked error
}

// decodeAhead returns the work of a block's goroutine, and its *decoding.
func (p *decoders[T]) decodeAhead(b *tail.Block) (work func(), result any) {
	d := &decoding[T]{done: make(chan struct{})}
	return func() {
		guard(func() { d.records, d.failures = p.decodeBlock(b, nil) }, func(err error) {
			d.panicked = err
			close(d.done)
		})
	}, d
}

func (d *decoding[T]) wait() {
	if <-d.done; d.panicked != nil {
		panic(d.panicked)
	}
}
