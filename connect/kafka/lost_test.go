package kafka_test

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/txn"
)

func allowingLostState(c *kafkatest.Cluster) kafka.Connection {
	return kafka.Connection{Brokers: c.Brokers, AllowLostState: true}
}

func wantLost(t *testing.T, err error, parts ...string) {
	t.Helper()
	if wantError(t, err, parts...); !errors.Is(err, kafka.ErrLost) {
		t.Fatalf("%v is not ErrLost", err)
	}
}

// copier copies a topic to another exactly once.
type copier struct {
	t              *testing.T
	c              *kafkatest.Cluster
	in, out, state string
}

func newCopier(t *testing.T, c *kafkatest.Cluster) copier {
	in := filled(c, 1, 10)
	return copier{t, c, in, c.Topic(1), in + "-state"}
}

func (k copier) job(connection kafka.Connection, options ...kafka.Option) *job {
	j, store := newJob(k.t), kafka.NewStore(connection, k.state)
	k.t.Cleanup(func() { _ = store.Close() })
	numbers := txn.AddSpout(j.Topology, "in", store, kafka.Source(connection, []string{k.in}, number, options...))
	txn.AddCommitter(j.Topology, "out", numbers.Shuffle(), kafka.Committer(store, k.out, asRecord))
	return j
}

func (k copier) toEnd(connection kafka.Connection) error {
	return k.job(connection, kafka.ReadToEnd()).start().wait()
}

func (k copier) want(n int) {
	k.t.Helper()
	if got := numbersIn(k.c, k.out); len(got) != n {
		k.t.Fatalf("the output has %v, want %d records", got, n)
	}
}

// stateLosses are by what the error says of them.
var stateLosses = map[string]func(copier){
	"deleted":      func(k copier) { k.c.Delete(k.state) },
	"created anew": func(k copier) { k.c.Recreate(k.state, 1, "cleanup.policy", "compact") },
	"its topic": func(k copier) {
		k.c.Set(k.state, "cleanup.policy", "delete")
		k.c.DeleteBefore(k.state, 0, -1)
		k.c.Set(k.state, "cleanup.policy", "compact")
	},
}

func TestLostStateIsNoFirstRun(t *testing.T) {
	t.Parallel()
	for says, lose := range stateLosses {
		t.Run(says, func(t *testing.T) {
			onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
				k := newCopier(t, c)
				must(t, k.toEnd(at(c)))
				lose(k)
				for range 2 {
					wantLost(t, k.toEnd(at(c)), k.state, says, "AllowLostState")
				}
				k.want(10)
				must(t, k.toEnd(allowingLostState(c)))
				must(t, k.toEnd(at(c))) // the word is needed once
				k.want(20)
			})
		})
	}
}

func TestStateLostDuringARunEndsIt(t *testing.T) {
	t.Parallel()
	for says, lose := range stateLosses {
		t.Run(says, func(t *testing.T) {
			onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
				k := newCopier(t, c)
				j, fed := k.job(allowingLostState(c)).start(), 10
				j.until("all is copied", func() bool { return len(c.Records(k.out)) == fed })
				lose(k)
				j.until("the run ends", func() bool {
					c.Produce(kafkatest.Numbers(k.in, 1, fed, fed+1)...)
					fed++
					return j.ended()
				})
				wantLost(t, j.err, "during the run")
				wantLost(t, k.toEnd(at(c)), "AllowLostState")
			})
		})
	}
}

// An earlier release has left no marks.
func TestStateWithoutMarks(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		k := newCopier(t, c)
		for range 2 {
			must(t, k.toEnd(at(c)))
			c.Delete(k.state + ".marks")
		}
		c.Delete(k.state)
		wantLost(t, k.toEnd(at(c)), "was deleted")
		k.want(10)

		store := kafka.NewStore(at(c), k.state)
		defer store.Close()
		kafkatest.Until(t, "it is reset", func() bool { return store.Reset(t.Context(), "job") == nil })
		must(t, k.toEnd(at(c)))
		k.want(20)
	})
}

func forbid(fake *kfake.Cluster, key kmsg.Key, topic string) *kfake.FaultHandle {
	fault := kfake.Fault{Keys: []kmsg.Key{key}, Topic: topic, Err: kerr.TopicAuthorizationFailed, Count: -1}
	if key == kmsg.DescribeConfigs {
		fault.Topic, fault.Resource = "", topic
	}
	return fake.Fault(fault)
}

func TestStoreThatCannotCheckRefuses(t *testing.T) {
	t.Parallel()
	c, fake := kafkatest.Fake(t)
	k := newCopier(t, c)
	fault := forbid(fake, kmsg.DescribeConfigs, k.state)
	wantError(t, k.toEnd(at(c)), "cannot be read", "DESCRIBE_CONFIGS")
	fault.Remove()

	forbid(fake, kmsg.CreateTopics, k.state+".marks")
	wantError(t, k.toEnd(at(c)), "cannot tell a first run", k.state+".marks")
	must(t, k.toEnd(allowingLostState(c)))
	must(t, k.toEnd(at(c))) // state that is there needs no mark
	k.want(10)

	c.Set(k.state, "cleanup.policy", "delete")
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Resource: k.state, Count: 3})
	wantError(t, k.toEnd(at(c)), "cleanup.policy=delete")
}

