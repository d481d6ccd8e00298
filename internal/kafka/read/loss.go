package read

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/kafka/conn"
)

// remedy says how to accept a loss.
func (c *Consumer) remedy(aim string) string {
	if c.config.Trim {
		return aim + ", " + conn.AllowLostState // the reader of a crossing
	}
	return aim + ", run with AllowLoss"
}

// keptUpTo returns how far the log is still the one that was read up to a place. After
// an unclean election it can be cut and grow again, which only the leader epoch shows.
func (c *Consumer) keptUpTo(ctx context.Context, partition conn.Partition, at kgo.EpochOffset) (int64, error) {
	if at.Epoch < 0 {
		return at.Offset, nil
	}
	end, err := conn.EndOfEpoch(ctx, c.admin, partition, at.Epoch)
	if err != nil {
		return 0, fmt.Errorf("checking %v for truncation: %w", partition, err)
	}
	if end < 0 {
		return at.Offset, nil
	}
	return min(end, at.Offset), nil
}

// checkSuspects compares doubtful positions with the logs. It reports false if it has to try again.
func (c *Consumer) verifyPositions() bool {
	claims := map[*Claim]kgo.EpochOffset{}
	c.mu.Lock()
	for _, p := range c.listed {
		if p.unverified {
			claims[p] = p.place(p.fetched)
		}
	}
	c.mu.Unlock()
	if len(claims) == 0 {
		return true
	}
	ctx, cancel := context.WithTimeout(c.ctx, requestTimeout)
	defer cancel()
	starts, startErr := conn.ListOffsets(ctx, c.admin, conn.Start, c.config.Topics...)
	ends, endErr := conn.ListOffsets(ctx, c.admin, conn.End, c.config.Topics...)
	problem := cmp.Or(startErr, endErr)
	for p, at := range claims {
		start, hasStart := starts[p.Partition]
		end, hasEnd := ends[p.Partition]
		if !hasStart || !hasEnd {
			continue
		}
		kept, err := c.keptUpTo(ctx, p.Partition, at)
		problem = cmp.Or(problem, err)
		c.mu.Lock()
		if err == nil && !p.leaving {
			switch p.unverified, p.needsSeek = false, true; {
			case kept < p.fetched:
				c.handleLoss(p, max(kept, start))
			case p.fetched < start || p.fetched > end:
				c.handleLoss(p, start)
			}
		}
		c.mu.Unlock()
	}
	c.note(problem)
	c.config.Wake()
	c.mu.Lock()
	defer c.mu.Unlock()
	return !slices.ContainsFunc(c.listed, func(p *Claim) bool { return p.unverified })
}

// handleLoss handles a log that cannot be read from the claim's position, but from
// another. What is buffered already is still handed out first. It needs mu.
func (c *Consumer) handleLoss(p *Claim, resume int64) {
	what := fmt.Sprintf("offsets %d to %d were deleted before they were read, by retention or by hand", p.fetched, resume-1)
	if resume <= p.fetched {
		what = fmt.Sprintf("the log no longer reaches offset %d as it was read, so it was truncated or the topic was created anew", p.fetched)
	}
	if !c.config.AllowLoss {
		if c.config.Trim {
			// A member that was frozen finds what its successor has trimmed, and then that it is evicted.
			p.errFrom = time.Now().Add(c.config.SessionTimeout + requestTimeout)
			what += "; gale deletes only what is committed, so either somebody else did, or the store was set back"
		}
		p.err = fmt.Errorf("kafka: %v: %w: %s; %s", p.Partition, conn.ErrLost, what, c.remedy(fmt.Sprint("to go on from offset ", resume)))
		return
	}
	c.config.Report(fmt.Errorf("kafka: %v: %w: %s; going on from offset %d", p.Partition, conn.ErrLost, what, resume))
	if resume > p.fetched {
		p.add(nil, resume)
	} else {
		// What the old claim had buffered is fetched again. So is what it had handed
		// out unfinished, where a commit of the new claim would otherwise pass it.
		if resume = min(resume, p.taken); c.config.Group != "" && !c.storeHasPositions {
			resume = min(resume, p.finished.Load())
		}
		old := p
		p = c.newClaim(p.Partition, unchecked(resume))
		p.assignment, p.origin = old.assignment, old.origin
	}
	p.needsSeek = true
}
