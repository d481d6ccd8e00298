package file

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"runtime"
	"slices"
	"sync"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/file/internal/tail"
	"github.com/gale/gale/txn"
)

// worthHelp is the size of a block that takes longer to decode than a goroutine to wake.
const worthHelp = 16 << 10

// filling is the reading of one part. Goroutines take turns at the reader, and each
// decodes the block that it has read, which its cache still holds, into that block's place.
type filling[T any] struct {
	*batchReader[T]
	ctx     context.Context
	limit   int
	helping sync.WaitGroup

	mu       sync.Mutex
	pieces   []*piece[T] // in order
	room     []Record[T] // for the records of them all, by a guess
	count    int
	bytes    int
	helpers  int
	panicked error
}

// piece is a block and its records.
type piece[T any] struct {
	*tail.Block
	records  []Record[T]
	failures []failure
}

// fill reads up to limit records into an empty part.
func (r *batchReader[T]) fill(ctx context.Context, part *openPart[T], limit int) {
	f := &filling[T]{batchReader: r, ctx: ctx, limit: limit}
	defer f.helping.Wait() // after a panic too, since they use the reader
	f.work()
	if f.helping.Wait(); f.panicked != nil {
		panic(f.panicked)
	}
	part.Records = f.room[:0]
	for _, p := range f.pieces {
		r.add(part, p)
	}
	if len(part.Records) == 0 {
		part.Records = nil
	}
}

func (f *filling[T]) work() {
	for p := f.next(); p != nil; p = f.next() {
		f.decode(p)
		txn.Extend(f.ctx)
	}
}

func (f *filling[T]) help() {
	guard(f.work, func(err error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.panicked = cmp.Or(f.panicked, err)
	})
}

// next returns nil once the part is full, or the reader has had nothing.
func (f *filling[T]) next() *piece[T] {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err != nil || f.panicked != nil || f.count >= f.limit || f.bytes >= maxPartBytes || f.ctx.Err() != nil {
		return nil
	}
	p := new(piece[T])
	if p.Block, f.err = f.reader.Next(f.limit - f.count); p.Block == nil {
		f.limit = 0
		return nil
	}
	n, bytes := len(p.Records), f.weigh(p.Block)
	if f.room == nil && n > 0 {
		f.room = make([]Record[T], f.guess(p.Block))
	}
	if f.count+n <= len(f.room) {
		p.records = f.room[f.count : f.count : f.count+n]
	}
	f.pieces, f.count, f.bytes = append(f.pieces, p), f.count+n, f.bytes+bytes
	if f.format.concurrent && len(p.Text) >= worthHelp && f.helpers < runtime.GOMAXPROCS(0)-1 {
		f.helpers++
		f.helping.Go(f.help)
	}
	return p
}

// guess returns how many records a part has whose blocks are like its first, and some to spare.
func (f *filling[T]) guess(first *tail.Block) int {
	blocks := maxPartBytes/f.weigh(first) + 1
	if !first.File.Packed {
		blocks = int(min(int64(blocks), f.reader.Unread()/int64(len(first.Text)+1)+2))
	}
	n := len(first.Records)
	return max(min(n*blocks+n*blocks/16, f.limit), n)
}

func (r *batchReader[T]) weigh(b *tail.Block) int {
	return len(b.Text) + len(b.Records)*(int(reflect.TypeFor[Record[T]]().Size())+r.format.held)
}

func (r *batchReader[T]) decode(p *piece[T]) {
	if errors.Is(p.Refusal, tail.ErrContinued) && !r.wasRecord(p.Block) {
		p.Refusal = nil
	}
	p.records, p.failures = r.decodeBlock(p.Block, p.records)
}

// partOf decodes blocks that have been read before.
func (r *batchReader[T]) partOf(blocks []*tail.Block) (part openPart[T]) {
	for _, b := range blocks {
		p := &piece[T]{Block: b}
		r.decode(p)
		r.add(&part, p)
	}
	return part
}

// wasRecord reports whether the part of a block's first line that an earlier run read made a record.
func (r *batchReader[T]) wasRecord(b *tail.Block) bool {
	earlier := *b
	earlier.Records, earlier.Refusal, earlier.Plain = slices.Clone(b.Records[:1]), nil, false
	earlier.Records[0].End, earlier.Records[0].Oversized = min(int32(b.From.Unended.Length), b.Records[0].End), false
	_, failures := r.decodeBlock(&earlier, nil)
	return failures == nil
}

// add takes a part's next piece. Its records are in their place already, unless some before them have failed.
func (r *batchReader[T]) add(part *openPart[T], p *piece[T]) {
	if free := part.Records[len(part.Records):cap(part.Records)]; len(p.records) > 0 && len(free) > 0 && &free[0] == &p.records[0] {
		part.Records = part.Records[:len(part.Records)+len(p.records)]
	} else {
		part.Records = append(part.Records, p.records...)
	}
	for _, failed := range p.failures {
		if !errors.Is(failed.err, errNoRecord) {
			text, cause := rejection(p.Block, failed.index, failed.err)
			part.Rejected = append(part.Rejected, gale.DeadLetter{Origin: origin(p.Block, failed.index), Value: text, Cause: cause})
		}
	}
	part.Bytes += r.weigh(p.Block)
	part.weight, part.blocks = part.weight+p.Weight, append(part.blocks, p.Block)
	r.noteRead(part, p.Block, len(p.records))
}
