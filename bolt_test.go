package gale_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

func TestLifecycle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := gale.New("top", gale.Parallelism(3), gale.MessageTimeout(time.Minute))
		in := (&feed{n: 1}).addTo(top, "in", gale.Parallelism(1), gale.MessageTimeout(time.Hour))
		var events [3]list[string]
		var prepared atomic.Int32
		gale.AddBolt(top, "b", in.All(), func(task gale.Task) (*fullBolt, error) {
			time.Sleep(time.Duration(task.Index) * time.Second)
			prepared.Add(1)
			log := &events[task.Index]
			log.add(fmt.Sprint("prepare ", task.Topology, " ", task.Component, " ", task.Count, task.ID-task.Index, task.MessageTimeout, task.Logger != nil))
			return &fullBolt{
				manualFunc: func(in tuple, out *output) error {
					log.add(fmt.Sprint("execute, with tasks prepared: ", prepared.Load()))
					out.Ack(in.Anchor)
					time.Sleep(time.Second) // the spout is done long before this call is
					log.add("return")
					return nil
				},
				close: func() error { log.add(fmt.Sprint("close ", task.Context().Err())); return nil },
			}, nil
		})
		run(t, top)
		for i := range events {
			wantSlice(t, "events", events[i].all(), []string{"prepare top b 3 1 1h0m0s true", "execute, with tasks prepared: 3", "return", "close <nil>"})
		}
	})
}

func TestFailedPrepareEndsTheRunBeforeAnyEmit(t *testing.T) {
	for want, prepare := range map[string]func() (*fullBolt, error){
		"boom":            func() (*fullBolt, error) { return nil, errBoom },
		"panic: oops":     func() (*fullBolt, error) { panic("oops") },
		"it returned nil": func() (*fullBolt, error) { return nil, nil },
	} {
		bubble(t, want, func(t *testing.T) {
			top, f, closes := gale.New("t"), &feed{n: 1}, 0
			gale.AddBolt(top, "b", f.addTo(top, "in").Shuffle(), func(task gale.Task) (*fullBolt, error) {
				if task.Index == 1 {
					time.Sleep(time.Second)
					return prepare()
				}
				return &fullBolt{close: func() error { closes++; return nil }}, nil
			}, gale.Parallelism(2))
			wantMention(t, tryRun(t, top), `bolt "b", task 1: prepare: `+want)
			wantEqual(t, "emitted", f.sent, 0)
			wantEqual(t, "closes of the other task", closes, 1)
		})
	}
}

func TestCloseErrorIsReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := gale.New("t")
		gale.AddBolt(top, "b", new(feed).addTo(top, "in").Shuffle(), just(&fullBolt{close: func() error { return errBoom }}))
		wantMention(t, tryRun(t, top), `bolt "b": Close: boom`)
	})
}

func TestAnchoringDecidesWhatAFailureReaches(t *testing.T) {
	for name, c := range map[string]struct {
		anchors       func(held []gale.Anchor) []gale.Anchor
		acked, failed []int
	}{
		"none":      {func([]gale.Anchor) []gale.Anchor { return nil }, []int{0, 1, 2}, nil},
		"untracked": {func([]gale.Anchor) []gale.Anchor { return []gale.Anchor{{}} }, []int{0, 1, 2}, nil},
		"one":       {func(held []gale.Anchor) []gale.Anchor { return held[1:2] }, []int{0, 2}, []int{1}},
		"several":   {func(held []gale.Anchor) []gale.Anchor { return held[1:] }, []int{0}, []int{1, 2}},
		"one twice": {func(held []gale.Anchor) []gale.Anchor { return []gale.Anchor{held[0], {}, held[0]} }, []int{1, 2}, []int{0}},
	} {
		bubble(t, name, func(t *testing.T) {
			top, f := gale.New("t"), &feed{n: 3}
			var held []gale.Anchor
			joined := gale.AddBolt(top, "join", f.addTo(top, "in").Shuffle(), manual(func(in tuple, out *output) error {
				if held = append(held, in.Anchor); len(held) == 3 {
					wantEqual(t, "Emit's error", out.Emit(0, c.anchors(held)...), nil)
					for _, a := range held {
						out.Ack(a)
					}
				}
				return nil
			}))
			gale.AddBasicBolt(top, "last", gale.AddBasicBolt(top, "relay", joined.Shuffle(), relay).Shuffle(), refuse)
			run(t, top)
			f.want(t, c.acked, c.failed)
			wantEqual(t, "children executed", top.Stats().Component("last").Failed, 1)
		})
	}
}

