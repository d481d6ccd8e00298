package multilang_test

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/multilang"
)

func python(t *testing.T, component string) []string {
	t.Helper()
	program, err := testservice.Python()
	testservice.Require(t, err)
	return []string{program, "testdata/components.py", component}
}

func TestPystormSpoutAndStreamparseBolt(t *testing.T) {
	t.Parallel()
	type number struct {
		N    int64
		Text string
	}
	const count, direct = 100, gale.Side[int64]("direct")
	topology := quiet()
	numbers := gale.AddSpout(topology, "numbers", multilang.Spout[number](python(t, "Numbers"),
		multilang.Config(map[string]any{"count": count}), multilang.Finite()))
	routed := gale.AddBolt(topology, "route", numbers.Shuffle(), multilang.Bolt[number, number](
		[]string{python(t, "")[0], "-B", "-m", "streamparse.run", "components.Route"}, multilang.Dir("testdata"), multilang.Stream(direct, "n")))
	out := galetest.Collect(topology, "out", routed)
	matches := galetest.Collect(topology, "matches", gale.AddBasicBolt(topology, "direct", direct.Of(routed).Direct(),
		func(task gale.Task) (gale.BasicBolt[int64, bool], error) {
			return gale.Func(func(_ context.Context, n int64, out *gale.Emitter[bool]) error {
				out.Emit(int(n%2) == task.Index)
				return nil
			})(task)
		}, gale.Parallelism(2)))
	galetest.Run(t, topology, patient)

	var want []number
	for i := range int64(count) {
		want = append(want, number{math.MaxInt64 - i, "NAÏVE 日本語 😀"})
	}
	out.Want(t, want...)
	matches.Want(t, slices.Repeat([]bool{true}, count)...)
	stats := topology.Stats()
	if spout := stats.Component("numbers"); spout.Acked != count || spout.Failed != count/5 || len(spout.Errors) > 0 {
		t.Errorf("the spout has %d acked, %d failed and the errors %v", spout.Acked, spout.Failed, spout.Errors)
	}
	wantIn(t, stats.Component("route").Gauges, "seen:20")
}

func TestPystormBatchingBolt(t *testing.T) {
	t.Parallel()
	feed, topology := galetest.NewFeed(numbered(1000)...), quiet()
	out := galetest.Collect(topology, "out", gale.AddBolt(topology, "batch", gale.AddSpout(topology, "in", feed.Spout).Shuffle(),
		multilang.Bolt[string, int](python(t, "Batch")), gale.TickEvery(50*time.Millisecond)))
	galetest.Run(t, topology, patient)
	sum := 0
	for _, size := range out.Values() {
		sum += size
	}
	if feed.WantFailed(t); sum != 1000 {
		t.Errorf("the batches are %v", out.Values())
	}
}

func TestPystormException(t *testing.T) {
	t.Parallel()
	var dead []gale.DeadLetter
	topology := quiet(gale.MaxPending(100), gale.Retry(gale.RetryPolicy{Attempts: 1}), gale.DeadLetters(func(_ context.Context, letter gale.DeadLetter) error {
		dead = append(dead, letter)
		return nil
	}))
	in := gale.AddSpout(topology, "in", galetest.NewFeed(slices.Insert(numbered(60), 30, "poison")...).Spout)
	out := galetest.Collect(topology, "out", gale.AddBolt(topology, "child", in.Shuffle(), multilang.Bolt[string, string](python(t, "Poisoned"))))
	galetest.Run(t, topology, patient)
	if out.Want(t, numbered(60)...); len(dead) != 1 {
		t.Fatalf("the dead letters are %v", dead)
	}
	wantIn(t, dead[0].Cause, "ValueError: cannot digest this")
}
