package conn_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gale/gale/internal/kafka/conn"
	"github.com/gale/gale/internal/test/kafkatest"
)

func TestOwnTopicsAreAsSafeAsTheClusterAllows(t *testing.T) {
	for brokers, want := range map[int]string{1: "1 1 false", 2: "2 1 false", 3: "3 2 false", 5: "3 2 false"} {
		c, _ := kafkatest.Fake(t, kfake.NumBrokers(brokers))
		if err := (conn.Topic{Name: "own", Partitions: 1, Needed: conn.Compacted}).Ensure(t.Context(), c.Client()); err != nil {
			t.Fatal(err)
		}
		if got := c.Safety("own"); got != want {
			t.Errorf("%d brokers: replicas, those in sync and unclean elections are %s, want %s", brokers, got, want)
		}
	}
}

func TestTopicsThatExistAreChecked(t *testing.T) {
	c, fake := kafkatest.Fake(t)
	var log strings.Builder
	ensure := func(name string) error {
		return conn.Topic{Name: name, Partitions: 1, Needed: conn.Compacted, Logger: slog.New(slog.NewTextHandler(&log, nil))}.Ensure(t.Context(), c.Client())
	}
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation}) // as where elections may not be set
	if err := ensure("managed"); err != nil || log.Len() > 0 {
		t.Errorf("got %v, and the log %s", err, &log)
	}
	if err := ensure(c.Topic(1, "cleanup.policy", "compact", "unclean.leader.election.enable", "true")); !errors.Is(err, conn.ErrUnfit) {
		t.Errorf("unclean elections: got %v", err)
	}
	_, _ = c.Admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact")}, "single")
	if err := ensure("single"); err != nil || !strings.Contains(log.String(), "three replicas") {
		t.Errorf("one replica: got %v, and the log %s", err, &log)
	}
}