type pairer struct{ waiting map[string]gale.Tuple[string] }

func (p pairer) Execute(_ context.Context, in gale.Tuple[string], out *gale.Output[string]) error {
	other, ok := p.waiting[in.Value]
	if !ok {
		p.waiting[in.Value] = in
		return nil
	}
	sources := []string{in.Source().Component, other.Source().Component}
	slices.Sort(sources)
	err := out.Emit(fmt.Sprint(sources), in.Anchor, other.Anchor)
	out.Ack(in.Anchor)
	out.Ack(other.Anchor)
	return err
}

func TestJoinAcrossSpoutsAndTypes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f, pairs := gale.New("t"), &feed{n: 200}, new(list[string])
		text := func(v int) string { return fmt.Sprint(v) }
		var texts []string
		for v := range 200 {
			texts = append(texts, text(199-v))
		}
		numbers := f.addTo(top, "numbers").ByKey(func(v int) gale.Key { return gale.StringKey(text(v)) })
		words := gale.AddSpout(top, "texts", gale.FromSeq(slices.Values(texts))).ByKey(gale.StringKey)
		joined := gale.AddBolt(top, "join", gale.Merge(gale.Convert(numbers, text), words), func(gale.Task) (pairer, error) {
			return pairer{map[string]gale.Tuple[string]{}}, nil
		}, gale.Parallelism(3))
		gale.AddBasicBolt(top, "out", joined.Shuffle(), gale.Func(func(_ context.Context, pair string, _ *emitter) error {
			time.Sleep(ms)
			wantBetween(t, "acks before the pair is done", f.acks.len(), 0, pairs.len())
			pairs.add(pair)
			return nil
		}))
		run(t, top)
		f.want(t, upTo(200), nil)
		wantSlice(t, "pairs", pairs.all(), slices.Repeat([]string{"[numbers texts]"}, 200))
		wantEqual(t, "texts acked", top.Stats().Component("texts").Acked, 200)
	})
}

func TestSideStreamsSubscribersAndSources(t *testing.T) {
	const odd gale.Side[int] = "odd"
	for name, addSplitter := range map[string]func(*gale.Topology, gale.Input[int]) gale.Stream[int]{
		"basic": func(top *gale.Topology, in gale.Input[int]) gale.Stream[int] {
			return gale.AddBasicBolt(top, "split", in, basic(func(v int, out *emitter) error {
				if v%2 == 1 {
					out = odd.Emitter(out)
				}
				out.Emit(v)
				return nil
			}))
		},
		"manual": func(top *gale.Topology, in gale.Input[int]) gale.Stream[int] {
			return gale.AddBolt(top, "split", in, manual(func(in tuple, out *output) error {
				if in.Value%2 == 1 {
					out = odd.Output(out)
				}
				defer out.Ack(in.Anchor)
				return out.Emit(in.Value, in.Anchor)
			}))
		},
	} {
		bubble(t, name, func(t *testing.T) {
			top, f := gale.New("t"), &feed{n: 4}
			evens, both := new(list[int]), new(list[string])
			split := addSplitter(top, f.addTo(top, "in").Shuffle())
			gale.AddBasicBolt(top, "evens", split.Shuffle(), collect(evens))
			gale.AddBasicBolt(top, "both", gale.Merge(split.Shuffle(), odd.Of(split).Shuffle()), basic(func(v int, out *emitter) error {
				if both.add(fmt.Sprint(v, out.Source())); v == 3 {
					return errBoom
				}
				return nil
			}))
			run(t, top)
			f.want(t, []int{0, 1, 2}, []int{3})
			wantSlice(t, "evens", evens.all(), []int{0, 2})
			wantSlice(t, "both", slices.Sorted(slices.Values(both.all())), []string{"0 {split default 4}", "1 {split odd 4}", "2 {split default 4}", "3 {split odd 4}"})
		})
	}
}

