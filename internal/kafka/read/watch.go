package read

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/gale/gale/internal/kafka/conn"
)

const watchInterval = time.Second

// watch asks where the logs end. That gives the lag and new partitions, and shows
// an outage, which the client's fetches sit out in silence.
func (c *Consumer) watch(ctx context.Context) {
	ends, err := conn.ListOffsets(ctx, c.admin, c.endEdge(), c.config.Topics...)
	if err == nil && c.config.ToEnd && c.config.Group != "" {
		_, err = c.groupOffsets(ctx, c.config.Group)
	}
	c.note(err)
	c.checkTopicIDs(ctx)

	stalled := map[*Claim]int64{}
	c.mu.Lock()
	maps.Copy(c.ends, ends)
	for _, p := range c.listed {
		// Only what was there at the last look counts as overdue.
		behind := p.wantsMore() && len(p.chunks) == 0 && p.fetched < ends[p.Partition]
		if behind && p.watched == p.fetched {
			stalled[p] = p.fetched
		}
		if p.watched = -1; behind {
			p.watched = p.fetched
		}
	}
	c.mu.Unlock()
	for p, from := range stalled {
		c.skipGap(ctx, p, from)
	}
	c.noteLogStarts(ctx)
	c.publishLag()
	c.config.Wake()
}

// checkTopicIDs ends the reading of a topic that has been replaced. The client would wait for the old one for ever.
func (c *Consumer) checkTopicIDs(ctx context.Context) {
	details, _ := kadm.NewClient(c.admin).Metadata(ctx, c.config.Topics...) // watch reports an outage
	for topic, was := range c.opened.IDs {
		if now := details.Topics[topic]; now.Err == nil && now.ID != (kadm.TopicID{}) && now.ID.String() != was {
			c.mu.Lock()
			c.failure = fmt.Errorf("kafka: topic %q: %w: it was deleted and created anew while it was being read", topic, conn.ErrLost)
			c.mu.Unlock()
		}
	}
}

// skipGap moves a claim over offsets that yield nothing and are followed by
// nothing, such as an aborted transaction's whose marker lies behind an open one.
// The client passes them too, but does not tell.
func (c *Consumer) skipGap(ctx context.Context, p *Claim, from int64) {
	records, next, err := c.fetch(ctx, p.Partition, from)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && len(records) == 0 && p.fetched == from && p.wantsMore() && !p.unverified {
		p.add(nil, next)
	}
}
