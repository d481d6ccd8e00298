package tail

import (
	"errors"
	"fmt"
	"time"
)

// ErrChanged matches the error of a Reread whose input is not as it was.
var ErrChanged = errors.New("it is no longer as it was read")

// Reread returns the blocks that a reader that did not follow gave between two
// of its positions, in the order of to. The files may have grown or been
// rotated since. The reader must be restarted afterwards.
func (r *Reader) Reread(from, to []File) (blocks []*Block, err error) {
	defer func(report func(error)) { r.Report = report }(r.Report)
	r.Report = func(error) {} // it was reported then, or will be after the restart
	before := map[int64]File{}
	for _, file := range from {
		before[file.ID] = file
	}
	r.Restart(to)
	for !r.surveyed {
		time.Sleep(r.Idle())
		if err := r.newSurvey().run(); errors.Is(err, errRewritten) {
			return nil, fmt.Errorf("file: some input: %w", ErrChanged)
		} else if err != nil {
			return nil, err
		}
	}
	found := map[int64]*entry{}
	for _, e := range r.entries {
		found[e.ID] = e
	}
	for _, file := range to {
		start, e := before[file.ID], found[file.ID]
		setAside := file.Mark.Damaged && !start.Mark.Damaged
		if file.Copy || start.Mark.reach() == file.Mark.reach() && !setAside {
			continue
		}
		if e == nil || e.seen == nil {
			return nil, fileError(file.Path, ErrChanged)
		}
		e.Mark, e.Layout, e.Modified, e.recent, e.until, e.ready = start.Mark, start.Layout, file.Modified, nil, file.Mark.reach(), true
		e.after = file.Mark.State
		for e.Mark.End = false; e.ready && (e.Mark.reach() < e.until || setAside); {
			block, err := r.read(e, blockSize)
			if err != nil {
				return nil, fileError(e.name, err)
			}
			if block != nil {
				blocks = append(blocks, block)
			}
		}
		if r.shut(e); e.Mark.reach() != e.until || setAside && !e.Mark.Damaged {
			return nil, fileError(e.name, ErrChanged)
		}
	}
	return blocks, nil
}
