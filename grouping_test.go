package gale_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

const tasks = 4

func intKey(v int) gale.Key { return gale.IntKey(int64(v)) }

// spread sends 0 to n-1 to four tasks, checks that each got its share in order, and returns the shares.
func spread(t *testing.T, n int, group func(gale.Stream[int]) gale.Input[int]) (shares [tasks][]int) {
	top, f := gale.New("t"), &feed{n: n}
	gale.AddBasicBolt(top, "b", group(f.addTo(top, "in")), perTask(func(task gale.Task, v int, _ *emitter) error {
		shares[task.Index] = append(shares[task.Index], v)
		return nil
	}), gale.Parallelism(tasks))
	run(t, top)
	f.want(t, upTo(n), nil)
	for _, share := range shares {
		wantSlice(t, "order", share, sorted(share))
	}
	return shares
}

func TestGroupingsChooseTheirTasks(t *testing.T) {
	type stream = gale.Stream[int]
	for name, c := range map[string]struct {
		group func(stream) gale.Input[int]
		gets  func(task, v int) bool
	}{
		"by key": {func(s stream) gale.Input[int] { return s.ByKey(intKey) }, func(task, v int) bool { return intKey(v).Owner(tasks) == task }},
		"global": {stream.Global, func(task, _ int) bool { return task == 0 }},
		"all":    {stream.All, func(int, int) bool { return true }},
		"custom": {func(s stream) gale.Input[int] {
			return s.Custom(func(_ gale.Task, ids []int) func(int) []int { return func(v int) []int { return ids[:v%5] } })
		}, func(task, v int) bool { return task < v%5 }},
	} {
		bubble(t, name, func(t *testing.T) {
			for task, share := range spread(t, 5000, c.group) {
				wantSlice(t, "share", share, slices.DeleteFunc(upTo(5000), func(v int) bool { return !c.gets(task, v) }))
			}
		})
	}
}

func TestShuffleSendsEachTupleOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shares := spread(t, 5000, gale.Stream[int].Shuffle)
		wantSlice(t, "all shares", sorted(slices.Concat(shares[:]...)), upTo(5000))
	})
}

func TestShuffleFavoursTheLessLoaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := gale.New("t")
		gale.AddBasicBolt(top, "b", (&feed{n: 2100}).addTo(top, "in").Shuffle(), perTask(func(task gale.Task, _ int, _ *emitter) error {
			time.Sleep([]time.Duration{ms, ms, 10 * ms}[task.Index])
			return nil
		}), gale.Parallelism(3))
		wantBetween(t, "run time, ideally 1s", run(t, top), time.Second, 1200*ms)
		wantBetween(t, "the slow task's share", top.Stats().Component("b").Tasks[2].Acked, 50, 120)
	})
}

func TestPartialKeySplitsAHotKeyOverTwoTasks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		for _, share := range spread(t, 1000, func(s gale.Stream[int]) gale.Input[int] {
			return s.PartialKey(func(int) gale.Key { return gale.StringKey("hot") })
		}) {
			sizes = append(sizes, len(share))
		}
		wantSlice(t, "shares", sorted(sizes), []int{0, 0, 500, 500})
	})
}

func TestDirect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Task ids go by name: a has 1 and 2, b 3 and 4, c 5 and 6.
		top, got := gale.New("t", gale.Parallelism(2)), new(list[int])
		f := once(func(out *spoutOut) {
			for v := range 8 {
				out.To(1+v%2).Emit(v, v)
			}
		})
		a := gale.AddBasicBolt(top, "a", f.addTo(top, "in", gale.Parallelism(1)).Direct(), perTask(func(task gale.Task, v int, out *emitter) error {
			wantEqual(t, "a's task", task.Index, v%2)
			wantSlice(t, "targets", out.To(3+v/2%2).EmitTargets(v), []int{3 + v/2%2})
			return nil
		}))
		b := gale.AddBolt(top, "b", a.Direct(), func(task gale.Task) (manualFunc, error) {
			return func(in tuple, out *output) error {
				wantEqual(t, "b's task", task.Index, in.Value/2%2)
				defer out.Ack(in.Anchor)
				return out.To(5+in.Value/4).Emit(in.Value, in.Anchor)
			}, nil
		})
		gale.AddBasicBolt(top, "c", gale.Convert(b.Direct(), func(v int) int { return -v }), perTask(func(task gale.Task, v int, _ *emitter) error {
			wantEqual(t, "c's task", task.Index, -v/4)
			got.add(-v)
			return nil
		}))
		run(t, top)
		f.want(t, upTo(8), nil)
		wantSlice(t, "arrived", sorted(got.all()), upTo(8))
	})
}

