package galetest_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
)

// fakeT records what a test would report.
type fakeT struct {
	testing.TB
	reports  []string
	cleanups []func()
}

func (*fakeT) Helper()            {}
func (f *fakeT) Cleanup(c func()) { f.cleanups = append(f.cleanups, c) }
func (f *fakeT) Errorf(format string, args ...any) {
	f.reports = append(f.reports, fmt.Sprintf(format, args...))
}

func (f *fakeT) Fatalf(format string, args ...any) {
	f.Errorf(format, args...)
	runtime.Goexit()
}

// reportsOf runs a test and its cleanups, and returns what they reported.
func reportsOf(test func(testing.TB)) []string {
	f := new(fakeT)
	toEnd := func(step func()) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			step()
		}()
		<-done
	}
	toEnd(func() { test(f) })
	for _, cleanup := range slices.Backward(f.cleanups) {
		toEnd(cleanup)
	}
	return f.reports
}

func wantReport(t *testing.T, test func(testing.TB), parts ...string) {
	t.Helper()
	reports := reportsOf(test)
	if len(reports) != 1 {
		t.Fatalf("got reports %q, want one", reports)
	}
	for _, part := range parts {
		if !strings.Contains(reports[0], part) {
			t.Errorf("report %q lacks %q", reports[0], part)
		}
	}
	if strings.Contains(reports[0], `"innocent"`) {
		t.Errorf("report %q blames the wrong bolt", reports[0])
	}
}

var quiet = gale.Logger(slog.New(slog.DiscardHandler))

type (
	tuple  = gale.Tuple[string]
	output = *gale.Output[string]
	manual func(tuple, output)
)

func (m manual) Execute(_ context.Context, in tuple, out output) error {
	m(in, out)
	return nil
}

func relay(in tuple, out output) {
	_ = out.Emit(in.Value, in.Anchor)
	out.Ack(in.Anchor)
}

func forgetB(in tuple, out output) {
	if in.Value != "b" {
		out.Ack(in.Anchor)
	}
}

// through wires feed, "suspect" and the collector "innocent".
func through(feed *galetest.Feed[string], bolt manual, options ...gale.TopologyOption) (*gale.Topology, *galetest.Collector[string]) {
	topology := gale.New("test", append(options, quiet)...)
	values := gale.AddSpout(topology, "feed", feed.Spout)
	passed := gale.AddBolt(topology, "suspect", values.Shuffle(), func(gale.Task) (manual, error) { return bolt, nil })
	return topology, galetest.Collect(topology, "innocent", passed)
}

func TestFaultsFailTheTestAndNameTheBolt(t *testing.T) {
	const neverAcked = `bolt "suspect" never acked`
	noTimeout := gale.MessageTimeout(0)
	for name, c := range map[string]struct {
		bolt    manual
		options []gale.TopologyOption
		want    string
	}{
		"double ack": {func(in tuple, out output) { out.Ack(in.Anchor); out.Ack(in.Anchor) }, nil, `bolt "suspect" acked or failed a tuple twice`},
		"ack after fail": {func(in tuple, out output) {
			out.Fail(in.Anchor, errBoom)
			out.Ack(in.Anchor)
		}, nil, `bolt "suspect" acked or failed a tuple twice`},
		"emit after ack": {func(in tuple, out output) {
			out.Ack(in.Anchor)
			_ = out.Emit("late", in.Anchor)
		}, nil, `bolt "suspect" emitted with an anchor that was already acked`},
		"never acked":                  {forgetB, nil, neverAcked},
		"never acked, endless retries": {forgetB, []gale.TopologyOption{gale.Retry(gale.RetryPolicy{Attempts: -1})}, neverAcked},
		"never acked, no timeout":      {forgetB, []gale.TopologyOption{noTimeout}, neverAcked},
		"never acked, spout held up":   {forgetB, []gale.TopologyOption{noTimeout, gale.MaxPending(1)}, neverAcked},
		"never acked, asynchronous":    {func(in tuple, out output) { forgetB(in, out.Async(1)) }, []gale.TopologyOption{noTimeout}, neverAcked},
	} {
		for clock, patience := range map[string][]galetest.Option{"fake": nil, "real": {galetest.Patience(300 * time.Millisecond)}} {
			t.Run(name+"/"+clock, func(t *testing.T) {
				test := func(t *testing.T) {
					wantReport(t, func(t testing.TB) {
						topology, _ := through(galetest.NewFeed("a", "b", "c"), c.bolt, append(c.options, gale.DrainTimeout(10*time.Millisecond))...)
						galetest.Run(t, topology, patience...)
					}, c.want)
				}
				if clock == "fake" {
					synctest.Test(t, test)
				} else {
					test(t)
				}
			})
		}
	}
}

