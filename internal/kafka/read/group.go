package read

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/kafka/conn"
)

// heartbeat is the longest that a member takes to hear of a rebalance. No session timeout is under a second.
const heartbeat = 250 * time.Millisecond

func (c *Consumer) groupOptions() []kgo.Opt {
	return []kgo.Opt{
		kgo.ConsumerGroup(c.config.Group), kgo.ConsumeTopics(c.config.Topics...), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(c.config.SessionTimeout), kgo.HeartbeatInterval(heartbeat),
		// A poll's records reach their claims before a rebalance can replace those.
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(c.joined), kgo.AdjustFetchOffsetsFn(c.assigned),
		kgo.OnPartitionsRevoked(c.revoked), kgo.OnPartitionsLost(c.lost),
	}
}

// awaitOffsets reads a group's offsets at the start, and so finds a missing permission.
func (c *Consumer) awaitOffsets(ctx context.Context, group string) (places, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*conn.StartTimeout) // a new cluster first creates its offsets topic
	defer cancel()
	for tries := 1; ; tries++ {
		committed, err := c.groupOffsets(ctx, group)
		if err == nil || conn.IsMisconfigured(err) || backoff.Sleep(ctx, backoff.Delay(tries, 50*time.Millisecond, time.Second)) != nil {
			return committed, err
		}
	}
}

// checkGroup settles where to begin.
func (c *Consumer) checkGroup(ctx context.Context) error {
	committed, err := c.awaitOffsets(ctx, c.config.Group)
	if err != nil {
		return err
	}
	if c.config.StartAtEnd {
		c.starts = maps.Clone(c.opened.Ends)
		for known := range committed {
			// A partition that was added to a topic already being read has only news.
			maps.DeleteFunc(c.starts, func(p conn.Partition, _ int64) bool { return p.Topic == known.Topic })
		}
	}
	if c.config.OwnsOffsets {
		return c.checkMarks(ctx)
	}
	return nil
}

// groupOffsets returns what the group has committed, and notes who has reached the end.
func (c *Consumer) groupOffsets(ctx context.Context, group string) (places, error) {
	fetched, err := kadm.NewClient(c.admin).FetchOffsets(ctx, group)
	if err == nil {
		err = fetched.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("reading the offsets of group %q: %w", group, err)
	}
	committed := places{}
	fetched.Each(func(o kadm.OffsetResponse) {
		partition := conn.Partition{Topic: o.Topic, Number: o.Partition}
		if _, ours := c.opened.Ends[partition]; ours && o.At >= 0 {
			committed[partition] = kgo.EpochOffset{Epoch: o.LeaderEpoch, Offset: o.At}
		}
	})
	if group == c.config.Group {
		for partition, at := range committed {
			c.noteCommit(ctx, partition, at)
		}
	}
	return committed, nil
}

// noteCommit counts a partition as read to its end only if the log bears the commit
// out. Otherwise whoever is given the partition will report the loss.
func (c *Consumer) noteCommit(ctx context.Context, partition conn.Partition, at kgo.EpochOffset) {
	end := c.opened.Ends[partition]
	c.mu.Lock()
	c.committed[partition] = true
	news := c.config.ToEnd && !c.reached[partition] && at.Offset >= end && (at.Offset == end || at.Offset <= c.ends[partition])
	c.mu.Unlock()
	if !news {
		return
	}
	if kept, err := c.keptUpTo(ctx, partition, at); err == nil && kept == at.Offset {
		c.mu.Lock()
		c.reached[partition] = true
		c.mu.Unlock()
	}
}

// A member that is evicted during a rebalance is not told. The client joins again
// under a new id and keeps its partitions, which others may have had meanwhile.
func (c *Consumer) hasNewID(client *kgo.Client) bool {
	id, _ := client.GroupMetadata()
	c.mu.Lock()
	defer c.mu.Unlock()
	return id != c.memberID
}

// joined starts over, from the group's offsets, the partitions that were kept under a new id.
func (c *Consumer) joined(_ context.Context, client *kgo.Client, _ map[string][]int32) {
	if !c.hasNewID(client) {
		return
	}
	kept, topics := places{}, map[string][]int32{}
	for _, p := range c.Claims() {
		kept[p.Partition], topics[p.Topic] = unchecked(-1), append(topics[p.Topic], p.Number)
	}
	c.lost(c.ctx, client, topics)
	id, _ := client.GroupMetadata()
	c.mu.Lock()
	c.memberID = id
	c.mu.Unlock()
	for tries := 1; len(kept) > 0; tries++ {
		if committed, err := c.groupOffsets(c.ctx, c.config.Group); err == nil {
			for partition := range kept {
				if at, ok := committed[partition]; ok {
					kept[partition] = at
				}
			}
			_, _ = c.claimAll(c.ctx, kept, true) // it fails only when the consumer closes
			return
		}
		if backoff.Sleep(c.ctx, backoff.Outage(tries)) != nil {
			return
		}
	}
}

// assigned gives each new partition an exact offset to start from.
func (c *Consumer) assigned(ctx context.Context, offsets map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	committed := places{}
	for topic, numbers := range offsets {
		for number, offset := range numbers {
			committed[conn.Partition{Topic: topic, Number: number}] = offset.EpochOffset()
		}
	}
	starts, err := c.claimAll(ctx, committed, false)
	// The claims check the epochs, which the client would not do for a partition that is at its end.
	return byTopic(starts, func(at kgo.EpochOffset) kgo.Offset { return exactly(unchecked(at.Offset)) }), err
}

