package gale_test

import (
	"context"
	"io"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/gale/gale"
)

// burst is a spout that emits 0 to n-1 in one call.
func burst(n int) *feed {
	var f *feed
	f = once(func(out *spoutOut) {
		for v := range n {
			f.emit(out, v)
		}
	})
	return f
}

func TestPartFilledChunkLeavesWhenItsTaskGoesIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, values, seen := gale.New("t", gale.MaxPending(1000)), make(chan int, 101), new(list[int])
		for v := range 101 {
			values <- v
		}
		f := fromValues(values)
		gale.AddBasicBolt(top, "out", gale.AddBasicBolt(top, "relay", f.addTo(top, "in").Shuffle(), relay).Shuffle(), collect(seen))
		start(t, top)
		pass(0)
		wantSlice(t, "arrived with no time passing", seen.all(), upTo(101))
		f.want(t, upTo(101), nil)
	})
}

func TestPartFilledChunkLeavesSoonWhenItsTaskIsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f, began, arrived := gale.New("t"), burst(10_000), time.Now(), 0
		rare := gale.AddBasicBolt(top, "busy", f.addTo(top, "in").Shuffle(), basic(func(v int, out *emitter) error {
			if time.Sleep(10 * time.Microsecond); v < 50 || v%1000 == 0 {
				out.Emit(int(time.Since(began) / time.Microsecond))
			}
			return nil
		}))
		gale.AddBasicBolt(top, "out", rare.Shuffle(), basic(func(sent int, _ *emitter) error {
			arrived++
			wantBetween(t, "delay", time.Since(began)-time.Duration(sent)*time.Microsecond, 0, 5*ms)
			return nil
		}))
		run(t, top)
		wantEqual(t, "arrived", arrived, 59)
		for _, ack := range f.acks.all() {
			wantBetween(t, "the ack's delay", ack.after-time.Duration(ack.id+1)*10*time.Microsecond, 0, 5*ms)
		}
	})
}

func TestSlowTaskSendsEachEmitAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, seen := gale.New("t"), new(list[int])
		out := gale.AddBasicBolt(top, "slow", burst(100).addTo(top, "in").Shuffle(), basic(func(v int, out *emitter) error {
			if out.Emit(v); v >= 50 {
				time.Sleep(time.Microsecond)
				if v > 50 {
					wantEqual(t, "arrived", seen.len(), v+1)
				}
				time.Sleep(20 * ms)
			}
			return nil
		}))
		gale.AddBasicBolt(top, "out", out.Shuffle(), collect(seen))
		run(t, top)
	})
}

func TestWhatCameBeforeASuddenBlockStillLeaves(t *testing.T) {
	block := func(v int) {
		if v == 500 {
			time.Sleep(time.Second)
		}
	}
	for name, addBolt := range map[string]func(*gale.Topology, gale.Input[int]) gale.Stream[int]{
		"basic": func(top *gale.Topology, in gale.Input[int]) gale.Stream[int] {
			return gale.AddBasicBolt(top, "b", in, basic(func(v int, out *emitter) error { out.Emit(v); block(v); return nil }))
		},
		"manual": func(top *gale.Topology, in gale.Input[int]) gale.Stream[int] {
			return gale.AddBolt(top, "b", in, manual(func(in tuple, out *output) error {
				defer out.Ack(in.Anchor)
				defer block(in.Value)
				return out.Emit(in.Value, in.Anchor)
			}))
		},
	} {
		bubble(t, name, func(t *testing.T) {
			top, f, seen := gale.New("t"), burst(1000), new(list[int])
			gale.AddBasicBolt(top, "out", addBolt(top, f.addTo(top, "in").Shuffle()).Shuffle(), collect(seen))
			start(t, top)
			pass(5 * ms)
			wantSlice(t, "arrived during the block", seen.all(), upTo(501))
			f.want(t, upTo(500), nil)
			pass(time.Second)
			wantSlice(t, "arrived in all", seen.all(), upTo(1000))
			f.want(t, upTo(1000), nil)
		})
	}
	bubble(t, "spout", func(t *testing.T) {
		top, seen := gale.New("t"), new(list[int])
		in := once(func(out *spoutOut) {
			for v := range 1000 {
				out.Emit(v, v)
				block(v)
			}
		}).addTo(top, "in")
		gale.AddBasicBolt(top, "out", in.Shuffle(), collect(seen))
		start(t, top)
		pass(5 * ms)
		wantSlice(t, "arrived during the block", seen.all(), upTo(501))
	})
	bubble(t, "an ack in the call that blocks", func(t *testing.T) {
		top, f := gale.New("t"), &feed{n: 1}
		gale.AddBolt(top, "b", f.addTo(top, "in").Shuffle(), manual(func(in tuple, out *output) error {
			out.Ack(in.Anchor)
			block(500)
			return nil
		}))
		start(t, top)
		pass(5 * ms)
		f.want(t, []int{0}, nil)
	})
}

