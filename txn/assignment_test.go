package txn_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// member is a source that has the partitions it is told. It cannot be a map's key.
type member struct {
	*consumer
	assigned *atomic.Pointer[[]string]
	released *list[string]
	_        func()
}

func newMember(records *topic, partitions ...string) member {
	m := member{consumer: &consumer{topic: records}, assigned: new(atomic.Pointer[[]string]), released: new(list[string])}
	m.assign(partitions...)
	return m
}

func (m member) assign(partitions ...string) { m.assigned.Store(&partitions) }
func (m member) Released(partition string)   { m.released.add(partition) }
func (m member) source() txn.Source[int]     { return txn.Partitioned(just(m)) }

func (m member) Partitions(ctx context.Context) ([]string, error) {
	return *m.assigned.Load(), m.trap.at(ctx, "Partitions")
}

func laneNames(job *gale.Topology) (names []string) {
	for _, lane := range laneStats(job) {
		names = append(names, lane.Name)
	}
	return names
}

func slowCommits(_ context.Context, step string) error {
	if step == "Commit" {
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}

func TestLanesMoveBetweenProcesses(t *testing.T) {
	for _, overlap := range []time.Duration{0, 3 * time.Second} {
		bubble(t, "both have the partition for "+overlap.String(), func(t *testing.T) {
			db, records := newDatabase().with(slowCommits), newEndlessTopic(300, "a", "b")
			one, two := newMember(records, "a", "b"), newMember(records)
			first, second := copyJob(db, one.source(), txn.BatchSize(2)), copyJob(db, txn.Opaque(just(two)), txn.BatchSize(3))
			stopFirst, stopSecond := start(t, first), start(t, second)
			time.Sleep(time.Second)
			want(t, "lanes", laneNames(first), []string{"job/in/a", "job/in/b"})
			two.assign("b")
			time.Sleep(overlap)
			one.assign("a")
			time.Sleep(3 * time.Second)
			want(t, "released", one.released.all(), []string{"b"})
			want(t, "lanes", append(laneNames(first), laneNames(second)...), []string{"job/in/a", "job/in/b"})
			want(t, "the first's error", stopFirst(), nil)
			want(t, "released", one.released.all(), []string{"b", "a"})
			two.assign("a", "b")
			time.Sleep(time.Minute)
			want(t, "the second's error", stopSecond(), nil)
			db.wantRows(t, upTo(300))
		})
	}
}

func TestFencedLaneThatIsStillAssignedIsClaimedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, records := newDatabase(), newEndlessTopic(2, "a")
		m := newMember(records, "a")
		job := copyJob(db, m.source())
		stop := start(t, job)
		time.Sleep(time.Second)
		if _, err := db.Claim(t.Context(), txn.Lane{Topology: "job", Spout: "in", Partition: "a"}); err != nil {
			t.Fatal(err)
		}
		records.add("a", 3)
		time.Sleep(5 * time.Second)
		db.wantRows(t, upTo(3))
		want(t, "released", m.released.all(), nil)
		want(t, "stats", laneStats(job), []gale.LaneStats{{Name: "job/in/a", Committed: 2, Commits: 2, Records: 3}})
		want(t, "error", stop(), nil)
	})
}

func TestOneLaneToManyAndBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, records := newDatabase(), newTopic(90, "a", "b", "c")
		// Each run but the last is cut short, and leaves batches open that the next makes void.
		for run := range 5 {
			var commits atomic.Int64
			brief := db.with(func(_ context.Context, step string) error {
				if step == "Commit" && commits.Add(1) > 3 && run < 4 {
					time.Sleep(time.Second)
					return gale.Permanent(errBoom)
				}
				return nil
			})
			source := records.partitioned()
			if run%2 == 1 {
				source = newMember(records, "a", "b", "c").source()
			}
			want(t, "cut short", runJob(t, copyJob(brief, source, txn.BatchSize(2+run))) != nil, run < 4)
		}
		db.wantRows(t, upTo(90))
	})
}

func TestAssignedLanesEndWithTheirInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, m, began := newDatabase(), newMember(newTopic(6, "a", "b"), "a", "b"), time.Now()
		m.trap = func(_ context.Context, step string) error {
			if step == "Partitions" && time.Since(began) < time.Minute {
				return errDown
			}
			return nil
		}
		job := copyJob(db, m.source())
		mustRun(t, job)
		db.wantRows(t, upTo(6))
		want(t, "released", sorted(m.released.all()), []string{"a", "b"})
		want(t, "lanes after the run", laneNames(job), []string{"job/in/a", "job/in/b"})
	})
}

func TestOneLanesErrorEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, records := newDatabase(), newEndlessTopic(1, "a")
		records.add("b", -2)
		wantError(t, runJob(t, copyJob(db, newMember(records, "a", "b").source())), `txid 1 of partition "b"`, "unreadable")
		want(t, "the bad record is a row", slices.Contains(db.rows.all(), -2), false)
	})
}
