package read

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gale/gale/internal/backoff"
	"github.com/gale/gale/internal/kafka/conn"
)

const commitInterval = time.Second

// commit stores every finished offset that the group does not have yet.
func (c *Consumer) commit(ctx context.Context) (err error) {
	c.commitTurn.Lock()
	defer c.commitTurn.Unlock()
	offsets, claims := places{}, map[conn.Partition]*Claim{}
	c.mu.Lock()
	memberID := c.memberID
	for _, p := range c.listed {
		if finished := p.finished.Load(); finished != p.committed {
			offsets[p.Partition], claims[p.Partition] = p.place(finished), p
		}
	}
	c.mu.Unlock()
	if len(offsets) == 0 {
		return nil
	}
	<-c.ready
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		if request.MemberID != memberID { // the group would take stale offsets from the new member
			return kerr.UnknownMemberID
		}
		return nil
	})
	c.client.CommitOffsetsSync(ctx, byTopic(offsets, asItIs), func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, requestErr error) {
		if err = requestErr; err != nil {
			return
		}
		for _, topic := range response.Topics {
			for _, result := range topic.Partitions {
				if result.ErrorCode != 0 {
					err = kerr.ErrorForCode(result.ErrorCode)
				}
			}
		}
	})
	if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		for partition, p := range claims {
			p.committed, c.committed[partition] = offsets[partition].Offset, true
		}
	}
	return err
}

// commitInBackground leaves a failure that may pass to the next commit.
func (c *Consumer) commitInBackground(ctx context.Context) {
	if err := c.commit(ctx); conn.IsMisconfigured(err) {
		c.note(c.explainGroup(err))
	}
	c.markGroup(ctx)
}

// commitFirmly is for a commit that no other will follow.
func (c *Consumer) commitFirmly() error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), requestTimeout)
	defer cancel()
	for {
		err := c.commit(ctx)
		if err == nil || conn.IsMisconfigured(err) || errors.Is(err, kerr.UnknownMemberID) || backoff.Sleep(ctx, 50*time.Millisecond) != nil {
			return err
		}
	}
}

// explainLastCommit returns nil unless the failure makes a difference to the results.
func (c *Consumer) explainLastCommit(err error) error {
	switch {
	case err == nil:
		return nil
	case c.storeHasPositions:
		c.config.Logger.Warn("kafka: the last commit failed, so the group shows too much lag for now", "group", c.config.Group, "error", err)
		return nil
	}
	return fmt.Errorf("kafka: the last commit for group %q failed, so some finished records will be repeated: %w", c.config.Group, err)
}
