package read

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

const trimInterval = 5 * time.Second

// trim deletes what the group is known to have committed.
func (c *Consumer) trim(ctx context.Context) {
	var offsets kadm.Offsets
	var claims []*Claim
	c.mu.Lock()
	for _, p := range c.listed {
		if p.committed > p.trimmed && !p.leaving {
			offsets.AddOffset(p.Topic, p.Number, p.committed, -1)
			claims = append(claims, p)
		}
	}
	c.mu.Unlock()
	if len(claims) == 0 {
		return
	}
	deleted, err := kadm.NewClient(c.admin).DeleteRecords(ctx, offsets)
	if err == nil {
		err = deleted.Error()
	}
	if err != nil {
		if c.ctx.Err() == nil && c.Err() == nil { // an outage is reported already
			c.config.Logger.Warn("kafka: cannot trim the topic; it grows until that works", "topic", c.config.Topics[0], "error", err)
		}
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range claims {
		p.trimmed = offsets[p.Topic][p.Number].At
	}
}
