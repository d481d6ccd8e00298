package tail

import (
	"errors"
	"fmt"
	"time"
)

// Reread returns the blocks that a reader that did not follow gave between two
// of its positions. The files may have grown or been rotated since. The reader
// must be restarted afterwards.
func (r *Reader) Reread(from, to []File) (blocks []*Block, err error) {
	before := map[int64]File{}
	for _, file := range from {
		before[file.ID] = file
	}
	r.Restart(to)
	for !r.surveyed {
		time.Sleep(r.Idle())
		if err := r.newSurvey().run(); err != nil {
			return nil, err
		}
	}
	found := map[int64]*entry{}
	for _, e := range r.entries {
		found[e.ID] = e
	}
	for _, file := range to {
		start, e := before[file.ID], found[file.ID]
		if start.Mark.reach() == file.Mark.reach() {
			continue
		}
		if e == nil || e.seen == nil {
			return nil, fileError(file.Path, fmt.Errorf("lines %d to %d belong to a batch that is not committed, and are gone; restore the file, or start over with new state", start.Mark.Lines+1, file.Mark.Lines))
		}
		e.Mark, e.Layout, e.recent, e.until, e.ready = start.Mark, start.Layout, nil, file.Mark.reach(), true
		for e.ready && e.Mark.reach() < e.until {
			block, err := r.read(e, blockSize)
			if err != nil {
				return nil, fileError(e.name, err)
			}
			if block != nil {
				blocks = append(blocks, block)
			}
		}
		if r.shut(e); e.Mark.reach() != e.until {
			return nil, fileError(e.name, errors.New("a batch that is not committed cannot be read again as it was; use the format and options that began it"))
		}
	}
	return blocks, nil
}
