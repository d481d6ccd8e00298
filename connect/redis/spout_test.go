package redis

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/internal/test/testservice"
)

func TestSpoutConformance(t *testing.T) {
	for name, finite := range map[string]bool{"Endless": false, "ReadToEnd": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url := sharedServer(t).URL()
			var options []Option
			if finite {
				options = append(options, ReadToEnd())
			}
			galetest.TestSpout(t, galetest.SpoutFixture[int, gale.Spout[int, ID]]{
				Load: func(t *testing.T, n int) string {
					s := sharedServer(t)
					return s.fill(s.key("s"), 0, n)
				},
				Spout: func(_ *testing.T, stream string) func(gale.Task) (gale.Spout[int, ID], error) {
					return Spout(url, "g", []string{stream}, number, options...)
				},
				Append: func(t *testing.T, stream string, n int) { sharedServer(t).fill(stream, n, n+1) },
				Record: func(n int) int { return n },
				Finite: finite, Resumes: true,
			})
		})
	}
}

// reading is a spout called "in" and what it has emitted.
type reading struct {
	*gale.Topology
	got *galetest.Collector[int]
}

func newReading(url, stream string, options ...Option) reading {
	topology := gale.New("test", quiet)
	values := gale.AddSpout(topology, "in", Spout(url, "g", []string{stream}, number, options...))
	return reading{topology, galetest.Collect(topology, "out", values)}
}

func (r reading) in() gale.ComponentStats { return r.Stats().Component("in") }

func (r reading) await(t *testing.T, n int) {
	t.Helper()
	until(t, "the entries come", func() bool { return len(r.got.Values()) >= n })
}

// hold keeps the first tuple, and so all behind it, until the function returned is called.
func (r reading) hold() (release func()) {
	gate := make(chan struct{})
	galetest.Inject(r.Topology, "out", func(int) error { <-gate; return nil })
	return sync.OnceFunc(func() { close(gate) })
}

func (r reading) wantLost(t *testing.T, entries float64) {
	t.Helper()
	if got := r.in().Gauges[GaugeLost]; got != entries || entries == 0 && len(r.in().Errors) > 0 {
		t.Fatalf("%v entries are reported lost, want %v; errors: %v", got, entries, r.in().Errors)
	}
}

func (s *server) leavePending(stream, consumer string, count int) {
	s.do("XGROUP", "CREATE", stream, "g", "0")
	s.do("XREADGROUP", "GROUP", "g", consumer, "COUNT", count, "STREAMS", stream, ">")
}

func TestTasksShareStreams(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	streams := []string{s.fill(s.key("a"), 0, 3000), s.fill(s.key("b"), 3000, 5000)}
	topology := gale.New("test")
	got := galetest.Collect(topology, "out", gale.AddSpout(topology, "in", Spout(s.URL(), "g", streams, number, ReadToEnd()), gale.Parallelism(3)))
	galetest.Run(t, topology)
	values := got.Values()
	if slices.Sort(values); !slices.Equal(values, numbers(0, 5000)) {
		t.Fatalf("got %d values, want each of 5000 once", len(values))
	}
	if n := s.pending(streams[0]) + s.pending(streams[1]); n != 0 {
		t.Fatalf("%d entries are still pending", n)
	}
}

func TestReadToEndLeavesLaterEntries(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	stream := s.fill(s.key("s"), 0, 50)
	topology := gale.New("test")
	grow := sync.OnceFunc(func() { s.fill(stream, 50, 60) })
	decode := func(e Entry) (int, error) { grow(); return number(e) }
	got := galetest.Collect(topology, "out", gale.AddSpout(topology, "in", Spout(s.URL(), "g", []string{stream}, decode, ReadToEnd())))
	galetest.Run(t, topology)
	got.Want(t, numbers(0, 50)...)
	next := newReading(s.URL(), stream, ReadToEnd())
	galetest.Run(t, next.Topology)
	next.got.Want(t, numbers(50, 60)...)
	next.wantLost(t, 0)
}

func TestClaimsFromTheDead(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	stream := s.fill(s.key("s"), 0, 20)
	s.leavePending(stream, "gale/dead", 10)
	s.do("XDEL", stream, idOf(3))
	var values []int
	for range 2 {
		r := newReading(s.URL(), stream, Consumer("me"), ClaimAfter(time.Second))
		wantLost(t, run(t, r.Topology), "from 4-0 to 4-0 are lost")
		values = append(values, r.got.Values()...)
	}
	r := newReading(s.URL(), stream, Consumer("me"), ClaimAfter(time.Second), ReadToEnd(), AllowLoss())
	galetest.Run(t, r.Topology)
	if values = slices.Sorted(slices.Values(append(values, r.got.Values()...))); !slices.Equal(values, slices.Delete(numbers(0, 20), 3, 4)) {
		t.Fatalf("got %v, want all but 3", values)
	}
	wantReported(t, r.in(), "from 4-0 to 4-0 are lost")
	r.wantLost(t, 1)
	if consumers := s.do("XINFO", "CONSUMERS", stream, "g").([]any); len(consumers) != 1 || s.pending(stream) != 0 {
		t.Fatalf("the group is left with %v", consumers)
	}
}

