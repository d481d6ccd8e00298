package read

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/test/kafkatest"
)

// The client's id is empty here, and so is not the one under which the claim was made.
func TestMemberWithANewIDCommitsNothing(t *testing.T) {
	brokers, _ := kafkatest.Fake(t)
	c, p := midway(Config{Group: "group", Logger: slog.New(slog.DiscardHandler), Wake: func() {}})
	c.ctx, c.memberID, c.ready = t.Context(), "evicted", make(chan struct{})
	close(c.ready)
	c.client = brokers.Client(kgo.ConsumerGroup("group"), kgo.DisableAutoCommit())
	if err := c.commit(t.Context()); !errors.Is(err, kerr.UnknownMemberID) {
		t.Errorf("the commit gives %v", err)
	}
	c.revoked(t.Context(), c.client, map[string][]int32{p.Topic: {p.Number}})
	if _, evicted, _ := p.Status(); !evicted {
		t.Error("the partition counts as handed over")
	}
}
