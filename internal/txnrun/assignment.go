package txnrun

import (
	"errors"
	"slices"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
)

// assigned is txn.Assigned.
type assigned interface{ Released(partition string) }

const assignmentPoll = 50 * time.Millisecond

// assignedLane is the goroutine that runs a partition's lane while this process has it.
type assignedLane struct {
	leave    chan struct{}
	left     chan struct{}
	finished bool // its input ended; set before left closes
}

// followAssignment keeps one lane for each partition that the source lists.
func (c *coordinator) followAssignment(source assigned) {
	lanes := map[string]*assignedLane{}
	poll := time.NewTicker(assignmentPoll)
	defer poll.Stop()
	defer c.setOutage(poll, nil)
	for ending := false; !ending || len(lanes) > 0; <-poll.C {
		var listed []string
		if ending = ending || isClosed(c.stopping) || c.ctx.Err() != nil; !ending {
			var err error
			listed, err = c.input.partitions(c.ctx, c.stopping)
			if errors.Is(err, gale.ErrOutage) {
				c.setOutage(poll, err)
				continue
			}
			if c.setOutage(poll, nil); !isEOF(err) && !errors.Is(err, ErrLeft) {
				c.fail(err)
			}
			ending = isEOF(err) && len(listed) == 0 || errors.Is(err, ErrLeft)
		}
		finished := 0
		for partition, l := range lanes {
			stays := slices.Contains(listed, partition) && !isClosed(l.leave)
			if !stays && !isClosed(l.leave) {
				close(l.leave)
			}
			switch {
			case !isClosed(l.left):
			case !stays:
				delete(lanes, partition)
				c.release(source, partition, ending)
			case l.finished:
				finished++
			}
		}
		for _, partition := range listed {
			if lanes[partition] == nil {
				lanes[partition] = c.startAssigned(partition)
			}
		}
		ending = ending || finished > 0 && finished == len(listed)
	}
}

// release keeps the lane in the stats only if the run is ending.
func (c *coordinator) release(source assigned, partition string, ending bool) {
	c.fail(c.input.alone(c.ctx, func() error {
		source.Released(partition)
		return nil
	}))
	if !ending {
		c.mu.Lock()
		delete(c.ended, c.laneID(partition).String())
		c.mu.Unlock()
	}
}

// startAssigned claims the lane again when it is fenced: a process that wakes
// from a freeze can take the epoch of a partition that it no longer has.
func (c *coordinator) startAssigned(partition string) *assignedLane {
	a := &assignedLane{leave: make(chan struct{}), left: make(chan struct{})}
	go func() {
		defer close(a.left)
		for fenced := 1; ; fenced++ {
			err := c.newLane(partition, true).run(a.leave)
			if !errors.Is(err, ErrFenced) {
				a.finished = err == nil
				c.fail(err)
				return
			}
			c.task.ReportError(err)
			// The wait gives the source time to learn that the partition has gone.
			if sleep(c.ctx, backoff.Delay(fenced, 500*time.Millisecond, 2*time.Second), a.leave) != nil || isClosed(a.leave) {
				return
			}
		}
	}()
	return a
}
