package txnrun

import (
	"errors"
	"io"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/assign"
	"github.com/gale/gale/internal/backoff"
)

// assigned is txn.Assigned.
type assigned interface{ Released(partition string) }

// followAssignment keeps one lane for each partition that the source lists.
func (c *coordinator) followAssignment(m *member) {
	who := new(int)
	defer c.setOutage(who, nil)
	assign.Loop[string]{
		List: func() ([]string, error) {
			if isClosed(c.stopping) || c.ctx.Err() != nil {
				return nil, io.EOF
			}
			listed, err := m.list(c.ctx, c.stopping)
			if errors.Is(err, gale.ErrOutage) {
				c.setOutage(who, err)
				return nil, err
			}
			if c.setOutage(who, nil); errors.Is(err, ErrLeft) {
				return nil, io.EOF
			} else if !isEOF(err) {
				c.fail(err)
			}
			return listed, err
		},
		Run:      c.runAssigned,
		Released: func(partition string, ending bool) { c.release(m, partition, ending) },
	}.Follow()
}

// release keeps the lane in the stats only if the run is ending.
func (c *coordinator) release(m *member, partition string, ending bool) {
	c.fail(m.alone(c.ctx, func() error {
		m.reader.instance().(assigned).Released(m.local(partition))
		return nil
	}))
	if !ending {
		c.mu.Lock()
		delete(c.ended, c.laneID(partition).String())
		c.mu.Unlock()
	}
}

// runAssigned claims the lane again when it is fenced: a process that wakes
// from a freeze can take the epoch of a partition that it no longer has.
func (c *coordinator) runAssigned(partition string, leave <-chan struct{}) (finished bool) {
	for fenced := 1; ; fenced++ {
		err := c.newLane(partition, true).run(leave)
		if !errors.Is(err, ErrFenced) {
			c.fail(err)
			return err == nil
		}
		c.task.ReportError(err)
		// The wait gives the source time to learn that the partition has gone.
		if sleep(c.ctx, backoff.Delay(fenced, 500*time.Millisecond, 2*time.Second), leave) != nil || isClosed(leave) {
			return false
		}
	}
}
