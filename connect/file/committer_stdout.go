package file

import (
	"context"
	"os"
	"time"

	"github.com/gale/gale"
)

const (
	stdout = "-"
	// extendEvery is how often a batch that waits for the reader of standard output says that it is not stuck.
	extendEvery = 50 * time.Millisecond
)

// printer writes a committer's batches to standard output.
type printer[T any] struct {
	begun   bool
	txid    int64
	printed map[string]int // the records that attempts at txid have printed
	writing chan error     // the outcome of a write that an attempt has left behind
}

// print leaves out what an earlier attempt at the batch has printed.
func (p *printer[T]) print(ctx context.Context, c *committer[T], out *gale.Emitter[gale.None]) error {
	if err := p.await(ctx, out); err != nil {
		return err
	}
	if p.txid != c.attempt.TxID {
		p.txid, p.printed = c.attempt.TxID, map[string]int{}
	}
	var text []byte
	if !p.begun && len(c.ends) > 0 {
		text, p.begun = c.writer.headed(0, nil), true
	}
	all, times, start := string(c.text), map[string]int{}, 0
	for _, end := range c.ends {
		record := all[start:end]
		if times[record]++; times[record] > p.printed[record] {
			text, p.printed[record] = append(text, record...), times[record]
		}
		start = end
	}
	done := make(chan error, 1)
	p.writing = done
	go func() {
		_, err := os.Stdout.Write(text)
		done <- err
	}()
	return p.await(ctx, out)
}

func (p *printer[T]) await(ctx context.Context, out *gale.Emitter[gale.None]) error {
	for p.writing != nil {
		select {
		case err := <-p.writing:
			if p.writing = nil; err != nil {
				clear(p.printed)
				return gale.Outage(fileError("standard output", err))
			}
		case <-time.After(extendEvery):
			out.Extend()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
