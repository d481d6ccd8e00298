package txn_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

func TestALaneHasTheLeastWatermarkOfItsSources(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, a, b := newDiary(), endlessTopicOf(map[string][]int{"": {50}}), endlessTopicOf(map[string][]int{"": {20, 10}})
		job := d.joined(timed(a.partitioned()), "other", timed(b.partitioned()))
		stop := start(t, job)
		time.Sleep(2 * time.Minute)
		d.wantStory(t, "[50 20] 15")
		lanes := laneStats(job)
		lanes[0].Lateness = nil // TestLatenessStats has it
		want(t, "stats", lanes, []gale.LaneStats{{
			Name: "job/in", Committed: 1, Commits: 1, Records: 3, Watermark: minute(15), HeldBy: "other", Quiet: []string{"in", "other"}, Late: 1,
		}})
		want(t, "the letter's component", d.letters()[0].Component, "other")
		want(t, "letters", job.Stats().Component("in/coordinator").DeadLetters, 1)
		b.add("", 70)
		time.Sleep(time.Second)
		d.wantStory(t, "[50 20] 15", "[70] 45")
		want(t, "stop", stop(), nil)
	})
}

func TestASourceThatHasEnded(t *testing.T) {
	bubble(t, "keeps its watermark for the next run", func(t *testing.T) {
		d := newDiary()
		mustRun(t, d.joined(timed(txn.FromSlice([]int{50})), "other", timed(txn.FromSlice([]int{20}))))
		mustRun(t, d.joined(timed(txn.FromSlice([]int{50})), "other", timed(txn.FromSlice([]int{20, 21}))))
		d.wantStory(t, "[50 20] 15", "[] end?", "[21] 16", "[] end?")
	})
	bubble(t, "lets go beside one that has no end", func(t *testing.T) {
		d := newDiary()
		start(t, d.joined(timed(endlessTopicOf(map[string][]int{"": {50}}).partitioned()), "other", timed(txn.FromSlice([]int{20}))))
		time.Sleep(2 * time.Minute)
		d.wantStory(t, "[50 20] 15", "[] 45")
	})
}

// listening has all that a source may have.
type listening struct {
	consumer
	task  gale.Task
	calls *list[string]
}

func (l *listening) Read(ctx context.Context, partition string, from, limit int) (txn.Part[int, int], error) {
	l.task.SetGauge("mine", 7)
	part, err := l.consumer.Read(ctx, partition, from, limit)
	part.Entries = map[string]int{"entry": -part.End}
	return part, err
}

func (l *listening) Rereading(entries map[string]int) { l.calls.add(fmt.Sprint("Rereading ", entries)) }

func (l *listening) Committed(_ context.Context, name string, position int) error {
	l.calls.add(fmt.Sprint("Committed ", name, " ", position))
	return nil
}

func (l *listening) Close() error {
	l.calls.add("Close " + l.task.Component)
	return nil
}

func TestATimedSourceInAnotherLaneKeepsWhatItHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, calls := newDiary(), new(list[string])
		source := timed(txn.Partitioned(func(task gale.Task) (*listening, error) {
			return &listening{consumer{topic: topicOf(map[string][]int{"a": {20, 21}})}, task, calls}, nil
		}))
		mend := d.failAt(1)
		wantError(t, runJob(t, d.joined(timed(txn.FromSlice([]int{50})), "a/b", source)), "boom")
		mend()
		job := d.joined(timed(txn.FromSlice([]int{50})), "a/b", source)
		mustRun(t, job)
		want(t, "calls", calls.all(), []string{"Close a/b", "Rereading map[entry:-2]", "Committed a 2", "Committed entry -2", "Close a/b"})
		want(t, "gauges", job.Stats().Component("a/b/coordinator").Gauges, map[string]float64{"mine": 7})
		d.wantStory(t, "[50 20 21] 16", "[] end?")
	})
}

func TestSourcesWithoutTimeShareALane(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase()
		run := func(n int, guest string, inputs ...string) error {
			job := newJob()
			in := txn.AddSpout(job, "in", db, countTo(n, nil), txn.BatchSize(3))
			other := txn.AddSpout(job, guest, db, countTo(2*n, nil).Named(inputs...), txn.InLaneOf("in"))
			txn.AddCommitter(job, "out", gale.Merge(in.Shuffle(), other.Shuffle()), script{finish: insert}.prepare)
			return runJob(t, job)
		}
		want(t, "first run", run(2, "other", "topic a"), nil)
		want(t, "second run", run(5, "other", "topic a"), nil)
		db.wantRows(t, append(upTo(5), upTo(10)...))
		wantError(t, run(5, "renamed", "topic a"), `spout "renamed" would read its input from the start`, `"other"`)
		want(t, "other input", run(5, "new", "topic b"), nil)
		db.wantRows(t, append(append(upTo(5), upTo(10)...), upTo(10)...))
	})
}

func TestMistakesInSharingALane(t *testing.T) {
	store, source := txn.NewMemoryStore(), txn.FromSlice(upTo(1))
	for problem, add := range map[string]func(*gale.Topology){
		`names "missing", which is no batch spout`: func(job *gale.Topology) { txn.AddSpout(job, "other", store, source, txn.InLaneOf("missing")) },
		"has another store":                        func(job *gale.Topology) { txn.AddSpout(job, "other", txn.NewMemoryStore(), source, txn.InLaneOf("in")) },
		"has other settings": func(job *gale.Topology) {
			txn.AddSpout(job, "other", store, source, txn.InLaneOf("in"), txn.BatchSize(5))
		},
		`spout "other": boom`: func(job *gale.Topology) {
			txn.AddSpout(job, "other", store, countTo(1, failing("Plan", errBoom)), txn.InLaneOf("in"))
		},
	} {
		bubble(t, problem, func(t *testing.T) {
			job := newJob()
			txn.AddSpout(job, "in", store, source)
			add(job)
			wantError(t, runJob(t, job), problem)
		})
	}
}