func TestAsyncBolt(t *testing.T) {
	for name, tracked := range map[string]bool{"tracked": true, "untracked": false} {
		bubble(t, name, func(t *testing.T) {
			top, f, seen := gale.New("t"), &feed{n: 200}, new(list[int])
			if !tracked {
				f = once(func(out *spoutOut) {
					for v := range 200 {
						out.EmitUntracked(v)
					}
				})
			}
			var working atomic.Int32
			levels := new(list[int])
			passed := gale.AddBolt(top, "async", f.addTo(top, "in").Shuffle(), async(10, func(in tuple, out *output) error {
				levels.add(int(working.Add(1)))
				time.Sleep(100 * ms)
				working.Add(-1)
				return delayed(0)(in, out)
			}))
			gale.AddBasicBolt(top, "out", passed.Shuffle(), collect(seen))
			wantBetween(t, "run time", run(t, top), 2*time.Second, 2300*ms)
			wantEqual(t, "most at once", slices.Max(levels.all()), 10)
			wantSlice(t, "passed on", sorted(seen.all()), upTo(200))
			if tracked {
				f.want(t, upTo(200), nil)
			}
		})
	}
}

func TestFailFromAnotherGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t"), &feed{n: 1}
		gale.AddBolt(top, "b", f.addTo(top, "in").Shuffle(), async(1, func(in tuple, out *output) error {
			time.Sleep(time.Second)
			out.Fail(in.Anchor, nil)
			return nil
		}))
		run(t, top)
		wantEqual(t, "time to the failure", f.onlyFailure(t).after, time.Second)
		wantMention(t, f.onlyFailure(t).cause, "gave no cause")
	})
}

func TestTuplesOfFailedMessagesDoNotHoldUpTheEndOfARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t"), &feed{n: 2}
		in := f.addTo(top, "in")
		gale.AddBolt(top, "keeper", in.Shuffle(), async(2, func(in tuple, out *output) error {
			if in.Value == 1 {
				out.Ack(in.Anchor)
			}
			return nil
		}))
		gale.AddBasicBolt(top, "judge", in.Shuffle(), basic(func(v int, _ *emitter) error {
			if time.Sleep(2 * time.Second); v == 0 {
				return errBoom
			}
			return nil
		}))
		wantBetween(t, "run time", run(t, top), 4*time.Second, 4100*ms)
	})
}

func TestTupleFoundExpiredGivesUpItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t"), &feed{n: 2}
		in := f.addTo(top, "in")
		gale.AddBasicBolt(top, "judge", in.Shuffle(), basic(func(v int, _ *emitter) error {
			if time.Sleep(ms); v == 0 {
				return errBoom
			}
			return nil
		}))
		gale.AddBolt(top, "b", in.Shuffle(), async(1, func(in tuple, out *output) error {
			if time.Sleep(time.Second); !out.Expired(in.Anchor) {
				out.Ack(in.Anchor)
			}
			return nil
		}))
		wantEqual(t, "run time", run(t, top), 2*time.Second)
		f.want(t, []int{1}, []int{0})
	})
}

