package file

import (
	"sync/atomic"
	"time"

	"github.com/gale/gale/connect/file/internal/tail"
)

// openBlock is a block on its way through the topology.
type openBlock struct {
	*tail.Block
	decoded any // a *decoding, until a task takes it

	// These belong to the task that emits it.
	open  int
	acked []bool // nil unless positions are kept
	// A block that takes long shows its progress in steps.
	began  time.Time
	showAt int   // when so many are open
	shown  int64 // of its Weight

	finished       atomic.Int32 // records, from the first on without a gap
	earlier, later *openBlock   // the file's other open blocks
}

// ack reports whether that was the last open record.
func (p *openBlock) ack(i int) bool {
	if p.acked != nil {
		if p.acked[i] = true; i == int(p.finished.Load()) {
			for i < len(p.acked) && p.acked[i] {
				i++
			}
			p.finished.Store(int32(i))
		}
	}
	p.open--
	return p.open == 0
}

const (
	progressSteps = 100
	slowBlock     = 100 * time.Millisecond
)

func (p *openBlock) begin() { p.began, p.showAt = time.Now(), p.open-1 }

// advance returns how many more of the block's bytes to show as done. While
// the block is new it shows none, and the steps grow, so that a fast job takes few.
func (p *openBlock) advance() (bytes int64) {
	done := len(p.Records) - p.open
	if time.Since(p.began) < slowBlock {
		p.showAt = p.open - min(3*done, max(len(p.Records)/4, 1))
		return 0
	}
	bytes = p.Weight*int64(done)/int64(len(p.Records)) - p.shown
	p.showAt, p.shown = p.open-max(len(p.Records)/progressSteps, 1), p.shown+bytes
	return bytes
}

// progress knows how far each file is finished: up to its first open record, or
// if there is none, as far as it was read. It has the files whose positions may have changed.
type progress map[int64]*fileProgress

type fileProgress struct {
	read        tail.File
	first, last *openBlock
}

func (g progress) file(f tail.File) *fileProgress {
	if g[f.ID] == nil {
		g[f.ID] = &fileProgress{}
	}
	g[f.ID].read = f
	return g[f.ID]
}

func (g progress) add(p *openBlock) {
	f := g.file(p.File)
	if p.open == 0 {
		return
	}
	if p.earlier, f.last = f.last, p; p.earlier == nil {
		f.first = p
	} else {
		p.earlier.later = p
	}
}

func (g progress) remove(p *openBlock) {
	f := g[p.File.ID]
	if p.earlier == nil {
		f.first = p.later
	} else {
		p.earlier.later = p.later
	}
	if p.later == nil {
		f.last = p.earlier
	} else {
		p.later.earlier = p.earlier
	}
	p.earlier, p.later = nil, nil
}

// positions returns those that may have changed since the last call.
func (g progress) positions() []tail.File {
	files := make([]tail.File, 0, len(g))
	for _, f := range g {
		file := f.read
		if p := f.first; p != nil {
			// A later run must miss the file, to report the loss of these records.
			file.Mark, file.Layout, file.Gone = p.Before(int(p.finished.Load())), p.File.Layout, false
		} else {
			delete(g, file.ID)
		}
		files = append(files, file)
	}
	return files
}
