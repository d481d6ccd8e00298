package read

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/kafka/conn"
)

const (
	// fetchWait is how long a broker holds a fetch that has nothing. A partition
	// that is resumed meanwhile waits that long.
	fetchWait = 200 * time.Millisecond
	// fullWait is how long a full buffer holds up all partitions before its own is
	// paused. Pausing at once would cost a fetchWait each time that a busy partition
	// among idle ones resumes.
	fullWait = 100 * time.Millisecond
)

// poll is the only goroutine that moves or pauses the client, and does so between
// polls. So it never takes records from an old position for those of a new one.
func (c *Consumer) poll() {
	paused := map[conn.Partition]bool{}
	for failures := 0; c.ctx.Err() == nil; {
		c.awaitRoom(paused)
		ctx, cancel := context.WithCancel(c.ctx)
		c.mu.Lock()
		c.interrupt = cancel
		c.mu.Unlock()
		if !c.verifyPositions() {
			time.AfterFunc(time.Second, cancel)
		}
		c.applyClaims(paused)
		ok := c.deliver(c.client.PollFetches(ctx))
		cancel()
		c.client.AllowRebalance()
		if failures++; ok {
			failures = 0
		} else {
			_ = backoff.Sleep(c.ctx, backoff.Outage(failures)) // the loop's condition sees the end
		}
	}
}

// wakePoller needs mu.
func (c *Consumer) wakePoller() {
	c.interrupt()
	c.wake.Send()
}

// awaitRoom waits while a partition that is being fetched has a full buffer: briefly
// if others want records, and otherwise for as long as it takes.
func (c *Consumer) awaitRoom(paused map[conn.Partition]bool) {
	timer := time.NewTimer(fullWait)
	defer timer.Stop()
	for patient := true; ; {
		c.mu.Lock()
		full := slices.ContainsFunc(c.listed, func(p *Claim) bool { return p.full() && p.wantsMore() && !paused[p.Partition] })
		hungry := slices.ContainsFunc(c.listed, func(p *Claim) bool { return !p.full() && (p.wantsMore() || p.unverified) })
		c.mu.Unlock()
		if !full || hungry && !patient {
			return
		}
		select {
		case <-c.wake:
		case <-timer.C:
			patient = false
		case <-c.ctx.Done():
			return
		}
	}
}

// applyClaims brings the client's positions and pauses in line with the claims.
func (c *Consumer) applyClaims(paused map[conn.Partition]bool) {
	pause, resume, moves := map[string][]int32{}, map[string][]int32{}, map[*Claim]kgo.EpochOffset{}
	c.mu.Lock()
	for partition := range paused {
		// A pause outlasts the assignment, so it ends with the claim too.
		if p := c.claims[partition]; p == nil || p.wantsMore() && !p.full() {
			delete(paused, partition)
			resume[partition.Topic] = append(resume[partition.Topic], partition.Number)
		}
	}
	for _, p := range c.listed {
		if !paused[p.Partition] && (p.full() || !p.wantsMore()) {
			paused[p.Partition] = true
			pause[p.Topic] = append(pause[p.Topic], p.Number)
		}
		if p.needsSeek {
			p.needsSeek, moves[p] = false, p.place(p.fetched)
		}
	}
	c.mu.Unlock()
	if len(pause) > 0 {
		c.client.PauseFetchPartitions(pause)
	}
	if len(moves) > 0 {
		c.move(moves)
	}
	if len(resume) > 0 {
		c.client.ResumeFetchPartitions(resume)
	}
}

func (c *Consumer) move(moves map[*Claim]kgo.EpochOffset) {
	to := places{}
	for p, offset := range moves {
		to[p.Partition] = offset
	}
	c.setOffsets(to)
	// After a rebalance in between, the client is at the old claim's position, past records that the new one needs.
	c.mu.Lock()
	defer c.mu.Unlock()
	for p := range moves {
		if current := c.claims[p.Partition]; current != nil && current != p {
			current.needsSeek = true
			c.wakePoller()
		}
	}
}

func (c *Consumer) setOffsets(to places) {
	if c.config.Group != "" {
		c.client.SetOffsets(byTopic(to, asItIs))
		return
	}
	numbers := map[string][]int32{}
	for partition := range to {
		numbers[partition.Topic] = append(numbers[partition.Topic], partition.Number)
	}
	c.client.RemoveConsumePartitions(numbers)
	c.client.AddConsumePartitions(byTopic(to, exactly))
}

func exactly(at kgo.EpochOffset) kgo.Offset {
	return kgo.NoResetOffset().At(at.Offset).WithEpoch(at.Epoch)
}

func asItIs(at kgo.EpochOffset) kgo.EpochOffset { return at }

func byTopic[V any](offsets places, convert func(kgo.EpochOffset) V) map[string]map[int32]V {
	topics := map[string]map[int32]V{}
	for partition, offset := range offsets {
		if topics[partition.Topic] == nil {
			topics[partition.Topic] = map[int32]V{}
		}
		topics[partition.Topic][partition.Number] = convert(offset)
	}
	return topics
}

// deliver hands a poll's result to the claims. It reports false if that had only errors.
func (c *Consumer) deliver(fetches kgo.Fetches) bool {
	var problems []error
	some := false
	c.mu.Lock()
	c.interrupt = func() {}
	fetches.EachPartition(func(f kgo.FetchTopicPartition) {
		p := c.claims[conn.Partition{Topic: f.Topic, Number: f.Partition}]
		if f.Topic == "" && !errors.Is(f.Err, context.Canceled) {
			problems = append(problems, c.explainGroup(f.Err))
		}
		if p == nil || p.needsSeek || p.unverified || !p.wantsMore() {
			return
		}
		if n := len(f.Records); n > 0 {
			some = true
			p.add(f.Records, f.Records[n-1].Offset+1)
		}
		var truncated *kgo.ErrDataLoss
		switch {
		case f.Err == nil:
		case errors.Is(f.Err, kerr.OffsetOutOfRange):
			p.unverified = true
		case errors.As(f.Err, &truncated):
			c.handleLoss(p, truncated.ResetTo)
		case errors.Is(f.Err, kerr.UnknownTopicID):
			// A leader may not have heard of a new topic yet. If it was replaced, watch will see.
			problems = append(problems, fmt.Errorf("fetching %v: %w", p.Partition, f.Err))
		case errors.As(f.Err, new(*kerr.Error)) && !errors.Is(f.Err, kerr.CorruptMessage), isNetwork(f.Err):
			problems = append(problems, fmt.Errorf("fetching %v: %w", p.Partition, f.Err))
			p.needsSeek = true // the client gives a partition up after some errors
		default:
			p.err = fmt.Errorf("kafka: %v cannot be read at offset %d: %w", p.Partition, p.fetched, f.Err)
		}
	})
	c.mu.Unlock()
	for _, err := range problems {
		c.note(err)
	}
	c.config.Wake()
	return some || len(problems) == 0
}

func isNetwork(err error) bool {
	return kgo.IsRetryableBrokerErr(err) || errors.As(err, new(interface{ Timeout() bool })) ||
		errors.Is(err, context.Canceled) || conn.IsMisconfigured(err)
}
