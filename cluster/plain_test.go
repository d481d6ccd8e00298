package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/cluster"
	"github.com/gale/gale/internal/test/kafkatest"
)

// hoarder holds its tuples until it is told to drain, or has many.
type hoarder struct {
	t      *testing.T
	owners *sync.Map // by partition
	seen   *tally[int64]
	held   []gale.Tuple[int64]
}

func (h *hoarder) Execute(ctx context.Context, in gale.Tuple[int64], out *gale.Output[gale.None]) error {
	if owner, _ := h.owners.Load(cluster.Partition{Index: gale.IntKey(in.Value).Owner(4), Count: 4}); owner != h {
		h.t.Errorf("%d reached a task that does not have its partition", in.Value)
	}
	h.seen.add(in.Value)
	if h.held = append(h.held, in); len(h.held) == 500 {
		return h.Drain(ctx, out)
	}
	return nil
}

func (h *hoarder) Drain(_ context.Context, out *gale.Output[gale.None]) error {
	for _, tuple := range h.held {
		out.Ack(tuple.Anchor)
	}
	h.held = nil
	return nil
}

func (h *hoarder) Gained(_ context.Context, p cluster.Partition) error {
	if _, taken := h.owners.LoadOrStore(p, h); taken {
		return errors.New("it has another owner")
	}
	return nil
}

func (h *hoarder) Lost(_ context.Context, p cluster.Partition, _ bool) error {
	if !h.owners.CompareAndDelete(p, h) || slices.ContainsFunc(h.held, func(t gale.Tuple[int64]) bool { return p.Has(gale.IntKey(t.Value)) }) {
		return errors.New("it was not this task's, or has open tuples")
	}
	return nil
}

func TestCleanHandOversRepeatNothing(t *testing.T) {
	s := newSite(t)
	var owners sync.Map
	var seen tally[int64]
	start := func() *running {
		topology := newTopology()
		gale.AddBolt(topology, "hoard", byKey(s.numbers(topology, gale.MessageTimeout(0))), func(gale.Task) (*hoarder, error) {
			return &hoarder{t: t, owners: &owners, seen: &seen}, nil
		}, gale.Parallelism(2))
		w := s.start(topology)
		w.until("it has work", func() bool {
			stats := w.Stats()
			return stats.Component("hoard/receive").Emitted > 0 && stats.Component("numbers").Emitted > 0
		})
		return w
	}
	stopFeeding := s.feedMeanwhile()
	first, second := start(), start()
	first.stop()
	stopFeeding()
	second.until("all is seen", func() bool { return seen.distinct() == s.fed })
	second.stop()
	seen.wantOnce(t, s.fed)
	for p := range owners.Range {
		t.Errorf("%v was never lost", p)
	}
}

func TestStopInTheMiddleOfAPackRepeatsNothing(t *testing.T) {
	s := newSite(t)
	s.feed(3000)
	var seen tally[int64]
	for _, enough := range []int{1500, s.fed} {
		topology := newTopology()
		gale.AddBasicBolt(topology, "slow", s.numbers(topology).Global(), each(func(n int64) error {
			if seen.add(n); enough < s.fed {
				time.Sleep(time.Millisecond)
			}
			return nil
		}))
		w := s.start(topology)
		w.until("enough is seen", func() bool { return seen.distinct() >= enough })
		w.stop()
	}
	seen.wantOnce(t, s.fed)
}

func TestEdgesIntoOneBoltMeetAndKeepTheirSourcesAndOrder(t *testing.T) {
	s := newSite(t)
	type secret struct{ n int64 }
	var seen tally[string]
	var tasks sync.Map
	topology := newTopology()
	numbers := gale.AddSpout(topology, "numbers", gale.FromSeq(func(yield func(int64) bool) {
		for n := int64(0); n < 2000 && yield(n); n++ {
		}
	}))
	secrets := gale.AddBasicBolt(topology, "secrets", numbers.Shuffle(), gale.Func(func(_ context.Context, n int64, out *gale.Emitter[secret]) error {
		out.Emit(secret{n})
		return nil
	}))
	in := gale.Merge(
		numbers.ByKey(func(n int64) gale.Key { return gale.IntKey(n % 10) }),
		gale.Convert(secrets.ByKey(func(s secret) gale.Key { return gale.IntKey(s.n % 10) }), func(s secret) int64 { return s.n }))
	gale.AddBasicBolt(topology, "join", in, func(task gale.Task) (gale.BasicBolt[int64, gale.None], error) {
		return gale.Func(func(_ context.Context, n int64, out *gale.Emitter[gale.None]) error {
			if first, _ := tasks.LoadOrStore(n%10, task.Index); first != task.Index {
				t.Errorf("key %d has two tasks", n%10)
			}
			if from := out.Source().Component; n >= 10 && seen.of(fmt.Sprint(from, n-10)) == 0 {
				t.Errorf("%d from %s has overtaken", n, from)
			}
			seen.add(fmt.Sprint(out.Source().Component, n))
			return nil
		})(task)
	}, gale.Parallelism(3))
	w := s.start(topology, cluster.OwnInput("numbers"), cluster.Codec(
		func(dst []byte, s secret) ([]byte, error) { return strconv.AppendInt(dst, s.n, 10), nil },
		func(data []byte) (s secret, err error) {
			s.n, err = strconv.ParseInt(string(data), 10, 64)
			return s, err
		}))
	w.until("all is seen", func() bool { return seen.distinct() == 4000 })
	if w.stop(); seen.of("secrets7") != 1 || seen.of("numbers7") != 1 {
		t.Error("the sources are not the user's")
	}
}

