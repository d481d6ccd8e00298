package read

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gale/gale/internal/kafka/conn"
)

// groupMarks is the topic that says which groups have had offsets in which topics.
// Brokers forget a group that has been empty for a week, and leave no trace of it.
const groupMarks = "gale.groups"

func (c *Consumer) markKey(topic string) string { return topic + "/" + c.config.Group }

func (c *Consumer) mayStartOver() bool {
	return c.config.AllowLoss || c.config.Connection.AllowLostState
}

func (c *Consumer) offsetsGone(topic string) error {
	return fmt.Errorf("%w: group %q has had offsets in topic %q and has none now, since they have expired or the group or the topic was deleted; set them with kafka-consumer-groups.sh --reset-offsets, or to start as at a first run %s",
		conn.ErrLost, c.config.Group, topic, conn.AllowLostState)
}

func (c *Consumer) hasOffsets(topic string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for partition := range c.committed {
		if partition.Topic == topic {
			return true
		}
	}
	return false
}

// checkMarks tells a first run from one whose offsets are gone.
func (c *Consumer) checkMarks(ctx context.Context) error {
	marks, err := conn.ReadMarks(ctx, c.admin, groupMarks)
	forbidden := err
	if err != nil && !conn.IsForbidden(err) {
		return err
	}
	// A mark follows a commit, so offsets that are read after it include that.
	if _, err := c.awaitOffsets(ctx, c.config.Group); err != nil {
		return err
	}
	for _, topic := range c.config.Topics {
		_, marked := marks[c.markKey(topic)]
		if !marked {
			c.unmarked = append(c.unmarked, topic)
		}
		switch {
		case c.hasOffsets(topic):
		case marked && !c.mayStartOver():
			return c.offsetsGone(topic)
		case marked:
			c.config.Logger.Warn("kafka: the group's offsets are gone, so it starts as at a first run", "group", c.config.Group, "topic", topic)
		case !c.mayStartOver():
			if err := c.checkFirstRun(ctx, topic, forbidden); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkFirstRun refuses to leave records out if the user could not have left a mark.
func (c *Consumer) checkFirstRun(ctx context.Context, topic string, forbidden error) error {
	starts, err := conn.ListOffsets(ctx, c.admin, conn.Start, topic)
	if err != nil {
		return err
	}
	var skipped int64
	for partition, start := range starts {
		skipped += max(start, c.starts[partition])
	}
	if skipped == 0 {
		return nil
	}
	if err = forbidden; err == nil {
		err = conn.Mark{}.Put(ctx, c.admin, groupMarks, "/")
	}
	if conn.IsForbidden(err) {
		return fmt.Errorf("group %q has no offsets in topic %q, and without topic %q gale cannot tell a first run from offsets that have expired; grant create, read and write on that, or for the first run %s: %w",
			c.config.Group, topic, groupMarks, conn.AllowLostState, err)
	}
	return err
}

// markGroup leaves a failure that may pass to the next call, or the next run.
func (c *Consumer) markGroup(ctx context.Context) {
	c.unmarked = slices.DeleteFunc(c.unmarked, func(topic string) bool {
		if !c.hasOffsets(topic) {
			return false
		}
		err := conn.Mark{}.Put(ctx, c.admin, groupMarks, c.markKey(topic))
		lasts := conn.IsForbidden(err) || errors.Is(err, conn.ErrUnfit)
		if lasts {
			c.config.Logger.Warn("kafka: cannot record that the group has offsets", "group", c.config.Group, "error", err)
		}
		return err == nil || lasts
	})
}