func TestDirectEmitToANonSubscriberIsReportedAndDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t"), once(func(out *spoutOut) { out.To(99).Emit(0, 0) })
		gale.AddBasicBolt(top, "b", f.addTo(top, "in").Direct(), refuse)
		run(t, top)
		f.want(t, []int{0}, nil)
		wantSlice(t, "reported", reported(top, "in"), []string{`task 99 does not subscribe to stream "default"; tuples sent to it are dropped`})
	})
}

func TestOrderHoldsAcrossStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const thirds gale.Side[int] = "thirds"
		streamOf := func(v int) string { return []string{"thirds", "default", "default"}[v%3] }
		top, basicGot, manualGot := gale.New("t"), new(list[int]), new(list[int])
		main := gale.AddBasicBolt(top, "split", (&feed{n: 3}).addTo(top, "in").Shuffle(), basic(func(v int, out *emitter) error {
			for i := v * 300; i < v*300+300; i++ {
				if gale.Side[int](streamOf(i)).Emitter(out).Emit(i); i%100 == 50 {
					time.Sleep(10 * ms)
				}
			}
			return nil
		}))
		both := gale.Merge(main.Shuffle(), gale.Convert(thirds.Of(main).Global(), func(v int) int { return v }))
		gale.AddBasicBolt(top, "basic", both, basic(func(v int, out *emitter) error {
			wantEqual(t, "stream", out.Source().Stream, streamOf(v))
			basicGot.add(v)
			return nil
		}))
		gale.AddBolt(top, "manual", both, manual(func(in tuple, out *output) error {
			wantEqual(t, "stream", in.Source().Stream, streamOf(in.Value))
			manualGot.add(in.Value)
			out.Ack(in.Anchor)
			return nil
		}))
		run(t, top)
		wantSlice(t, "the BasicBolt's order", basicGot.all(), upTo(900))
		wantSlice(t, "the Bolt's order", manualGot.all(), upTo(900))
		for _, e := range top.Stats().Edges[1:] {
			wantEqual(t, "sent on "+e.Stream, e.Sent, map[string]int64{"default": 600, "thirds": 300}[e.Stream])
		}
	})
}

// In real time, with stalls, so that the watchdog's cuts mix with the tasks' own.
func TestOrderHoldsBetweenAnyTwoTasks(t *testing.T) {
	const messages, children = 3000, 40
	top, f := gale.New("t", gale.Parallelism(3), gale.MessageTimeout(0)), &feed{n: messages}
	numbered := gale.AddBasicBolt(top, "number", f.addTo(top, "in", gale.Parallelism(1)).Shuffle(), func(task gale.Task) (gale.BasicBolt[int, int], error) {
		n := 0
		return basic(func(v int, out *emitter) error {
			for i := range children {
				if n++; v%100 == 99 && i == children/2 {
					time.Sleep(6 * ms)
				}
				out.Emit(n)
			}
			return nil
		})(task)
	})
	inputs := map[string]gale.Input[int]{"shuffle": numbered.Shuffle(), "key": numbered.ByKey(intKey), "partial": numbered.PartialKey(intKey)}
	for name, in := range inputs {
		gale.AddBasicBolt(top, name, in, func(task gale.Task) (gale.BasicBolt[int, int], error) {
			last := map[int]int{}
			return basic(func(v int, out *emitter) error {
				if v <= last[out.Source().Task] {
					return errBoom
				}
				last[out.Source().Task] = v
				return nil
			})(task)
		})
	}
	run(t, top)
	f.want(t, upTo(messages), nil)
	for name := range inputs {
		wantEqual(t, "tuples in "+name, top.Stats().Component(name).Acked, messages*children)
	}
}