// claimAll makes claims from the group's offsets, which are negative where it has none, and returns where they start.
func (c *Consumer) claimAll(ctx context.Context, committed places, needsSeek bool) (places, error) {
	starts := places{}
	var logStarts conn.Offsets
	for partition, at := range committed {
		if start, ok := c.starts[partition]; ok && at.Offset < 0 {
			at = unchecked(start)
		}
		for tries := 0; at.Offset < 0; tries++ {
			if start, ok := logStarts[partition]; ok {
				at = unchecked(start)
			} else if err := backoff.Sleep(ctx, time.Duration(min(tries, 10))*100*time.Millisecond); err != nil {
				return nil, err
			} else {
				logStarts, _ = c.logStarts(ctx) // watch reports what is wrong
			}
		}
		starts[partition] = at
	}
	c.mu.Lock()
	for partition, start := range starts {
		p := c.newClaim(partition, start)
		p.committed, p.assignment.committed, p.needsSeek = committed[partition].Offset, committed[partition].Offset, needsSeek
		if p.committed >= 0 {
			c.committed[partition] = true
		} else if c.committed[partition] && c.config.OwnsOffsets && !c.mayStartOver() {
			p.err = fmt.Errorf("kafka: %w", c.offsetsGone(partition.Topic))
			p.committed = p.Start // or a commit would hide the loss from the next run
		}
	}
	c.wakePoller()
	c.mu.Unlock()
	c.log("kafka: partitions assigned", slices.Collect(maps.Keys(starts)))
	c.config.Wake()
	return starts, nil
}

// revoked lets what was taken finish, and commits it, so that the next owner repeats nothing.
func (c *Consumer) revoked(ctx context.Context, client *kgo.Client, topics map[string][]int32) {
	if c.hasNewID(client) {
		c.lost(ctx, client, topics)
		return
	}
	claims := c.stopHandingOut(topics, false)
	if len(claims) == 0 {
		return
	}
	c.config.Wake()
	ctx, cancel := context.WithTimeout(c.ctx, c.config.Handover)
	defer cancel()
	for _, p := range claims {
		// A claim that is leaving no longer changes taken.
		for (p.finished.Load() < p.taken || c.config.AwaitRelease && !p.released.Load()) && backoff.Sleep(ctx, 2*time.Millisecond) == nil {
		}
	}
	if err := c.explainLastCommit(c.commitFirmly()); err != nil {
		c.config.Report(err)
	}
	c.release("kafka: partitions handed over", claims)
}

// lost commits nothing: the partitions may have another owner already.
func (c *Consumer) lost(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
	claims := c.stopHandingOut(topics, true)
	if len(claims) > 0 && c.ctx.Err() == nil {
		c.config.Report(fmt.Errorf("kafka: evicted from group %q, by an outage, or by a freeze longer than the session timeout of %v; rejoining", c.config.Group, c.config.SessionTimeout))
	}
	// A report may be left out of the log among the lanes' errors, and this line never is.
	c.release("kafka: evicted from group, so the unfinished records of these partitions will be repeated", claims)
}

func (c *Consumer) stopHandingOut(topics map[string][]int32, evicted bool) (claims []*Claim) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.listed {
		if slices.Contains(topics[p.Topic], p.Number) {
			p.leaving, p.evicted, p.chunks = true, evicted, nil
			claims = append(claims, p)
		}
	}
	return claims
}

// release waits for a commit in progress, which would otherwise go out after the
// rebalance and could set the next owner back.
func (c *Consumer) release(message string, claims []*Claim) {
	c.commitTurn.Lock()
	defer c.commitTurn.Unlock()
	var partitions []conn.Partition
	c.mu.Lock()
	for _, p := range claims {
		c.drop(p.Partition)
		partitions = append(partitions, p.Partition)
	}
	c.relist()
	c.wakePoller()
	c.mu.Unlock()
	c.log(message, partitions)
	c.config.Wake()
}

func (c *Consumer) log(message string, partitions []conn.Partition) {
	if len(partitions) > 0 {
		slices.SortFunc(partitions, conn.Partition.Compare)
		c.config.Logger.Info(message, "group", c.config.Group, "partitions", fmt.Sprint(partitions))
	}
}

func (c *Consumer) leave() error {
	c.client.AllowRebalance()
	err := c.commitFirmly()
	c.release("kafka: leaving the group", c.Claims())
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), requestTimeout)
	defer cancel()
	if err != nil {
		cancel()
	}
	c.markGroup(ctx)
	_ = c.client.LeaveGroupContext(ctx) // at worst the others wait for the session timeout
	return c.explainLastCommit(err)
}

func (c *Consumer) explainGroup(err error) error {
	if errors.Is(err, kerr.InvalidSessionTimeout) {
		return fmt.Errorf("group %q: %w; set SessionTimeout, now %v, within the broker's group.min.session.timeout.ms and group.max.session.timeout.ms", c.config.Group, err, c.config.SessionTimeout)
	}
	return fmt.Errorf("group %q: %w", c.config.Group, err)
}