func TestFlushLetsACallWaitOnItsOwnEmits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, firstEcho, secondEcho := gale.New("t"), make(chan int), make(chan int)
		first := gale.AddBasicBolt(top, "basic", burst(100).addTo(top, "in").Shuffle(), basic(func(v int, out *emitter) error {
			out.Emit(v)
			out.Flush()
			<-firstEcho
			return nil
		}))
		second := gale.AddBolt(top, "manual", first.Shuffle(), manual(func(in tuple, out *output) error {
			_ = out.Emit(in.Value, in.Anchor)
			out.Ack(in.Anchor)
			out.Flush()
			firstEcho <- <-secondEcho
			return nil
		}))
		gale.AddBasicBolt(top, "echo", second.Shuffle(), basic(func(v int, _ *emitter) error { secondEcho <- v; return nil }))
		wantEqual(t, "run time", run(t, top), 0)
	})
}

func TestEightMessagesOnEightSlowTasksRunSideBySide(t *testing.T) {
	for name, source := range map[string]func(*gale.Topology) gale.Stream[int]{
		"one per call": func(top *gale.Topology) gale.Stream[int] { return (&feed{n: 8}).addTo(top, "in") },
		"in one call":  func(top *gale.Topology) gale.Stream[int] { return burst(8).addTo(top, "in") },
		"from a bolt": func(top *gale.Topology) gale.Stream[int] {
			return gale.AddBasicBolt(top, "eight", burst(1).addTo(top, "in").Shuffle(), fanOut(8))
		},
	} {
		bubble(t, name, func(t *testing.T) {
			top := gale.New("t")
			gale.AddBasicBolt(top, "b", source(top).Shuffle(), sleeper(time.Second), gale.Parallelism(8))
			wantEqual(t, "run time", run(t, top), time.Second)
		})
	}
	bubble(t, "after a spell of quick ones", func(t *testing.T) {
		top, values := gale.New("t", gale.MaxPending(10_000)), make(chan int, 5000)
		f := fromValues(values)
		gale.AddBasicBolt(top, "b", f.addTo(top, "in").Shuffle(), basic(func(v int, _ *emitter) error {
			if v >= 5000 {
				time.Sleep(time.Second)
			}
			return nil
		}), gale.Parallelism(8))
		start(t, top)
		for v := range 5008 {
			if v == 5000 {
				pass(time.Second)
			}
			values <- v
		}
		pass(1200 * ms)
		f.want(t, upTo(5008), nil)
	})
}

type blob [64]byte

// blobs emits 3000 pointers, each as its own id, and then waits.
type blobs struct{ made *list[weak.Pointer[blob]] }

func (b blobs) Read(ctx context.Context) (*blob, *blob, error) {
	if b.made.len() == 3000 {
		<-ctx.Done()
		return nil, nil, io.EOF
	}
	v := new(blob)
	b.made.add(weak.Make(v))
	return v, v, nil
}

func (blobs) Ack(*blob)         {}
func (blobs) Fail(*blob, error) {}

type blobRelay struct{}

func (blobRelay) Execute(_ context.Context, in gale.Tuple[*blob], out *gale.Output[*blob]) error {
	defer out.Ack(in.Anchor)
	return out.Emit(in.Value, in.Anchor)
}

func TestReusedSlicesKeepNoValuesAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, made, calls := gale.New("t"), new(list[weak.Pointer[blob]]), 0
		in := gale.AddSpout(top, "in", gale.Blocking(just(blobs{made})))
		passed := gale.AddBasicBolt(top, "basic", in.Shuffle(), gale.Func(func(_ context.Context, v *blob, out *gale.Emitter[*blob]) error {
			out.Emit(v)
			switch calls++; calls % 500 {
			case 0:
				time.Sleep(10 * ms) // the watchdog copies out
			case 250:
				return errBoom // and a retry holds the value
			}
			return nil
		}))
		gale.AddBolt(top, "last", gale.AddBolt(top, "manual", passed.All(), just(blobRelay{}), gale.Parallelism(2)).Shuffle(), just(blobRelay{}))
		start(t, top)
		pass(time.Minute)
		wantEqual(t, "acked", top.Stats().Component("in").Acked, 3000)
		runtime.GC()
		alive := 0
		for _, p := range made.all() {
			if p.Value() != nil {
				alive++
			}
		}
		wantEqual(t, "values alive", alive, 0)
	})
}
