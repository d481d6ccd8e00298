package gale_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

func TestDrainGoesUpstreamFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f, order, seen := gale.New("t"), &feed{n: 100}, new(list[string]), new(list[int])
		noting := func(task gale.Task) (*fullBolt, error) {
			b, _ := hoarder(task)
			drain := b.drain
			b.drain = func(out *output) error {
				time.Sleep(time.Duration(task.Index+1) * ms)
				order.add(task.Component)
				return drain(out)
			}
			return b, nil
		}
		in := f.addTo(top, "in")
		first := gale.AddBolt(top, "first", in.Shuffle(), noting, gale.Parallelism(2))
		between := gale.AddBasicBolt(top, "between", first.Shuffle(), relay)
		second := gale.AddBolt(top, "second", gale.Merge(in.Shuffle(), between.Shuffle()), noting, gale.Parallelism(2))
		gale.AddBasicBolt(top, "out", second.Shuffle(), collect(seen))
		wantBetween(t, "run time", run(t, top), 0, 100*ms)
		wantSlice(t, "drains", order.all(), []string{"first", "first", "second", "second"})
		f.want(t, upTo(100), nil)
		wantEqual(t, "tuples out", seen.len(), 200)
	})
}

func TestDrainComesAgainAfterReplays(t *testing.T) {
	for _, replayer := range []string{"spout", "engine"} {
		for _, upstream := range []string{"relay", "async", "hoarder"} {
			bubble(t, replayer+" behind "+upstream, func(t *testing.T) {
				top, f := gale.New("t"), &feed{n: 50, replay: replayer == "spout"}
				var options []gale.SpoutOption
				if !f.replay {
					options = append(options, gale.Retry(gale.RetryPolicy{}))
				}
				in := f.addTo(top, "in", options...)
				switch upstream {
				case "relay":
					in = gale.AddBasicBolt(top, upstream, in.Shuffle(), relay)
				case "async":
					in = gale.AddBolt(top, upstream, in.Shuffle(), async(20, delayed(100*ms)))
				case "hoarder":
					in = gale.AddBolt(top, upstream, in.Shuffle(), hoarder)
				}
				held := gale.AddBolt(top, "held", in.Shuffle(), hoarder, gale.Parallelism(2))
				once := gale.AddBasicBolt(top, "fails once", held.Shuffle(), failFirstTry())
				gale.AddBasicBolt(top, "fails again", once.Shuffle(), failFirstTry())
				wantBetween(t, "run time", run(t, top), 0, 3*time.Second)
				wantSlice(t, "acked", ids(f.acks.all()), upTo(50))
				wantEqual(t, "failures", top.Stats().Component("in").Failed, 100)
			})
		}
	}
}

func TestDrainWaitsForEverySpoutThatFeedsTheBolt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f, late := gale.New("t"), &feed{n: 3}, make(chan int)
		fromValues(nil).addTo(top, "unrelated and endless")
		in := gale.Merge(f.addTo(top, "early").Shuffle(), gale.AddSpout(top, "late", gale.FromChan(late)).Shuffle())
		gale.AddBolt(top, "b", in, hoarder)
		start(t, top)
		pass(time.Second)
		f.want(t, nil, nil)
		close(late)
		pass(0)
		f.want(t, upTo(3), nil)
	})
}

// summer is a BasicBolt that emits its total when input runs dry.
type summer struct{ sum int }

func (s *summer) Execute(_ context.Context, v int, _ *emitter) error { s.sum += v; return nil }

func (s *summer) Drain(_ context.Context, out *emitter) error {
	out.Emit(s.sum)
	s.sum = 0
	return nil
}

func TestWhatDrainEmitsIsProcessed(t *testing.T) {
	for n, want := range map[int]int{0: 0, 100: 4950} {
		synctest.Test(t, func(t *testing.T) {
			top, totals := gale.New("t"), new(list[int])
			newSummer := func(gale.Task) (*summer, error) { return new(summer), nil }
			parts := gale.AddBasicBolt(top, "parts", (&feed{n: n}).addTo(top, "in").Shuffle(), newSummer, gale.Parallelism(3))
			gale.AddBasicBolt(top, "out", gale.AddBasicBolt(top, "total", parts.Global(), newSummer).Shuffle(), collect(totals))
			run(t, top)
			wantSlice(t, "totals", totals.all(), []int{want})
		})
	}
}

func TestDrainError(t *testing.T) {
	failing := func(execute manualFunc) func(gale.Task) (*fullBolt, error) {
		return just(&fullBolt{manualFunc: execute, drain: func(*output) error { return errBoom }})
	}
	bubble(t, "fails what is held", func(t *testing.T) {
		top, f := gale.New("t"), &feed{n: 3}
		gale.AddBolt(top, "b", f.addTo(top, "in").Shuffle(), failing(func(tuple, *output) error { return nil }))
		wantBetween(t, "run time", run(t, top), 0, 100*ms)
		f.want(t, nil, upTo(3))
	})
	bubble(t, "is otherwise returned", func(t *testing.T) {
		top := gale.New("t")
		gale.AddBolt(top, "b", gale.AddSpout(top, "in", gale.FromSeq(slices.Values(upTo(3)))).Shuffle(), failing(delayed(0)))
		wantMention(t, tryRun(t, top), `bolt "b": Drain: boom`)
	})
}

func TestWhatDrainEmitsIsRetriedOrReportedLost(t *testing.T) {
	failTimes := func(n int, cause error) func(tuple, *output) error {
		return func(in tuple, out *output) error {
			if n--; n >= 0 {
				return cause
			}
			out.Ack(in.Anchor)
			return nil
		}
	}
	for name, c := range map[string]struct {
		save manualFunc
		lost string
	}{
		"fails twice":    {failTimes(2, errBoom), ""},
		"long outage":    {failTimes(100, gale.Outage(errBoom)), ""},
		"always fails":   {failTimes(6, errBoom), `bolt "save": boom`},
		"is refused":     {failTimes(1, gale.Permanent(errBoom)), `bolt "save": boom`},
		"is never acked": {failTimes(1, nil), `bolt "save": it never acked`},
	} {
		bubble(t, name, func(t *testing.T) {
			top := gale.New("t")
			totals := gale.AddBasicBolt(top, "total", (&feed{n: 10}).addTo(top, "in").Shuffle(), just(new(summer)))
			gale.AddBolt(top, "save", gale.AddBasicBolt(top, "relay", totals.Shuffle(), relay).Shuffle(), manual(c.save))
			if c.lost == "" {
				run(t, top)
				wantEqual(t, "saved", top.Stats().Component("save").Acked, 1)
				return
			}
			err := tryRun(t, top)
			wantIs(t, err, gale.ErrLost)
			wantMention(t, err, c.lost)
		})
	}
}

func TestStopBeforeDrainIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, values := gale.New("t", gale.DrainTimeout(time.Second)), make(chan int, 1)
		values <- 1
		slow := gale.AddBolt(top, "slow", fromValues(values).addTo(top, "in").Shuffle(), just(&fullBolt{
			manualFunc: delayed(0),
			drain:      func(*output) error { time.Sleep(1500 * ms); return nil },
		}))
		gale.AddBasicBolt(top, "total", slow.Shuffle(), just(new(summer)))
		stop := start(t, top)
		pass(time.Second)
		err := stop()
		wantIs(t, err, gale.ErrStopped)
		wantMention(t, err, `bolt "total": the run stopped before Drain`)
	})
}
