package gale_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

func TestRetriesBackOffAndEndInADeadLetter(t *testing.T) {
	for name, c := range map[string]struct {
		policy gale.RetryPolicy
		cause  error
		tries  []time.Duration
	}{
		"default":   {gale.RetryPolicy{}, errBoom, []time.Duration{0, 100 * ms, 300 * ms, 700 * ms, 1500 * ms, 3100 * ms}},
		"capped":    {gale.RetryPolicy{Attempts: 5, Backoff: 10 * ms, MaxBackoff: 25 * ms}, errBoom, []time.Duration{0, 10 * ms, 30 * ms, 55 * ms, 80 * ms}},
		"no retry":  {gale.RetryPolicy{Attempts: 1}, errBoom, []time.Duration{0}},
		"permanent": {gale.RetryPolicy{Attempts: -1}, gale.Permanent(errBoom), []time.Duration{0}},
	} {
		bubble(t, name, func(t *testing.T) {
			top, letters, tries, began := gale.New("t"), new(list[gale.DeadLetter]), new(list[time.Duration]), time.Now()
			f := once(func(out *spoutOut) { out.Emit(42, 7) })
			in := f.addTo(top, "in", gale.Retry(c.policy), deadLetters(letters))
			gale.AddBasicBolt(top, "b", in.Shuffle(), basic(func(int, *emitter) error {
				tries.add(time.Since(began))
				return c.cause
			}))
			run(t, top)
			wantSlice(t, "tries", tries.all(), c.tries)
			f.want(t, []int{7}, nil)
			letter := onlyLetter(t, letters)
			wantIs(t, letter.Cause, errBoom)
			letter.Cause = nil
			wantEqual(t, "letter", letter, gale.DeadLetter{Component: "in", Stream: gale.DefaultStream, Origin: "7", Value: 42, Attempts: len(c.tries)})
			stats := top.Stats().Component("in")
			wantEqual(t, "dead letters", stats.DeadLetters, 1)
			wantEqual(t, "recent cause", stats.RecentDeadLetters[0].Cause, `bolt "b": boom`)
		})
	}
}

func onlyLetter(t *testing.T, letters *list[gale.DeadLetter]) gale.DeadLetter {
	t.Helper()
	if letters.len() != 1 {
		t.Fatalf("dead letters: %v, want one", letters.all())
	}
	return letters.all()[0]
}

func TestUnlimitedAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f, tries := gale.New("t", gale.Retry(gale.RetryPolicy{Attempts: -1})), &feed{n: 1}, 0
		gale.AddBasicBolt(top, "b", f.addTo(top, "in").Shuffle(), basic(func(int, *emitter) error {
			if tries++; tries < 100 {
				return errBoom
			}
			return nil
		}))
		run(t, top)
		f.want(t, []int{0}, nil)
	})
}

func TestLongestBackoffDoesNotOverflow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t", gale.Retry(gale.RetryPolicy{Backoff: 1<<63 - 1})), &feed{n: 1}
		gale.AddBasicBolt(top, "b", f.addTo(top, "in").Shuffle(), basic(func(int, *emitter) error { time.Sleep(ms); return errBoom }))
		start(t, top)
		pass(time.Hour)
		wantEqual(t, "tries", top.Stats().Component("b").Failed, 1)
	})
}

func TestOutOfAttemptsWithNoHandlerEndsTheRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t", gale.Retry(gale.RetryPolicy{Attempts: 2})), &feed{n: 1}
		gale.AddBasicBolt(top, "b", f.addTo(top, "in").Shuffle(), refuse)
		err := tryRun(t, top)
		wantIs(t, err, errBoom)
		wantMention(t, err, `spout "in": message 0`, "gale.DeadLetters")
		f.want(t, nil, []int{0})
	})
}