func TestLeavesASlowConsumerAloneAndReportsLag(t *testing.T) {
	t.Parallel()
	const claimAfter = 3 * time.Second
	s := sharedServer(t)
	stream := s.fill(s.key("s"), 0, 1)
	slow := newReading(s.URL(), stream, Consumer("slow"))
	release := slow.hold()
	defer release()
	galetest.Start(t, slow.Topology)
	until(t, "the entry is emitted", func() bool { return slow.in().Emitted == 1 })
	slow.Pause()

	// The claim from a consumer that died later shows that the other has had its chance.
	s.do("EVAL", `redis.call('XADD', KEYS[1], '2-0', 'n', 1) redis.call('XREADGROUP', 'GROUP', 'g', 'z', 'STREAMS', KEYS[1], '>')`, 1, stream)
	until(t, "the lag is 2", func() bool { return slow.in().Gauges[gale.GaugeLag] == 2 })
	other := newReading(s.URL(), stream, Consumer("other"), ClaimAfter(claimAfter))
	galetest.Start(t, other.Topology)
	other.await(t, 1)
	other.got.Want(t, 1)
	release()
	until(t, "the lag is 0", func() bool { return slow.in().Gauges[gale.GaugeLag] == 0 })
}

func TestWorkersOnOneHostRepeatNothing(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	stream := s.fill(s.key("s"), 0, 1)
	first := newReading(s.URL(), stream, ClaimAfter(time.Hour))
	release := first.hold()
	defer release()
	galetest.Start(t, first.Topology)
	until(t, "the entry is emitted", func() bool { return first.in().Emitted == 1 })
	first.Pause()

	// A run that died later left an entry. Its claim comes long before ClaimAfter.
	earlier, err := nameConsumer(settings{}, gale.Task{Topology: "test", Component: "in", Index: 7})
	if err != nil {
		t.Fatal(err)
	}
	s.do("EVAL", `for i, name in ipairs(ARGV) do
		redis.call('XADD', KEYS[1], i + 1 .. '-0', 'n', i) redis.call('XREADGROUP', 'GROUP', 'g', name, 'STREAMS', KEYS[1], '>')
	end`, 1, stream, "gale/another host/test/in/0", earlier.name)
	second := newReading(s.URL(), stream, ClaimAfter(time.Hour))
	galetest.Start(t, second.Topology)
	second.await(t, 1)
	second.got.Want(t, 2)
	release()
}

func TestReportsOwnPendingEntriesThatAreGone(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	stream := s.fill(s.key("s"), 0, 10)
	s.leavePending(stream, "gale/me/test/in/0", 5)
	s.do("XTRIM", stream, "MAXLEN", 7)
	wantLost(t, run(t, newReading(s.URL(), stream, Consumer("me"), ReadToEnd()).Topology), "while pending")
	r := newReading(s.URL(), stream, Consumer("me"), ReadToEnd(), AllowLoss())
	galetest.Run(t, r.Topology)
	r.got.Want(t, numbers(3, 10)...)
	wantReported(t, r.in(), "while pending")
	r.wantLost(t, 3)
	if s.pending(stream) != 0 {
		t.Fatal("the lost entries are still pending")
	}
}

// removals happen when records 0 to 9 are finished and 10 to 29 unread.
var removals = map[string]struct {
	commands [][]any
	lost     int
}{
	"TrimFinished":    {[][]any{{"XTRIM", "MAXLEN", 20}}, 0},
	"DeleteFinished":  {[][]any{{"XDEL", idOf(4), idOf(9)}}, 0},
	"TrimUnread":      {[][]any{{"XTRIM", "MAXLEN", 15}}, 5},
	"TrimAll":         {[][]any{{"XTRIM", "MAXLEN", 0}}, 20},
	"DeleteUnread":    {[][]any{{"XDEL", idOf(12), idOf(20), idOf(29)}}, 3},
	"DeleteAndTrim":   {[][]any{{"XDEL", idOf(2), idOf(20)}, {"XTRIM", "MINID", idOf(11)}}, 2},
	"DeleteBothSides": {[][]any{{"XDEL", idOf(2), idOf(20)}}, 1},
}

// reader reads to the end, and returns how many records it got and the reader's stats.
type reader = func(...Option) (int, gale.ComponentStats, error)

func testRemovals(t *testing.T, newReader func(s *server, stream string) reader) {
	for name, c := range removals {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := sharedServer(t)
			stream := s.fill(s.key("s"), 0, 10)
			s.do("XDEL", stream, idOf(0), idOf(6)) // before the reader's time, so no loss
			read := newReader(s, stream)
			want := func(records, lost int) {
				t.Helper()
				before := 0
				for range 2 * min(lost, 1) { // a refusal lasts
					got, _, err := read()
					before += got
					wantLost(t, err, "entries are lost")
				}
				got, stats, err := read(AllowLoss())
				if got += before; err != nil || got != records || stats.Gauges[GaugeLost] != float64(lost) || (len(stats.Errors) > 0) != (lost > 0) {
					t.Fatalf("got %d records and %v lost, want %d and %d; errors: %v", got, stats.Gauges[GaugeLost], records, lost, stats.Errors)
				}
			}
			want(8, 0)
			s.fill(stream, 10, 30)
			for _, command := range c.commands {
				s.do(slices.Insert(slices.Clone(command), 1, any(stream))...)
			}
			want(20-c.lost, c.lost)
			s.fill(stream, 30, 35)
			want(5, 0)
		})
	}
}