// fragile panics once, and must have gained its partition again by the replay.
type fragile struct {
	gained bool
	seen   *tally[int64]
}

func (f *fragile) Gained(context.Context, cluster.Partition) error     { f.gained = true; return nil }
func (f *fragile) Lost(context.Context, cluster.Partition, bool) error { return nil }

func (f *fragile) Execute(_ context.Context, n int64, _ *gale.Emitter[gale.None]) error {
	switch times := f.seen.add(n); {
	case !f.gained:
		return gale.Permanent(errors.New("not gained"))
	case n == 3 && times == 1:
		panic("once")
	case n == 5:
		return errors.New("poison")
	}
	return nil
}

func TestFailuresAfterACrossingAreReplayedFromItAlone(t *testing.T) {
	s := newSite(t)
	s.feed(20)
	var seen tally[int64]
	var letters tally[string]
	topology := newTopology()
	numbers := s.numbers(topology, gale.Retry(gale.RetryPolicy{Attempts: 3, Backoff: time.Millisecond}), gale.DeadLetters(func(_ context.Context, l gale.DeadLetter) error {
		letters.add(fmt.Sprintf("%s %#v %d", l.Component, l.Value, l.Attempts))
		return nil
	}))
	gale.AddBasicBolt(topology, "fragile", numbers.Global(), func(gale.Task) (*fragile, error) { return &fragile{seen: &seen}, nil })
	w := s.start(topology)
	w.until("all is settled", func() bool { return seen.distinct() == 20 && seen.of(3) == 2 && letters.distinct() > 0 })
	w.stop()
	if letters.wantOnce(t, 1); letters.of("fragile/receive 5 3") != 1 || seen.of(4) != 1 || w.Stats().Component("numbers").Emitted != 20 {
		t.Errorf("letters %v, executions %v", letters.counts, seen.counts)
	}
}

func (s *site) crossingTopic() (topic string) {
	topics, err := s.Admin.ListTopics(s.Context())
	if err != nil {
		s.Fatal(err)
	}
	return topics.Names()[slices.IndexFunc(topics.Names(), func(name string) bool { return strings.HasPrefix(name, s.app+".bolt.") })]
}

func TestTrimmingStopsAtWhatIsUnfinished(t *testing.T) {
	s := newSite(t)
	var seen tally[int64]
	var down atomic.Bool
	down.Store(true)
	build := func() *gale.Topology {
		topology := newTopology()
		gale.AddBasicBolt(topology, "bolt", s.numbers(topology).Global(), each(func(n int64) error {
			if seen.add(n); n == 1 && down.Load() {
				return gale.Outage(errors.New("down"))
			}
			return nil
		}))
		return topology
	}
	w := s.start(build())
	for n := range 3 {
		s.feed(1)
		w.until("it is seen", func() bool { return seen.of(int64(n)) > 0 })
	}
	topic := s.crossingTopic()
	trimmedTo := func(offset int64) {
		w.until("the topic is trimmed", func() bool {
			starts, _ := s.Admin.ListStartOffsets(t.Context(), topic)
			if starts[topic][0].Offset > offset {
				t.Fatalf("the topic is trimmed to %d, want %d", starts[topic][0].Offset, offset)
			}
			return starts[topic][0].Offset == offset
		})
	}
	trimmedTo(1)
	down.Store(false)
	trimmedTo(3)

	s.Produce(&kgo.Record{Topic: topic, Value: []byte{2, 0, 0}})
	wantError(t, w.wait(), topic+"/0@3", "version 2")
	if committed := s.Committed(topic, topic); committed[0] != 3 {
		t.Errorf("the group has committed %v", committed)
	}

	_, err := s.Admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("86400000")}}, topic)
	kafkatest.Until(t, "the setting is refused", func() bool {
		return err != nil || strings.Contains(s.start(build()).wait().Error(), "retention.ms=86400000")
	})
	if err != nil {
		t.Fatal(err)
	}
}

// shared is a user's spout whose copies do not repeat each other.
type shared struct{ *skipper }

func (shared) SharedByWorkers() {}

func TestOwnSpoutCanBeShared(t *testing.T) {
	s, topology := newFakeSite(t), newTopology()
	gale.AddSpout(topology, "own", func(task gale.Task) (shared, error) {
		if app, ok := cluster.Application(task.Context()); !ok || app != s.app {
			t.Errorf("the application is %q, %v", app, ok)
		}
		return shared{&skipper{until: time.Now()}}, nil
	})
	if _, ok := cluster.Application(t.Context()); ok {
		t.Error("any context is a worker's")
	}
	if err := s.start(topology).wait(); err != nil {
		t.Error(err)
	}
}