func TestTicks(t *testing.T) {
	for name, c := range map[string]struct {
		options []gale.BoltOption
		want    int
	}{
		"default": {nil, 10},
		"set":     {[]gale.BoltOption{gale.TickEvery(3 * time.Second)}, 3},
		"off":     {[]gale.BoltOption{gale.TickEvery(0)}, 0},
		"longest": {[]gale.BoltOption{gale.TickEvery(1<<63 - 1)}, 0},
	} {
		bubble(t, name, func(t *testing.T) {
			top, seen := gale.New("t"), new(list[int])
			ticks := gale.AddBolt(top, "b", fromValues(nil).addTo(top, "in").Shuffle(), func(gale.Task) (*fullBolt, error) {
				time.Sleep(ms)
				return &fullBolt{tick: func(out *output) error { return out.Emit(1) }}, nil
			}, c.options...)
			gale.AddBasicBolt(top, "out", ticks.Shuffle(), collect(seen))
			start(t, top)
			pass(10*time.Second + ms)
			wantEqual(t, "ticks", seen.len(), c.want)
		})
	}
}

type tickingRelay struct {
	emits int
	ticks *list[time.Time]
}

func (r tickingRelay) Execute(_ context.Context, v int, out *emitter) error {
	time.Sleep(20 * ms)
	for range r.emits {
		out.Emit(v)
	}
	return nil
}

func (r tickingRelay) Tick(context.Context, *emitter) error { r.ticks.add(time.Now()); return nil }

func TestTicksKeepComingUnderLoad(t *testing.T) {
	for _, emits := range []int{0, 1, 50} {
		bubble(t, fmt.Sprint(emits, " emits a call"), func(t *testing.T) {
			top, ticks := gale.New("t"), new(list[time.Time])
			many := gale.AddBasicBolt(top, "many", (&feed{n: 1}).addTo(top, "in").Shuffle(), fanOut(500))
			ticked := gale.AddBasicBolt(top, "b", many.Shuffle(), just(tickingRelay{emits, ticks}), gale.TickEvery(100*ms))
			gale.AddBasicBolt(top, "out", ticked.Shuffle(), discard)
			run(t, top)
			wantBetween(t, "ticks in 10 s", ticks.len(), 99, 100)
		})
	}
}

func TestTickErrorFailsWhatIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t"), &feed{n: 3}
		gale.AddBolt(top, "b", f.addTo(top, "in").Shuffle(), just(&fullBolt{
			manualFunc: func(tuple, *output) error { return nil },
			tick:       func(*output) error { return errBoom },
		}))
		wantEqual(t, "run time", run(t, top), time.Second)
		f.want(t, nil, upTo(3))
	})
}

func TestSetDefaultYieldsToTheUser(t *testing.T) {
	for want, options := range map[int][]gale.TopologyOption{5: nil, 2: {gale.TickEvery(5 * time.Second)}} {
		bubble(t, fmt.Sprint(want, " ticks"), func(t *testing.T) {
			top, ticks := gale.New("t", options...), new(list[time.Time])
			gale.AddBasicBolt(top, "b", fromValues(nil).addTo(top, "in").Shuffle(), func(task gale.Task) (tickingRelay, error) {
				task.SetDefault(gale.TickEvery(2 * time.Second))
				return tickingRelay{ticks: ticks}, nil
			})
			start(t, top)
			pass(10 * time.Second)
			wantEqual(t, "ticks", ticks.len(), want)
		})
	}
}

func TestSetDefaultRefusesWhatItCannotSet(t *testing.T) {
	top := gale.New("t")
	gale.AddSpout(top, "in", func(task gale.Task) (*feed, error) {
		task.SetDefault(gale.MaxPending(1))
		return new(feed), nil
	})
	wantMention(t, tryRun(t, top), `spout "in": prepare: SetDefault takes only`)
}

func TestHandMadeTaskWorks(t *testing.T) {
	var task gale.Task
	task.SetDefault(gale.TickEvery(time.Second))
	task.ReportError(errors.New("unheard"))
	task.SetOutage(errBoom)
	task.SetGauge("g", 1)
	wantEqual(t, "context's error", task.Context().Err(), nil)
	wantEqual(t, "components", len(task.Plan().Components), 0)
}
