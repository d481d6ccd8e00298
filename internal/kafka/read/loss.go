package read

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale/gale/internal/kafka/conn"
)

// ErrLost matches every report of records that Kafka no longer has.
var ErrLost = errors.New("records are lost")

// crossingRemedy is for a topic that is trimmed, whose reader has no AllowLoss.
const crossingRemedy = "to drop what this crossing holds and go on, delete its topic, change its Partitions and start with Upgrade"

// remedy says how to accept a loss.
func (c *Consumer) remedy(aim string) string {
	if c.config.Trim {
		return crossingRemedy
	}
	return aim + ", run with AllowLoss"
}

// checkSuspects compares doubtful positions with the logs. It reports false if it has to try again.
func (c *Consumer) checkSuspects() bool {
	c.mu.Lock()
	var suspects []*Claim
	for _, p := range c.listed {
		if p.suspect {
			suspects = append(suspects, p)
		}
	}
	c.mu.Unlock()
	if len(suspects) == 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(c.ctx, requestTimeout)
	defer cancel()
	starts, startErr := conn.ListOffsets(ctx, c.admin, conn.Start, c.config.Topics...)
	ends, endErr := conn.ListOffsets(ctx, c.admin, conn.End, c.config.Topics...)
	c.note(errors.Join(startErr, endErr))

	defer c.config.Wake()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range suspects {
		start, hasStart := starts[p.Partition]
		end, hasEnd := ends[p.Partition]
		if hasStart && hasEnd && !p.leaving {
			p.suspect, p.misplaced = false, true
			if p.fetched < start || p.fetched > end {
				c.lose(p, start)
			}
		}
	}
	return !slices.ContainsFunc(c.listed, func(p *Claim) bool { return p.suspect })
}

// lose handles a log that cannot be read from the claim's position, but from
// another. What is buffered already is still handed out first. It needs mu.
func (c *Consumer) lose(p *Claim, resume int64) {
	what := fmt.Sprintf("offsets %d to %d were deleted before they were read, by retention or by hand", p.fetched, resume-1)
	if resume <= p.fetched {
		what = fmt.Sprintf("the log no longer reaches offset %d, so it was truncated or the topic was created anew", p.fetched)
	}
	if c.config.Trim {
		// A member that was frozen finds what its successor has trimmed, and then that it is evicted.
		p.errFrom = time.Now().Add(c.config.SessionTimeout + requestTimeout)
		p.err = fmt.Errorf("kafka: %v: %w: %s; gale deletes only what is committed, so either somebody else did, or the store was set back; %s", p.Partition, ErrLost, what, crossingRemedy)
		return
	}
	if !c.config.AllowLoss {
		p.err = fmt.Errorf("kafka: %v: %w: %s; %s", p.Partition, ErrLost, what, c.remedy(fmt.Sprint("to go on from offset ", resume)))
		return
	}
	c.config.Report(fmt.Errorf("kafka: %v: %w: %s; going on from offset %d", p.Partition, ErrLost, what, resume))
	if resume > p.fetched {
		p.add(nil, resume)
	} else {
		// What the old claim had buffered is fetched again. So is what it had handed
		// out unfinished, where a commit of the new claim would otherwise pass it.
		if resume = min(resume, p.taken); c.config.Group != "" {
			resume = min(resume, p.finished.Load())
		}
		p = c.newClaim(p.Partition, resume)
	}
	p.misplaced = true
}
