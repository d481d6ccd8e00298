package gale_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

// refusing fails the given values with cause, and passes the others on.
func refusing(cause error, values ...int) func(gale.Task) (gale.BasicBolt[int, int], error) {
	return basic(func(v int, out *emitter) error {
		if slices.Contains(values, v) {
			return cause
		}
		out.Emit(v)
		return nil
	})
}

// slowCopy is slow enough that its tuples are still queued when another branch fails them.
func slowCopy(into *list[int]) func(gale.Task) (gale.BasicBolt[int, int], error) {
	return basic(func(v int, _ *emitter) error { time.Sleep(10 * ms); into.add(v); return nil })
}

func TestOtherBranchGetsARefusedRecordOnce(t *testing.T) {
	for name, c := range map[string]struct {
		cause    error
		attempts int
	}{"permanent": {gale.Permanent(errBoom), 1}, "out of attempts": {errBoom, 6}} {
		for _, kind := range []string{"basic", "manual"} {
			bubble(t, name+", "+kind, func(t *testing.T) {
				letters, copied := new(list[gale.DeadLetter]), new(list[int])
				top, f := gale.New("t", deadLetters(letters), gale.MaxPending(50)), &feed{n: 50}
				in := gale.AddBasicBolt(top, "relay", f.addTo(top, "in").Shuffle(), relay)
				gale.AddBasicBolt(top, "copy", in.Shuffle(), slowCopy(copied))
				if kind == "basic" {
					gale.AddBasicBolt(top, "picky", in.Shuffle(), refusing(c.cause, 40))
				} else {
					gale.AddBolt(top, "picky", in.Shuffle(), async(5, func(in tuple, out *output) error {
						if in.Value == 40 {
							out.Fail(in.Anchor, c.cause)
						} else {
							out.Ack(in.Anchor)
						}
						return nil
					}))
				}
				run(t, top)
				f.want(t, upTo(50), nil)
				wantSlice(t, "copied", copied.all(), upTo(50))
				letter := onlyLetter(t, letters)
				wantEqual(t, "attempts", letter.Attempts, c.attempts)
				wantEqual(t, "tries", top.Stats().Component("picky").Failed, int64(c.attempts))
				wantEqual(t, "refusal", *letter.Refusals()[0], gale.BoltError{Bolt: "picky", Err: c.cause, Value: 40})
			})
		}
	}
}

func TestSpoutWithoutRetryHearsOfARefusalAfterTheOtherBranch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f, copied := gale.New("t", gale.MaxPending(5)), &feed{n: 5}, new(list[int])
		in := f.addTo(top, "in")
		gale.AddBasicBolt(top, "copy", in.Shuffle(), slowCopy(copied))
		gale.AddBasicBolt(top, "picky", in.Shuffle(), refusing(gale.Permanent(errBoom), 4))
		run(t, top)
		f.want(t, upTo(4), []int{4})
		wantSlice(t, "copied", copied.all(), upTo(5))
	})
}

func TestLetterListsEveryRefusalAndTheRestIsProcessed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		letters, passed := new(list[gale.DeadLetter]), new(list[int])
		top := gale.New("t", deadLetters(letters))
		parts := gale.AddBasicBolt(top, "split", (&feed{n: 1}).addTo(top, "in").Shuffle(), fanOut(5))
		gale.AddBasicBolt(top, "b", parts.Shuffle(), refusing(gale.Permanent(errBoom), 2))
		rest := gale.AddBasicBolt(top, "a", parts.Shuffle(), refusing(gale.Permanent(errBoom), 1, 3))
		gale.AddBasicBolt(top, "rest", rest.Shuffle(), slowCopy(passed))
		run(t, top)
		wantSlice(t, "passed on", passed.all(), []int{0, 2, 4})
		var refused [5]string
		for _, r := range onlyLetter(t, letters).Refusals() {
			refused[r.Value.(int)] = r.Bolt
		}
		wantEqual(t, "refused by", refused, [5]string{1: "a", 2: "b", 3: "a"})
	})
}

func TestJoinThatWaitsForARefusedPartDoesNotHoldUpTheLetter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		letters := new(list[gale.DeadLetter])
		top := gale.New("t", deadLetters(letters), gale.MessageTimeout(0))
		in := (&feed{n: 1}).addTo(top, "in")
		half := gale.AddBasicBolt(top, "picky", in.Shuffle(), refusing(gale.Permanent(errBoom), 0))
		gale.AddBolt(top, "join", gale.Merge(in.Shuffle(), half.Shuffle()), forget)
		wantBetween(t, "run time", run(t, top), 0, 4*time.Second)
		wantIs(t, onlyLetter(t, letters).Cause, errBoom)
	})
}

func TestOutageInOneBranchDoesNotGrowTheOther(t *testing.T) {
	fail := func(_ gale.Task, in tuple, out *output) { out.Fail(in.Anchor, gale.Outage(errBoom)) }
	drop := func(task gale.Task, _ tuple, _ *output) { task.SetOutage(errBoom) }
	for name, c := range map[string]struct {
		whileDown func(gale.Task, tuple, *output)
		retry     bool
		most      int
	}{
		"the engine retries": {fail, true, 1000},
		// A replay must come in the end, and one every two seconds finds out when.
		"the sink drops its tuples": {drop, true, 2000 + 300},
		"the spout replays":         {fail, false, 2000 + 300},
	} {
		bubble(t, name, func(t *testing.T) {
			top, copied, back := gale.New("t", gale.MaxPending(1000)), new(list[int]), time.Now().Add(10*time.Minute)
			f := &feed{n: 1000, replay: !c.retry}
			var options []gale.SpoutOption
			if c.retry {
				options = append(options, gale.Retry(gale.RetryPolicy{Attempts: 1}))
			}
			in := f.addTo(top, "in", options...)
			gale.AddBasicBolt(top, "copy", in.Shuffle(), collect(copied))
			gale.AddBolt(top, "db", in.Shuffle(), func(task gale.Task) (manualFunc, error) {
				return func(in tuple, out *output) error {
					if time.Now().Before(back) {
						c.whileDown(task, in, out)
						return nil
					}
					task.SetOutage(nil)
					out.Ack(in.Anchor)
					return nil
				}, nil
			})
			wantBetween(t, "run time", run(t, top), 10*time.Minute, 11*time.Minute)
			wantSlice(t, "acked", ids(f.acks.all()), upTo(1000))
			wantBetween(t, "copies", copied.len(), 1000, c.most+5)
		})
	}
}

func TestRetriedTupleWithSeveralMessagesHoldsThemAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, f, copied := gale.New("t", gale.Retry(gale.RetryPolicy{})), &feed{n: 2}, new(list[int])
		var anchors []gale.Anchor
		pairs := gale.AddBolt(top, "join", f.addTo(top, "in").Shuffle(), manual(func(in tuple, out *output) error {
			if anchors = append(anchors, in.Anchor); len(anchors) == 2 {
				_ = out.Emit(7, anchors...)
				out.Ack(anchors[0])
				out.Ack(anchors[1])
			}
			return nil
		}))
		gale.AddBasicBolt(top, "copy", pairs.Shuffle(), collect(copied))
		gale.AddBasicBolt(top, "flaky", pairs.Shuffle(), failFirstTry())
		run(t, top)
		wantSlice(t, "copied", copied.all(), []int{7})
		f.want(t, upTo(2), nil)
		for _, ack := range f.acks.all() {
			wantBetween(t, "time to the ack", ack.after, 100*ms, 200*ms)
		}
	})
}