func TestSpoutCountsUnreadEntriesThatAreGone(t *testing.T) {
	testRemovals(t, func(s *server, stream string) reader {
		return func(options ...Option) (int, gale.ComponentStats, error) {
			r := newReading(s.URL(), stream, append(options, Consumer("me"), ReadToEnd())...)
			err := run(s.t, r.Topology)
			return len(r.got.Values()), r.in(), err
		}
	})
}

func TestJoinsAGroupMadeAtTheEnd(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	stream := s.fill(s.key("s"), 0, 10)
	s.do("XGROUP", "CREATE", stream, "g", "$")
	s.fill(stream, 10, 20)
	r := newReading(s.URL(), stream, ReadToEnd())
	galetest.Run(t, r.Topology)
	r.got.Want(t, numbers(10, 20)...)
	r.wantLost(t, 0)
}

func TestUndecodableEntryIsADeadLetter(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	stream := s.fill(s.key("s"), 0, 2)
	s.do("XADD", stream, "7-0", "n", "{")
	build := func(options ...gale.SpoutOption) *gale.Topology {
		topology := gale.New("test", quiet)
		galetest.Collect(topology, "out", gale.AddSpout(topology, "in", Spout(s.URL(), "g", []string{stream}, JSON[int]("n"), Consumer("me"), ReadToEnd()), options...))
		return topology
	}
	wantError(t, run(t, build()), stream+"/7-0")
	var letters []gale.DeadLetter
	galetest.Run(t, build(gale.DeadLetters(func(_ context.Context, l gale.DeadLetter) error {
		letters = append(letters, l)
		return nil
	})))
	if len(letters) != 1 || letters[0].Origin != stream+"/7-0" || letters[0].Value.(Entry).Fields["n"] != "{" || s.pending(stream) != 0 {
		t.Fatalf("letters %v, with %d pending", letters, s.pending(stream))
	}
}

func TestSpoutRecoversALostReply(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	stream, p := s.fill(s.key("s"), 0, 100), newProxy(s)
	p.cutAt.Store(new("\r\n40-0\r\n"))
	r := newReading(p.url, stream)
	release := r.hold() // so that the earlier entries are pending too
	defer release()
	galetest.Start(t, r.Topology)
	until(t, "the reply is lost", func() bool {
		return p.cutAt.Load() == nil || r.in().Pending >= r.in().PendingLimit && r.in().Pending > 0
	})
	release()
	until(t, "all is acked", func() bool { return len(r.got.Values()) >= 100 && s.pending(stream) == 0 })
	r.got.Want(t, numbers(0, 100)...)
	if p.cutAt.Load() != nil {
		t.Fatal("no reply was lost")
	}
}

func TestSpoutWaitsWhileTheServerLoads(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	stream, p := s.fill(s.key("s"), 0, 10), newProxy(s)
	p.loading.Store(true)
	r := newReading(p.url, stream, ReadToEnd())
	running := galetest.Start(t, r.Topology)
	running.Until(func() bool { return r.in().Outage != "" })
	p.loading.Store(false)
	running.Wait()
	r.got.Want(t, numbers(0, 10)...)
}

func TestSpoutReportsALostGroup(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	stream := s.fill(s.key("s"), 0, 5)
	r := newReading(s.URL(), stream, AllowLoss())
	galetest.Start(t, r.Topology)
	r.await(t, 5)
	s.do("DEL", stream)
	s.fill(stream, 5, 10)
	r.await(t, 10)
	wantReported(t, r.in(), "lost its data")
}

func TestLostGroupIsNoFirstRun(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	stream := s.fill(s.key("s"), 0, 5)
	r, done := newReading(s.URL(), stream), make(chan error, 1)
	go func() { done <- run(t, r.Topology) }()
	r.await(t, 5)
	s.do("XGROUP", "DESTROY", stream, "g")
	wantLost(t, <-done, `the group "g" is gone`)

	next := newReading(s.URL(), stream, ReadToEnd())
	wantLost(t, run(t, next.Topology), `the group "g" is gone`)
	next.got.Want(t)
	next = newReading(s.URL(), stream, ReadToEnd(), AllowLoss())
	galetest.Run(t, next.Topology)
	next.got.Want(t, numbers(0, 5)...)
}

func TestSpoutStopsDuringAnOutage(t *testing.T) {
	t.Parallel()
	s := ownServer(t, testservice.Config{})
	r := newReading(s.URL(), s.fill("s", 0, 1))
	release := r.hold()
	defer release()
	running := galetest.Start(t, r.Topology)
	running.Until(func() bool { return r.in().Emitted == 1 })
	s.Crash()
	release()
	running.Stop()
	wantReported(t, r.in(), "delivered again")
}
