package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/durable"
	"github.com/gale/gale/txn"
)

// Committer returns a committer for [txn.AddCommitter] that appends each record
// to the file at path exactly once, with any kind of source. It has one task.
// A value that the format cannot hold goes to [txn.Reject].
//
// A hidden file beside it says where the last batch begins, and a replay of that
// batch takes its place. So after a crash, the end of the file is provisional
// until the topology has run again.
//
// The path "-" is standard output, where nothing can be taken back: after a
// crash, the last batch may be printed again.
func Committer[T any](path string, format Format[T]) func(gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
	return func(task gale.Task) (func(txn.Attempt) txn.Committer[T, gale.None], error) {
		w, err := format.writer()
		switch {
		case err != nil:
			return nil, err
		case task.Count > 1:
			return nil, fileError(path, errors.New("a batch is written by one task; give the committer gale.Parallelism(1)"))
		case path == stdout:
			p := new(printer[T])
			return func(a txn.Attempt) txn.Committer[T, gale.None] {
				return &committer[T]{path: path, writer: w, attempt: a, printer: p}
			}, nil
		}
		if _, letters := any(*new(T)).(gale.DeadLetter); !letters {
			if _, err := txn.Declare(task, txn.Result{Kind: "file", Name: absolute(path)}); err != nil {
				return nil, err
			}
		}
		// Mistakes should show now, and not at the first commit.
		err = withReceipt(path, func(o *output, last receipt) error {
			if last.Start == 0 && o.size < last.Length { // the replay will put the header right
				return nil
			}
			return w.checkHeader(o)
		})
		return func(a txn.Attempt) txn.Committer[T, gale.None] {
			return &committer[T]{path: path, writer: w, attempt: a}
		}, err
	}
}

var receiptFormat = durable.Format{Name: "gale file commit", Version: 1}

// receipt describes the last batch that was begun. It is synced before the
// batch's first byte, so the file never has bytes that it does not cover.
type receipt struct {
	Lane    string `json:"lane"`
	Lineage string `json:"lineage"`
	TxID    int64  `json:"txid"`
	Attempt int64  `json:"attempt"`
	Start   int64  `json:"start"`
	Length  int64  `json:"length"`
	Before  uint32 `json:"before"` // CRC-32 of up to 1,024 bytes before Start
}

func withReceipt(path string, use func(*output, receipt) error) error {
	unlock, err := durable.Lock(path)
	if errors.Is(err, durable.ErrLocked) {
		return gale.Outage(fmt.Errorf("file: %w", err))
	} else if err != nil {
		return fileError(path, err)
	}
	defer unlock() //nolint:errcheck // the lock goes with its descriptor
	var last receipt
	if err := receiptFormat.Load(receiptPath(path), &last); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return gale.Permanent(fileError(receiptPath(path), err))
	}
	return withOutput(path, func(o *output) error { return use(o, last) })
}

func receiptPath(path string) string { return durable.Beside(path, "commit") }

type committer[T any] struct {
	path    string
	writer  writer[T]
	attempt txn.Attempt
	text    []byte
	printer *printer[T] // for standard output
	ends    []int       // of the records in text, for the printer
}

func (*committer[T]) CommitPhase() {}

func (c *committer[T]) Execute(ctx context.Context, value T, out *gale.Emitter[gale.None]) (err error) {
	if c.text, err = c.writer.append(c.text, value); err != nil {
		return txn.Reject(ctx, out, gale.DeadLetter{Stream: out.Source().Stream, Value: value, Cause: fileError(c.path, err)})
	}
	if c.printer != nil {
		c.ends = append(c.ends, len(c.text))
	}
	return nil
}

func (c *committer[T]) FinishBatch(ctx context.Context, out *gale.Emitter[gale.None]) error {
	if c.printer != nil {
		return c.printer.print(ctx, c, out)
	}
	return withReceipt(c.path, func(o *output, last receipt) error {
		a := c.attempt
		next := receipt{Lane: a.Lane.String(), Lineage: a.Lineage, TxID: a.TxID, Attempt: a.ID, Start: o.size}
		replay, err := follows(o, last, next)
		if err != nil {
			return err
		}
		if replay {
			next.Start = last.Start
		}
		before, err := o.read(max(next.Start-1024, 0), next.Start)
		if next.Before = crc32.ChecksumIEEE(before); err != nil {
			return err
		}
		if replay && next.Before != last.Before {
			return changedUnder(last)
		}
		text := c.writer.headed(next.Start, c.text)
		if len(before) > 0 && len(text) > 0 && !bytes.HasSuffix(before, []byte("\n")) {
			text = append([]byte("\n"), text...)
		}
		if next.Length = int64(len(text)); next.Length == 0 && o.size == next.Start {
			return nil
		}

		// What an earlier attempt wrote stays if it is the same, for the sake of those who follow the file.
		written, err := o.read(next.Start, o.size)
		if err == nil && !bytes.HasPrefix(text, written) {
			written, err = nil, o.cut(next.Start)
		}
		if err == nil {
			err = receiptFormat.Save(receiptPath(c.path), next)
		}
		if err != nil {
			return gale.Outage(err)
		}
		return o.append(text[len(written):])
	})
}

// follows refuses a batch that cannot come after the last, and reports whether it is a replay of it.
func follows(o *output, last, next receipt) (replay bool, err error) {
	foreign := last.Lineage != next.Lineage // a lane keeps its lineage when it is renamed
	switch {
	case last.TxID == 0 || foreign && o.size == 0:
		return false, nil
	case foreign && last.Lane != next.Lane:
		err = fmt.Errorf("it is written by lane %q, not %q; give each lane a file of its own, or if the topology or the spout was renamed, carry its progress over", last.Lane, next.Lane)
	case foreign:
		err = errors.New("it was written before the topology's state was lost or reset, so its records would be there twice; move the file away, or restore that state")
	case last.TxID > next.TxID || last.TxID == next.TxID && last.Attempt > next.Attempt:
		err = fmt.Errorf("it is already at txid %d: another run has taken over, or the store is from an older backup; use the newer state", last.TxID)
	case last.TxID == next.TxID && (o.size < last.Start || o.size > last.Start+last.Length):
		return false, changedUnder(last)
	}
	return last.TxID == next.TxID, gale.Permanent(err)
}

func changedUnder(last receipt) error {
	return gale.Permanent(fmt.Errorf("it was changed or moved before txid %d was committed; restore it, and run again", last.TxID))
}