type chatty struct{ manual }

func (chatty) Tick(_ context.Context, out output) error { return out.Emit("tick") }

func TestTicksDoNotHideATupleNeverAcked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wantReport(t, func(t testing.TB) {
			topology := gale.New("test", quiet, gale.MessageTimeout(0))
			values := gale.AddSpout(topology, "feed", galetest.NewFeed("b").Spout)
			ticks := gale.AddBolt(topology, "suspect", values.Shuffle(), func(gale.Task) (chatty, error) { return chatty{forgetB}, nil })
			galetest.Collect(topology, "innocent", ticks)
			galetest.Run(t, topology)
		}, `bolt "suspect" never acked`)
	})
}

func TestTupleHeldWhenTheTestEndsFailsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wantReport(t, func(t testing.TB) {
			feed := galetest.NewOpenFeed[string]()
			topology, _ := through(feed, forgetB, gale.MessageTimeout(0))
			galetest.Start(t, topology)
			feed.Send("b")
			synctest.Wait()
		}, `left in "suspect"`)
	})
}

func TestMisuseIsExplained(t *testing.T) {
	never := func() bool { return false }
	for want, test := range map[string]func(testing.TB, *galetest.Feed[string], *gale.Topology){
		`no bolt "suspekt"; the bolts are "suspect"`: func(t testing.TB, _ *galetest.Feed[string], topology *gale.Topology) {
			galetest.FailFirst(topology, "suspekt", 1, errBoom)
			galetest.Run(t, topology)
		},
		`no bolt "feed"`: func(t testing.TB, _ *galetest.Feed[string], topology *gale.Topology) {
			galetest.Run(t, topology, galetest.AllowTimeouts("feed"))
		},
		`bolt "suspect" takes string, not int`: func(t testing.TB, _ *galetest.Feed[string], topology *gale.Topology) {
			galetest.Inject(topology, "suspect", func(int) error { return nil })
			galetest.Run(t, topology)
		},
		"close open feeds": func(t testing.TB, _ *galetest.Feed[string], topology *gale.Topology) { galetest.Run(t, topology) },
		"Until is still false after 2h": func(t testing.TB, _ *galetest.Feed[string], topology *gale.Topology) {
			galetest.Start(t, topology).Until(never)
		},
		"ended before the condition": func(t testing.TB, feed *galetest.Feed[string], topology *gale.Topology) {
			feed.Close()
			galetest.Start(t, topology).Until(never)
		},
		"parallelism is 0": func(t testing.TB, feed *galetest.Feed[string], topology *gale.Topology) {
			gale.AddSpout(topology, "more", feed.Spout, gale.Parallelism(0))
			galetest.Run(t, topology)
		},
		"prepare: boom": func(t testing.TB, _ *galetest.Feed[string], topology *gale.Topology) {
			gale.AddBolt(topology, "broken", gale.StreamNamed[string](topology, "feed", gale.DefaultStream).Shuffle(),
				func(gale.Task) (manual, error) { return nil, errBoom })
			galetest.Run(t, topology)
		},
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				reports := reportsOf(func(t testing.TB) {
					feed := galetest.NewOpenFeed[string]()
					feed.Send("a")
					topology, _ := through(feed, relay)
					test(t, feed, topology)
				})
				if len(reports) != 1 || !strings.Contains(reports[0], want) {
					t.Errorf("got reports %q, want one with %q", reports, want)
				}
			})
		})
	}
}

func TestAllowedTimeoutReachesTheFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feed := galetest.NewFeed("a", "b")
		topology, _ := through(feed, forgetB, gale.MessageTimeout(time.Hour))
		galetest.Run(t, topology, galetest.AllowTimeouts("suspect"))
		feed.WantAcked(t, "a")
		feed.WantFailed(t, "b")
		if timeout, ok := errors.AsType[*gale.TimeoutError](feed.Failed()[0].Cause); !ok || !slices.Equal(timeout.Holders, []string{"suspect"}) {
			t.Errorf("cause is %v, want a timeout in suspect", feed.Failed()[0].Cause)
		}
	})
}

func TestTimeoutsDuringAnOutageAreNoFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feed, back := galetest.NewFeed("a"), time.Now().Add(20*time.Minute)
		topology := gale.New("test", quiet, gale.Retry(gale.RetryPolicy{}))
		values := gale.AddSpout(topology, "feed", feed.Spout)
		gale.AddBolt(topology, "writer", values.Shuffle(), func(task gale.Task) (manual, error) {
			return func(in tuple, out output) {
				if time.Now().Before(back) {
					task.SetOutage(errBoom)
					return
				}
				task.SetOutage(nil)
				out.Ack(in.Anchor)
			}, nil
		})
		galetest.Run(t, topology)
		feed.WantAcked(t, "a")
	})
}

func TestOpenFeedInRealTime(t *testing.T) {
	feed := galetest.NewOpenFeed[string]()
	topology, got := through(feed, relay, gale.Parallelism(3))
	run := galetest.Start(t, topology)
	feed.Send("a", "b")
	run.Until(func() bool { return len(feed.Acked()) == 2 })
	got.Want(t, "b", "a")
	feed.Send("a")
	feed.Close()
	run.Wait()
	got.Want(t, "a", "a", "b")
	feed.WantFailed(t)
}

var errBoom = errors.New("boom")

func TestInjectionsChainAndReplaceExecute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		feed := galetest.NewFeed("first", "panics", "fine")
		topology, got := through(feed, relay)
		galetest.FailFirst(topology, "suspect", 1, errBoom)
		galetest.Inject(topology, "suspect", func(value string) error {
			if value != "fine" {
				panic(value)
			}
			return nil
		})
		galetest.Run(t, topology)
		got.Want(t, "fine")
		feed.WantFailed(t, "first", "panics")
		failures := feed.Failed()
		if _, panicked := errors.AsType[*gale.PanicError](failures[1].Cause); !errors.Is(failures[0].Cause, errBoom) || !panicked {
			t.Errorf("failures are %v, want boom and a panic", failures)
		}
	})
}

func TestAssertionsShowTheDifference(t *testing.T) {
	feed := galetest.NewFeed("a", "b", "b", "c")
	topology, got := through(feed, relay)
	galetest.FailFirst(topology, "suspect", 1, errBoom)
	galetest.Run(t, topology)
	const why = "\nfirst failure: \"a\": bolt \"suspect\": boom"
	reports := reportsOf(func(t testing.TB) {
		got.Want(t, "c", "b", "b")
		got.Want(t, "c", "b", "x")
		feed.WantAcked(t, "a", "b", "b", "c")
		feed.WantFailed(t)
	})
	want := []string{
		"galetest: values collected by \"innocent\":\nmissing: \"x\"\nunexpected: \"b\"",
		"galetest: acked values:\nmissing: \"a\"" + why,
		"galetest: failed values:\nunexpected: \"a\"" + why,
	}
	if !slices.Equal(reports, want) {
		t.Errorf("got %q\nwant %q", reports, want)
	}
}

// An Example has no *testing.T, so the suites' examples run here.
func TestTheExamplesConform(t *testing.T) {
	t.Parallel()
	t.Run("spout", func(t *testing.T) { galetest.TestSpout(t, spoutFixture) })
	t.Run("source", func(t *testing.T) { galetest.TestSource(t, sourceFixture) })
	t.Run("memory store", func(t *testing.T) { galetest.TestStore(t, storeFixture()) })
}
