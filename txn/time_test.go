package txn_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
	"github.com/gale/gale/txn"
)

func TestWhichRecordsCount(t *testing.T) {
	for name, c := range map[string]struct {
		records, refused []int
		watermark        int
	}{
		"the lateness itself is allowed":       {[]int{20, 15, 14, 16}, []int{14}, 15},
		"no time":                              {[]int{20, 0, 16}, nil, 15},
		"five minutes ahead is allowed":        {[]int{1000, 1006, 1005, 1000}, []int{1006}, 1000},
		"the future moves nothing":             {[]int{990, 1010, 989}, []int{1010}, 985},
		"an hour is no jump":                   {[]int{20, 80, 21}, []int{21}, 75},
		"a lone jump moves nothing":            {[]int{20, 81, 21, 22}, nil, 17},
		"a jump is confirmed":                  {[]int{20, 200, 199, 21}, []int{21}, 195},
		"the last jump waits":                  {[]int{20, 200, 400}, nil, 195},
		"only the next record confirms":        {[]int{20, 200, 21, 201, 22}, nil, 17},
		"a smaller jump confirms no larger":    {[]int{20, 900, 100, 101}, nil, 96},
		"a record with no time is passed over": {[]int{20, 200, 0, 201}, nil, 196},
	} {
		for _, size := range []int{1, 64} {
			bubble(t, fmt.Sprint(name, "/", size), func(t *testing.T) {
				d := newDiary()
				job := d.job(timed(txn.FromSlice(c.records)), txn.BatchSize(size))
				mustRun(t, job)
				d.checkTime(t)
				want(t, "refused", d.refused(), c.refused)
				want(t, "events", len(d.events()), len(c.records)-len(c.refused))
				want(t, "stored", d.time(t), txn.LaneTime{Watermark: minute(c.watermark), HeldBy: "in", Provisional: true})
				want(t, "stats", laneStats(job)[0].Watermark, minute(c.watermark))
			})
		}
	}
}

func TestLettersSayWhatIsWrongWithATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, records := newDiary(), topicOf(map[string][]int{"a": {30, 20, 1010, -1}})
		job := d.job(timed(records.partitioned()))
		mustRun(t, job)
		want(t, "late", laneStats(job)[0].Late, 1)
		records.add("b", 22, 26)
		mustRun(t, d.job(timed(records.partitioned())))
		letters := d.letters()
		want(t, "refused", d.refused(), []int{-1, 20, 22, 1010})
		want(t, "origin", letters[1].Origin, `record 2 of partition "a"`)
		wantError(t, letters[1].Cause, "it is late", "1999-12-31T07:40:00Z", `10m0s older than the newest before it in partition "a"`, "5m0s")
		wantError(t, letters[2].Cause, "in the future", "10m0s ahead of the clock")
		wantError(t, letters[3].Cause, "it is late", "3m0s behind the watermark", `partition "b" appeared`)
		want(t, "kinds", []bool{errors.Is(letters[1].Cause, txn.ErrLate), errors.Is(letters[2].Cause, txn.ErrFuture), errors.Is(letters[3].Cause, txn.ErrLate)}, []bool{true, true, true})
	})
}

func TestStamps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, records := newDiary(), topicOf(map[string][]int{"b": {20, 3, 0, 30}, "c": {40}})
		mustRun(t, d.job(timed(records.partitioned())))
		records.add("a", 50)
		records.add("b", 51)
		mustRun(t, d.job(timed(records.partitioned())))
		stamp := func(at, watermark int, partition uint32, offset int64) event.Stamp {
			return event.Stamp{Time: instant(at), Watermark: instant(watermark), Partition: partition, Offset: offset}
		}
		var got []event.Stamp
		for _, e := range d.events() {
			got = append(got, e.Stamp)
		}
		want(t, "stamps", got, []event.Stamp{stamp(20, 15, 0, 0), stamp(15, 15, 0, 2), stamp(30, 25, 0, 3), stamp(40, 35, 1, 0), stamp(51, 46, 0, 4), stamp(50, 45, 2, 0)})
	})
}