func TestExpiredOffsetsAreNoFirstRun(t *testing.T) {
	onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
		topic := filled(c, 2, 10)
		spoutJob(t, c, topic, kafka.ReadToEnd()).run()
		kafkatest.Until(t, "the group is gone", func() bool { // as after a week without members
			_, err := c.Admin.DeleteGroup(t.Context(), topic)
			return err == nil
		})
		c.Produce(kafkatest.Numbers(topic, 2, 10, 20)...)
		wantLost(t, spoutJob(t, c, topic, kafka.StartAtEnd()).start().wait(), "expired", "AllowLostState")
		wantLost(t, spoutJob(t, c, topic).start().wait(), "expired")
		newJob(t).from(kafka.Spout(allowingLostState(c), topic, []string{topic}, number, kafka.ReadToEnd())).run().want(span(0, 20))
		spoutJob(t, c, topic, kafka.ReadToEnd()).run().want()
	})
}

func TestOffsetsThatExpireDuringARunEndIt(t *testing.T) {
	t.Parallel()
	c, fake := kafkatest.Fake(t)
	topic := filled(c, 1, 10)
	j := spoutJob(t, c, topic).start()
	j.untilCommitted(c, topic, map[int32]int64{0: 10})
	away := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat, kmsg.JoinGroup}, Err: kerr.UnknownMemberID, Count: -1})
	j.until("the group is gone", func() bool {
		if info := fake.GroupInfo(topic); info != nil {
			described, _ := c.Admin.DescribeGroups(t.Context(), topic)
			for _, member := range described[topic].Members {
				request := kmsg.NewPtrLeaveGroupRequest()
				request.Group, request.Members = topic, []kmsg.LeaveGroupRequestMember{{MemberID: member.MemberID}}
				_, _ = request.RequestWith(t.Context(), c.Client())
			}
		}
		_, err := c.Admin.DeleteGroup(t.Context(), topic)
		return err == nil
	})
	away.Remove()
	wantLost(t, j.wait(), "expired")
	j.want(span(0, 10))
	wantLost(t, spoutJob(t, c, topic).start().wait(), "expired")
}

func TestSpoutWithoutMarksLeavesNothingOut(t *testing.T) {
	t.Parallel()
	c, fake := kafkatest.Fake(t)
	forbid(fake, kmsg.CreateTopics, "gale.groups")
	whole, trimmed := filled(c, 1, 10), filled(c, 1, 10)
	c.DeleteBefore(trimmed, 0, 4)
	wantError(t, spoutJob(t, c, trimmed).start().wait(), "cannot tell a first run", "gale.groups")
	wantError(t, spoutJob(t, c, whole, kafka.StartAtEnd()).start().wait(), "cannot tell a first run")
	spoutJob(t, c, whole, kafka.ReadToEnd()).run().want(span(0, 10))
	spoutJob(t, c, whole, kafka.ReadToEnd(), kafka.StartAtEnd()).run().want()
}

// cutAndRegrow makes a partition look as after an unclean election: the records
// from an offset on are a later leader's.
func cutAndRegrow(t *testing.T, fake *kfake.Cluster, topic string, offset int64) {
	must(t, fake.MoveTopicPartition(topic, 0, (fake.LeaderFor(topic, 0)+1)%3))
	fake.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		if request.(*kmsg.OffsetForLeaderEpochRequest).Topics[0].Partitions[0].LeaderEpoch > 0 {
			return nil, nil, false
		}
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: offset}}}}
		return response, nil, true
	})
}

func TestLogThatWasCutAndHasGrownAgainIsNoticed(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"spout", "batches", "open batch"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, fake := kafkatest.Fake(t)
			topic, store := filled(c, 1, 10), txn.NewMemoryStore()
			read := func(options ...kafka.Option) *job {
				if name == "spout" {
					return spoutJob(t, c, topic, options...)
				}
				return batchJob(t, c, store, topic, options...)
			}
			if name == "open batch" {
				leaveOpen(t, c, store, topic)
			} else {
				read(kafka.ReadToEnd()).run()
			}
			cutAndRegrow(t, fake, topic, 6)
			wantLost(t, read(kafka.ReadToEnd()).start().wait(), topic+"/0", "truncated") // with nothing to fetch
			c.Produce(kafkatest.Numbers(topic, 1, 10, 15)...)
			j := read().start()
			wantLost(t, j.wait(), "truncated", "AllowLoss")
			if j.want(); name != "open batch" {
				read(kafka.ReadToEnd(), kafka.AllowLoss()).run().want(span(6, 15))
				read(kafka.ReadToEnd()).run().want()
			}
		})
	}
}

func TestNewLeaderIsNoLoss(t *testing.T) {
	t.Parallel()
	c, fake := kafkatest.Fake(t)
	topic, store := c.Topic(1), txn.NewMemoryStore()
	for from := 0; from < 30; from += 10 {
		c.Produce(kafkatest.Numbers(topic, 1, from, from+5)...)
		must(t, fake.MoveTopicPartition(topic, 0, (fake.LeaderFor(topic, 0)+1)%3))
		c.Produce(kafkatest.Numbers(topic, 1, from+5, from+10)...)
		c.Begin(kafkatest.Numbers(topic, 1, 100, 103)...)(false)
		spoutJob(t, c, topic, kafka.ReadToEnd()).run().want(span(from, from+10))
		batchJob(t, c, store, topic, kafka.ReadToEnd()).run().want(span(from, from+10))
	}
}