func TestAnOutageUsesNoAttempts(t *testing.T) {
	// Each of these is what the bolt does with a tuple while its system is down.
	for name, whileDown := range map[string]func(gale.Task, tuple, *output){
		"marked error": func(_ gale.Task, in tuple, out *output) { out.Fail(in.Anchor, gale.Outage(errBoom)) },
		"failure":      func(task gale.Task, in tuple, out *output) { task.SetOutage(errBoom); out.Fail(in.Anchor, errBoom) },
		"timeout":      func(task gale.Task, _ tuple, _ *output) { task.SetOutage(errBoom) },
		"blocked call": func(task gale.Task, _ tuple, _ *output) { task.SetOutage(errBoom); time.Sleep(time.Minute) },
	} {
		bubble(t, name, func(t *testing.T) {
			top := gale.New("t", gale.MessageTimeout(time.Second), gale.Retry(gale.RetryPolicy{Attempts: 1}))
			f, back := &feed{n: 20}, time.Now().Add(time.Minute)
			passed := gale.AddBasicBolt(top, "relay", f.addTo(top, "in").Shuffle(), relay)
			gale.AddBolt(top, "db", passed.Shuffle(), func(task gale.Task) (manualFunc, error) {
				return func(in tuple, out *output) error {
					if time.Now().Before(back) {
						whileDown(task, in, out)
						return nil
					}
					task.SetOutage(nil)
					out.Ack(in.Anchor)
					return nil
				}, nil
			})
			wantBetween(t, "run time", run(t, top), time.Minute, time.Minute+5*time.Second)
			f.want(t, upTo(20), nil)
		})
	}
}

func TestAnOutageDoesNotPileUpMessages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t", gale.Retry(gale.RetryPolicy{})), &feed{n: endless}
		gale.AddBasicBolt(top, "db", f.addTo(top, "in").Shuffle(), perTask(func(task gale.Task, _ int, _ *emitter) error {
			task.SetOutage(errBoom)
			return errBoom
		}))
		stop := start(t, top)
		pass(10 * time.Minute)
		wantBetween(t, "pending", top.Stats().Component("in").Pending, 1, 10)
		wantEqual(t, "outage shown", top.Stats().Component("db").Outage, "boom")
		wantIs(t, stop(), gale.ErrStopped)
		f.want(t, nil, upTo(f.sent))
	})
}

func TestOutageOfSomeTuplesNeitherStopsTheRestNorPilesUp(t *testing.T) {
	for down, want := range map[int]struct{ acked, mostPending int64 }{1: {19_999, 1}, 20_000: {0, 4096}} {
		synctest.Test(t, func(t *testing.T) {
			top := gale.New("t", gale.Retry(gale.RetryPolicy{}))
			gale.AddBasicBolt(top, "db", gale.AddSpout(top, "in", just(finite(20_000))).Shuffle(), basic(func(v int, _ *emitter) error {
				if v <= down {
					return gale.Outage(errBoom)
				}
				return nil
			}))
			start(t, top)
			pass(5 * time.Second)
			wantEqual(t, "acked", top.Stats().Component("in").Acked, want.acked)
			wantBetween(t, "pending", top.Stats().Component("in").Pending, 1, want.mostPending)
		})
	}
}

func TestFailuresAfterAnOutageCountAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		letters, tries := new(list[gale.DeadLetter]), 0
		top := gale.New("t", gale.Retry(gale.RetryPolicy{Attempts: 2}), deadLetters(letters))
		gale.AddBasicBolt(top, "db", (&feed{n: 1}).addTo(top, "in").Shuffle(), perTask(func(task gale.Task, _ int, _ *emitter) error {
			if tries++; tries <= 5 {
				task.SetOutage(errBoom)
			} else {
				task.SetOutage(nil)
			}
			return errBoom
		}))
		run(t, top)
		wantEqual(t, "tries", tries, 7)
		wantEqual(t, "attempts", onlyLetter(t, letters).Attempts, 2)
	})
}

// The bolt holds all later messages until it has seen the first one again.
func TestRetriesDoNotWaitBehindThePendingLimit(t *testing.T) {
	for name, limit := range map[string]int{"fixed": 3, "adaptive": 0} {
		bubble(t, name, func(t *testing.T) {
			top, f := gale.New("t", gale.Retry(gale.RetryPolicy{Backoff: time.Second}), gale.MaxPending(limit)), &feed{n: 100}
			var held []gale.Anchor
			tries := 0
			gale.AddBolt(top, "b", f.addTo(top, "in").Shuffle(), manual(func(in tuple, out *output) error {
				if in.Value == 0 {
					if tries++; tries == 1 {
						return errBoom
					}
				}
				if held = append(held, in.Anchor); tries == 2 {
					for _, a := range held {
						out.Ack(a)
					}
					held = nil
				}
				return nil
			}))
			wantBetween(t, "run time", run(t, top), time.Second, 1100*ms)
			f.want(t, upTo(100), nil)
		})
	}
}

func TestAWaitingRetryDoesNotStopNewInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f := gale.New("t", gale.Retry(gale.RetryPolicy{Backoff: time.Hour})), &feed{n: 50}
		gale.AddBasicBolt(top, "b", f.addTo(top, "in").Shuffle(), basic(func(v int, _ *emitter) error {
			if v == 0 {
				return errBoom
			}
			return nil
		}))
		start(t, top)
		pass(time.Second)
		f.want(t, upTo(50)[1:], nil)
		wantEqual(t, "retrying", top.Stats().Component("in").Retrying, 1)
	})
}

