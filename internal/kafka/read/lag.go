package read

import (
	"context"

	"github.com/gale/gale/internal/kafka/conn"
)

// unclaimed says where the partitions stand that a consumer without a group has
// not begun to read, as in a job that was paused before it came to them.
type unclaimed struct {
	stored    conn.Offsets
	logStarts conn.Offsets
}

func (c *Consumer) noteStored(partition conn.Partition, offset int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unclaimed.stored[partition] = offset
}

func (c *Consumer) noteLogStarts(ctx context.Context) {
	c.mu.Lock()
	needed := c.config.Group == "" && len(c.claims) < len(c.ends)
	c.mu.Unlock()
	if !needed {
		return
	}
	if starts, err := c.logStarts(ctx); err == nil { // watch reports an outage
		c.mu.Lock()
		defer c.mu.Unlock()
		c.unclaimed.logStarts = starts
	}
}

// unclaimedLag needs mu.
func (c *Consumer) unclaimedLag() (lag int64) {
	ends := c.ends
	if c.config.ToEnd {
		ends = c.opened.Ends
	}
	for partition, oldest := range c.unclaimed.logStarts {
		if c.claims[partition] != nil {
			continue
		}
		from, resumed := c.unclaimed.stored[partition]
		if at, inherited := c.inherited[partition]; !resumed && inherited {
			from = at.Offset
		} else if !resumed && c.config.StartAtEnd {
			from = c.opened.Ends[partition]
		}
		lag += max(ends[partition]-max(from, oldest), 0)
	}
	return lag
}

func (c *Consumer) publishLag() {
	c.mu.Lock()
	lag := c.unclaimedLag()
	for _, p := range c.listed {
		lag += max(min(max(c.ends[p.Partition], p.fetched), p.stop)-p.finished.Load(), 0)
	}
	c.mu.Unlock()
	c.config.Lag(lag)
}
