package txn_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/internal/txnrun"
	"github.com/gale/gale/txn"
)

// groupMember also knows of the partitions that it has not been given.
type groupMember struct{ member }

func (m groupMember) AllPartitions() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.records))
}

func (m groupMember) Unread(_ context.Context, positions map[string][]byte) (names []string, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, position := range positions {
		if at, _ := strconv.Atoi(string(position)); at < len(m.records[name]) {
			names = append(names, name)
		}
	}
	return names, nil
}

// stages is a timed source, and the one lane after its crossing, whose records are the numbers of marks.
type stages struct {
	groupMember
	events    list[string]
	watermark atomic.Int64
	batches   atomic.Int64 // of either stage
}

func startStages(t *testing.T, records *topic, timing func(txn.Source[int]) timedSource, options ...gale.SpoutOption) *stages {
	s := &stages{groupMember: groupMember{newMember(records)}}
	s.assign(s.AllPartitions()...)
	var marks list[txnrun.Mark]
	crossing, job, store := newEndlessTopic(0), newJob(), txn.NewMemoryStore()
	in := txn.AddSpout(job, "in", store, timing(txn.Partitioned(just(s.groupMember))), options...)
	txn.AddCommitter(job, "send", in.Global(), txn.PerAttempt(func(txn.Attempt) *keeper[event.Of[int]] {
		return &keeper[event.Of[int]]{finish: func(ctx context.Context, events []event.Of[int]) error {
			for _, e := range events {
				s.events.add(fmt.Sprintf("%d at %d.%d", e.Value, e.Partition, e.Offset))
			}
			if s.batches.Add(1); txnrun.MarkOf(ctx) != nil {
				marks.add(*txnrun.MarkOf(ctx))
				crossing.add("x", len(marks.all()))
			}
			return nil
		}}
	}))
	received := txn.AddSpout(job, "receive", store, newMember(crossing, "x").source())
	txn.AddCommitter(job, "close", received.Global(), txn.PerAttempt(func(a txn.Attempt) *keeper[int] {
		return &keeper[int]{finish: func(context.Context, []int) error {
			s.batches.Add(1)
			s.watermark.Store(int64(a.Time.Watermark))
			return nil
		}}
	}))
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), txnrun.OneOwnerKey{}, func(string) error { return nil }))
	ctx = context.WithValue(ctx, txnrun.StagesKey{}, map[string]txnrun.Stage{"in": {Tells: true}, "receive": {
		From:  []string{"in"},
		Place: func(string) (int, int) { return 0, 1 },
		Marks: func(records any) (found []txnrun.Mark) {
			for _, n := range records.([]int) {
				found = append(found, marks.all()[n-1])
			}
			return found
		},
	}})
	result := make(chan error, 1)
	go func() { result <- job.Run(ctx) }()
	t.Cleanup(func() { cancel(); want(t, "the run's end", <-result, context.Canceled) })
	return s
}

func (s *stages) wantAfter(t *testing.T, wait time.Duration, watermark string) {
	t.Helper()
	time.Sleep(wait)
	want(t, "watermark", minutes(event.Time(s.watermark.Load())), watermark)
}

func byRecord(source txn.Source[int]) timedSource { return timed(source) }

func TestWatermarksCross(t *testing.T) {
	bubble(t, "the least of the partitions that are not quiet", func(t *testing.T) {
		s := startStages(t, endlessTopicOf(map[string][]int{"a": {20, 30}, "b": {12}}), byRecord)
		s.wantAfter(t, 2*time.Second, "7")
		want(t, "places", sorted(s.events.all()), []string{"12 at 1.0", "20 at 0.0", "30 at 0.1"})
		s.wantAfter(t, 62*time.Second, "25")
		before := s.batches.Load()
		s.wantAfter(t, 5*time.Second, "25")
		want(t, "batches while idle", s.batches.Load(), before)

		s.add("a", 40)
		s.wantAfter(t, 2*time.Second, "35")
		// b's worker dies, and its mark still says that it is quiet.
		s.assign("a")
		time.Sleep(time.Second)
		s.add("b", 45)
		s.add("a", 70)
		s.wantAfter(t, 5*time.Second, "35")
		s.assign("a", "b")
		s.wantAfter(t, 2*time.Second, "40")
	})
	bubble(t, "a partition that has told nothing holds it", func(t *testing.T) {
		s := startStages(t, endlessTopicOf(map[string][]int{"a": {20}}), byRecord)
		s.wantAfter(t, 2*time.Second, "15")
		s.add("A", 30)
		s.add("a", 40)
		s.wantAfter(t, 2*time.Second, "15")
		s.assign("A", "a")
		s.wantAfter(t, 2*time.Second, "25")
		want(t, "places", s.events.all(), []string{"20 at 0.0", "40 at 0.1", "30 at 1.0"})
	})
	bubble(t, "the clock, once all are quiet", func(t *testing.T) {
		s := startStages(t, endlessTopicOf(map[string][]int{"a": {20}, "b": {12}}), func(source txn.Source[int]) timedSource { return timed(source, txn.FollowClock()) })
		time.Sleep(40 * time.Second)
		s.add("a", 21)
		s.wantAfter(t, 30*time.Second, "16")
		s.add("b", 22) // which is not late, although b has been quiet
		s.wantAfter(t, 2*time.Second, "16")
		want(t, "events", len(s.events.all()), 4)
	})
	bubble(t, "a clocked source", func(t *testing.T) {
		s := startStages(t, endlessTopicOf(map[string][]int{"a": {1}, "b": {}}), txn.Clocked[int])
		s.wantAfter(t, 63*time.Second, "1001")
	})
	bubble(t, "the end for good, and no provisional one", func(t *testing.T) {
		records := map[string][]int{"a": {20}, "b": {12}}
		startStages(t, topicOf(records), byRecord).wantAfter(t, 2*time.Second, "15")
		startStages(t, topicOf(records), byRecord, txn.Final()).wantAfter(t, 2*time.Second, "end")
	})
}
