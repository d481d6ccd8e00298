package gale_test

import (
	"context"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

// reader is a BlockingSpout.
type reader struct {
	feed
	read  func(ctx context.Context, call int) (int, error)
	calls int
	close func()
}

func (r *reader) Read(ctx context.Context) (int, int, error) {
	r.calls++
	v, err := r.read(ctx, r.calls)
	return v, v, err
}

func (r *reader) Close() error {
	if r.close != nil {
		r.close()
	}
	return nil
}

func TestBlockedReadDelaysNeitherTuplesNorAcks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, seen := gale.New("t"), new(list[int])
		r := &reader{read: func(ctx context.Context, call int) (int, error) {
			if call <= 100 {
				return call - 1, nil
			}
			<-ctx.Done()
			return 0, ctx.Err()
		}}
		gale.AddBasicBolt(top, "b", gale.AddSpout(top, "in", gale.Blocking(just(r))).Shuffle(), collect(seen))
		stop := start(t, top)
		pass(0)
		wantSlice(t, "executed", seen.all(), upTo(100))
		r.want(t, upTo(100), nil)
		wantEqual(t, "Run's error", stop(), context.Canceled)
	})
}

func TestCloseUnblocksARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, socket := gale.New("t"), make(chan int)
		gale.AddSpout(top, "in", gale.Blocking(just(&reader{
			read:  func(context.Context, int) (int, error) { <-socket; return 0, io.ErrClosedPipe },
			close: func() { close(socket) },
		})))
		stop := start(t, top)
		pass(time.Second)
		wantEqual(t, "Run's error", stop(), context.Canceled)
	})
}

func TestReadErrors(t *testing.T) {
	for name, c := range map[string]struct {
		fault func() error
		acked []int
		want  string
	}{
		"an outage is waited out": {func() error { return gale.Outage(errBoom) }, []int{1, 3}, ""},
		"an error ends the run":   {func() error { return errBoom }, []int{1}, "boom"},
		"so does a panic":         {func() error { panic("oops") }, []int{1}, "panic: oops"},
	} {
		bubble(t, name, func(t *testing.T) {
			top := gale.New("t")
			r := &reader{read: func(_ context.Context, call int) (int, error) {
				switch call {
				case 2:
					return 0, c.fault()
				case 4:
					return 0, io.EOF
				}
				return call, nil
			}}
			gale.AddSpout(top, "in", gale.Blocking(just(r)))
			if err := tryRun(t, top); c.want == "" {
				wantEqual(t, "Run's error", err, nil)
			} else {
				wantMention(t, err, `spout "in"`, c.want)
			}
			r.want(t, c.acked, nil)
		})
	}
}

func TestFromChanSharesTheChannelAndRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, values, seen := gale.New("t"), make(chan int), new(list[int])
		go func() {
			for v := range 500 {
				values <- v
			}
			close(values)
		}()
		in := gale.AddSpout(top, "in", gale.FromChan(values), gale.Parallelism(3))
		gale.AddBasicBolt(top, "seen", gale.AddBasicBolt(top, "flaky", in.Shuffle(), failFirstTry()).Shuffle(), collect(seen))
		run(t, top)
		wantSlice(t, "processed", sorted(seen.all()), upTo(500))
	})
}

// failFirstTry is for one task. It passes each value on from its second try.
func failFirstTry() func(gale.Task) (gale.BasicBolt[int, int], error) {
	tried := map[int]bool{}
	return basic(func(v int, out *emitter) error {
		if !tried[v] {
			tried[v] = true
			return errBoom
		}
		out.Emit(v)
		return nil
	})
}

func TestBlockingSourceKeepsToThePendingLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, seen, peak := gale.New("t"), new(list[int]), int64(0)
		in := gale.AddSpout(top, "in", gale.FromSeq(slices.Values(upTo(100))), gale.MaxPending(10))
		gale.AddBasicBolt(top, "b", in.Shuffle(), basic(func(v int, _ *emitter) error {
			time.Sleep(10 * ms)
			peak = max(peak, top.Stats().Component("in").Pending)
			seen.add(v)
			return nil
		}))
		run(t, top)
		wantEqual(t, "most pending", peak, 10)
		wantSlice(t, "executed", seen.all(), upTo(100))
	})
}

func TestNothingTakenFromAChannelIsLostAtAStop(t *testing.T) {
	for name, abort := range map[string]bool{"deadline": false, "abort": true} {
		bubble(t, name, func(t *testing.T) {
			values, done, letters := make(chan int, 100), new(list[int]), new(list[gale.DeadLetter])
			for v := range 100 {
				values <- v
			}
			top := gale.New("t", gale.DrainTimeout(1500*ms), gale.MaxPending(5), deadLetters(letters))
			gale.AddBasicBolt(top, "b", gale.AddSpout(top, "in", gale.FromChan(values)).Shuffle(), basic(func(v int, out *emitter) error {
				time.Sleep(400 * ms)
				if abort && v == 1 {
					gale.Side[int]("undeclared").Emitter(out).Emit(v)
				}
				done.add(v)
				return nil
			}))
			stop := start(t, top)
			pass(time.Second)
			wantIs(t, stop(), gale.ErrStopped)
			accounted := done.all()
			for _, letter := range letters.all() {
				accounted = append(accounted, letter.Value.(int))
				wantIs(t, letter.Cause, gale.ErrStopped)
			}
			wantSlice(t, "processed or dead-lettered", slices.Compact(sorted(accounted)), upTo(100-len(values)))
		})
	}
}

func TestMemorySourcesRefuseMisuse(t *testing.T) {
	for want, add := range map[string]func(*gale.Topology){
		"the channel is nil":  func(top *gale.Topology) { gale.AddSpout(top, "in", gale.FromChan[int](nil)) },
		"the sequence is nil": func(top *gale.Topology) { gale.AddSpout(top, "in", gale.FromSeq[int](nil)) },
		"Parallelism(1)": func(top *gale.Topology) {
			gale.AddSpout(top, "in", gale.FromSeq(slices.Values(upTo(3))), gale.Parallelism(2))
		},
	} {
		top := gale.New("t")
		add(top)
		wantMention(t, tryRun(t, top), want)
	}
}

func TestValueThatComesDuringAStopIsProcessed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, seen := gale.New("t"), new(list[int])
		in := gale.AddSpout(top, "in", gale.FromSeq(func(yield func(int) bool) {
			for v := 0; yield(v); v++ {
				time.Sleep(2 * time.Second)
			}
		}))
		gale.AddBasicBolt(top, "b", in.Shuffle(), collect(seen))
		stop := start(t, top)
		pass(time.Second)
		wantEqual(t, "Run's error", stop(), context.Canceled)
		wantSlice(t, "executed", seen.all(), []int{0, 1})
	})
}