// TestLatenessDependsOnlyOnTheInput varies the batches, the reads, failures and crashes.
func TestLatenessDependsOnlyOnTheInput(t *testing.T) {
	for seed := range uint64(24) {
		bubble(t, fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			partitions, top := map[string][]int{}, map[bool]int{}
			var late []int
			var places []string
			for i, name := range []string{"a", "b", "c", "d"} {
				now, newest := 20+random.IntN(100), 0
				for offset := range 1 + random.IntN(25) {
					now += random.IntN(6)
					at := now - random.IntN(9)
					if partitions[name] = append(partitions[name], at); at < newest-5 {
						late = append(late, at)
					} else {
						places = append(places, fmt.Sprint(at, i/2<<24+i%2, offset))
					}
					newest = max(newest, at)
				}
				top[i < 2] = max(top[i < 2], newest)
			}
			source := func(names ...string) timedSource {
				own := maps.Clone(partitions)
				maps.DeleteFunc(own, func(name string, _ []int) bool { return !slices.Contains(names, name) })
				if reader := just(&consumer{topic: topicOf(own), erratic: true}); seed%3 != 0 {
					return timed(txn.Partitioned(reader))
				} else {
					return timed(txn.Opaque(reader))
				}
			}
			d := newDiary()
			d.finish = func(context.Context, txn.Attempt) error {
				return []error{errBoom, gale.Permanent(errBoom), nil, nil, nil, nil}[random.IntN(6)]
			}
			for size := 1; ; size = 1 + (size*7+int(seed))%13 {
				if err := runJob(t, d.joined(source("a", "b"), "other", source("c", "d"), txn.BatchSize(size))); err == nil {
					break
				} else if !errors.Is(err, errBoom) {
					t.Fatal(err)
				}
			}
			d.checkTime(t)
			var got []string
			for _, e := range d.events() {
				got = append(got, fmt.Sprint(e.Value, e.Partition, e.Offset))
			}
			want(t, "places", sorted(got), sorted(places))
			want(t, "late", d.refused(), sorted(late))
			want(t, "watermark", d.time(t).Watermark, minute(min(top[true], top[false])-5))
			want(t, "provisional", d.time(t).Provisional, true)
		})
	}
}

func TestAReplayHasTheSameTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, records := newDiary(), topicOf(map[string][]int{"a": {990, 996, 990, 1010}, "b": {992, 993, 0, 994}})
		mend := d.failAt(2)
		wantError(t, runJob(t, d.job(timed(records.partitioned()), txn.BatchSize(4))), "boom")
		first := d.all()[1]
		mend()
		time.Sleep(time.Hour)
		mustRun(t, d.job(txn.Timed(records.partitioned(), minute, time.Hour)))
		again := d.all()[1]
		want(t, "a new attempt", again.ID > first.ID, true)
		want(t, "time", again.Time, first.Time)
		want(t, "events", again.events, first.events)
		want(t, "refused", d.refused(), []int{990, 1010})
	})
}

func TestALongBatchKeepsItsClockUpToDate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, records := newDiary(), endlessTopicOf(map[string][]int{"a": {1000}})
		stop := start(t, d.job(timed(records.partitioned()), txn.BatchInterval(time.Hour)))
		time.Sleep(6 * time.Minute)
		records.add("a", 1006, 1020)
		time.Sleep(2 * time.Second)
		d.wantStory(t, "[1000 1006] 1001")
		want(t, "refused", d.refused(), []int{1020})
		want(t, "stop", stop(), nil)
	})
}

func TestThePartitionFurthestBehindIsReadFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDiary()
		records := topicOf(map[string][]int{"a": {100, 101, 102, 103}, "b": {10, 11, 12, 13, 14, 15, 16, 17}})
		mustRun(t, d.job(timed(records.partitioned()), txn.BatchSize(4)))
		d.wantStory(t, "[100 101 10 11] 6", "[12 13 14 15] 10", "[102 103 16 17] 98", "[] end?")
	})
}

func TestASourceThatBecomesTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, records := newDiary(), topicOf(map[string][]int{"a": {1, 30, 20}, "b": {40, 41}})
		d.store = leftAt(t, "1", txn.OpenBatch{TxID: 2, Metadata: []byte(fixture(t, "metadata-v1.json"))})
		mend := d.failAt(2)
		wantError(t, runJob(t, d.job(timed(records.partitioned()), txn.MaxOpen(1))), "boom")
		first := d.all()[0].Time
		mend()
		time.Sleep(time.Minute)
		mustRun(t, d.job(timed(records.partitioned())))
		want(t, "time", d.all()[0].Time, first)
		d.wantStory(t, "[30 40] -", "[41] 36", "[] end?")
		want(t, "refused", d.refused(), []int{20})

		records.add("a", 2)
		db := &database{Store: d.store, rows: new(list[int])}
		mustRun(t, copyJob(db, records.partitioned()))
		db.wantRows(t, []int{2})
		want(t, "provisional", d.time(t).Provisional, false)
	})
}

func TestTimeFormats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := topicOf(map[string][]int{"a": {20, 30, 21}}), topicOf(map[string][]int{"b": {25, 200, 201}})
		job := func(d *diary) *gale.Topology {
			return d.joined(timed(a.partitioned()), "other", timed(b.partitioned()).Named("topic b"), txn.BatchSize(4), txn.MaxOpen(1))
		}
		d := newDiary()
		d.failAt(2)
		wantError(t, runJob(t, job(d)), "boom")
		state := stateOf(t, d.store)
		var lines []string
		for _, name := range slices.Sorted(maps.Keys(state.Positions)) {
			lines = append(lines, name+"\t"+string(state.Positions[name]))
		}
		want(t, "positions", strings.Join(lines, "\n"), fixture(t, "time-v1.tsv"))
		want(t, "metadata", string(state.Open[0].Metadata), fixture(t, "metadata-v3.json"))

		restored := func(positions string) *diary {
			d, ctx := newDiary(), t.Context()
			state, _ := d.store.Claim(ctx, theLane)
			commit := txn.Commit{Claim: state.Claim, TxID: 1}
			for _, line := range strings.Split(positions, "\n") {
				name, position, _ := strings.Cut(line, "\t")
				commit.Moves = append(commit.Moves, txn.Move{Partition: name, To: []byte(position)})
			}
			tx, _ := d.store.Begin(ctx, commit)
			want(t, "restoring", errors.Join(tx.Commit(ctx), d.store.Save(ctx, state.Claim, txn.OpenBatch{TxID: 2, Metadata: []byte(fixture(t, "metadata-v3.json"))})), nil)
			return d
		}
		d = restored(fixture(t, "time-v1.tsv"))
		mustRun(t, job(d))
		d.wantStory(t, "[201] 25", "[] end?")
		want(t, "refused", d.refused(), []int{21})
		want(t, "sources", stateOf(t, d.store).Sources(), map[string]map[string][]byte{"in": {"a": []byte("3")}, "other": {"b": []byte("3")}})

		for edit, problem := range map[[2]string]string{
			{`{"version":1,"clock"`, `{"version":2,"clock"`}:   `"gale/time" has format version 2`,
			{`{"version":1,"number"`, `{"version":2,"number"`}: `"gale/time/0/a" has format version 2`,
			{`"count"`, `"cont"`}:                              `"gale/time/0/a" is damaged`,
			{`"inputs"`, `"inpts"`}:                            `"gale/with/other" is damaged`,
		} {
			wantError(t, runJob(t, job(restored(strings.Replace(fixture(t, "time-v1.tsv"), edit[0], edit[1], 1)))), problem)
		}
	})
}

func TestTimeThatCannotWork(t *testing.T) {
	slice := txn.FromSlice(upTo(3))
	events := timed(slice)
	for problem, source := range map[string]timedSource{
		"txn.Exact source emit in none":    timed(countTo(3, nil)),
		"is nil; pass one":                 txn.Timed(slice, nil, 0),
		"the lateness is -1s":              txn.Timed(slice, minute, -time.Second),
		"give the timed source to":         timed(txn.Detour(slice, "x", slice, false)),
		"a detour has no time":             txn.Detour(events, "x", events, false),
		"the source is empty":              timed(txn.Source[int]{}),
		"need one lane":                    timed(newMember(newTopic(4, "a", "b"), "a", "b").source()),
		"one that gale uses itself":        timed(newTopic(1, "gale/time").partitioned()),
		"runtime error: integer divide by": txn.Timed(slice, func(n int) time.Time { return minute(1 / (n - 1)) }, 0),
	} {
		bubble(t, problem, func(t *testing.T) { wantError(t, runJob(t, newDiary().job(source)), problem) })
	}
}