func TestReject(t *testing.T) {
	reject := func(out *spoutOut) { out.Reject("{bad", 3, errBoom) }
	bubble(t, "goes to the handler", func(t *testing.T) {
		top, f, letters := gale.New("t"), once(reject), new(list[gale.DeadLetter])
		f.addTo(top, "in", deadLetters(letters))
		run(t, top)
		f.want(t, []int{3}, nil)
		wantEqual(t, "letter", onlyLetter(t, letters), gale.DeadLetter{Component: "in", Origin: "3", Value: "{bad", Cause: errBoom})
	})
	bubble(t, "ends the run with none", func(t *testing.T) {
		top, f := gale.New("t"), once(reject)
		f.addTo(top, "in")
		wantIs(t, tryRun(t, top), errBoom)
		f.want(t, nil, []int{3})
	})
}

func TestDeadLetterHandlerFaults(t *testing.T) {
	errFull := errors.New("disk full")
	try := func(t *testing.T, fault func() error) (*feed, error) {
		calls := 0
		top, f := gale.New("t"), once(func(out *spoutOut) { out.Reject("x", 0, errBoom) })
		f.addTo(top, "in", gale.DeadLetters(func(context.Context, gale.DeadLetter) error {
			if calls++; calls <= 3 {
				return fault()
			}
			return nil
		}))
		return f, tryRun(t, top)
	}
	bubble(t, "outage", func(t *testing.T) {
		f, err := try(t, func() error { return gale.Outage(errFull) })
		wantEqual(t, "Run's error", err, nil)
		f.want(t, []int{0}, nil)
	})
	for name, fault := range map[string]func() error{"error": func() error { return errFull }, "panic": func() error { panic(errFull) }} {
		bubble(t, name, func(t *testing.T) {
			f, err := try(t, fault)
			wantIs(t, err, errFull)
			wantMention(t, err, "the dead-letter handler")
			f.want(t, nil, []int{0})
		})
	}
}

func TestDeadLetterHandlersRunOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := gale.New("t", gale.Parallelism(4), gale.DeadLetters(func(context.Context, gale.DeadLetter) error {
			time.Sleep(time.Second)
			return nil
		}))
		gale.AddSpout(top, "in", func(gale.Task) (*feed, error) {
			return once(func(out *spoutOut) { out.Reject("x", 0, nil) }), nil
		})
		wantEqual(t, "run time", run(t, top), 4*time.Second)
	})
}

func TestMarksKeepTheErrorAndLeaveNilAlone(t *testing.T) {
	wantIs(t, gale.Permanent(errBoom), errBoom, gale.ErrPermanent)
	wantIs(t, gale.Outage(errBoom), errBoom, gale.ErrOutage)
	wantEqual(t, "permanent is an outage", errors.Is(gale.Permanent(errBoom), gale.ErrOutage), false)
	wantEqual(t, "Permanent(nil)", gale.Permanent(nil), nil)
	wantEqual(t, "Outage(nil)", gale.Outage(nil), nil)
}

type lettersFeed struct {
	*feed
	letters *list[int]
}

func (f lettersFeed) DeadLettered(id int, _ gale.DeadLetter) { f.letters.add(id) }

type lettersReader struct {
	*reader
	letters *list[int]
}

func (r lettersReader) DeadLettered(id int, _ gale.DeadLetter) { r.letters.add(id) }

func TestSpoutCanTellADeadLetterFromSuccess(t *testing.T) {
	for _, kind := range []string{"plain", "blocking"} {
		bubble(t, kind, func(t *testing.T) {
			top, told := gale.New("t", deadLetters(new(list[gale.DeadLetter]))), new(list[int])
			r := &reader{feed: feed{n: 3}, read: func(_ context.Context, call int) (int, error) {
				if call > 3 {
					return 0, io.EOF
				}
				return call - 1, nil
			}}
			if kind == "plain" {
				gale.AddSpout(top, "in", just(lettersFeed{&r.feed, told}))
			} else {
				gale.AddSpout(top, "in", gale.Blocking(just(lettersReader{r, told})))
			}
			gale.AddBasicBolt(top, "b", gale.StreamNamed[int](top, "in", gale.DefaultStream).Shuffle(), refusing(errBoom, 1))
			run(t, top)
			r.want(t, []int{0, 2}, nil)
			wantSlice(t, "told of letters", told.all(), []int{1})
		})
	}
}
