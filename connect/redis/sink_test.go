package redis

import (
	"strconv"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
)

func TestSinkFailsOnlyTheCulprits(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	s.do("RPUSH", s.key("list"), "x")
	feed := galetest.NewFeed(append([]int{0, -1, 1, -2}, numbers(2, 200)...)...)
	topology := gale.New("test", quiet)
	gale.AddBolt(topology, "count", gale.AddSpout(topology, "in", feed.Spout).Shuffle(), Sink(s.URL(), func(n int, c *Changes) error {
		_ = countInto(s.prefix)(n, c)
		switch n {
		case -1:
			c.Add(s.key("list"), 1)
		case -2:
			return errInjected
		}
		return nil
	}), gale.Parallelism(2))
	galetest.Run(t, topology)
	feed.WantFailed(t, -1, -2)
	feed.WantAcked(t, numbers(0, 200)...)
	s.wantCounted(200, true)
}

func TestSinkWaitsWhileTheServerLoads(t *testing.T) {
	t.Parallel()
	s := sharedServer(t)
	p := newProxy(s)
	p.loading.Store(true)
	feed := galetest.NewOpenFeed[int]()
	topology := gale.New("test", quiet)
	values := gale.AddSpout(topology, "in", feed.Spout, gale.Retry(gale.RetryPolicy{Attempts: 1}))
	gale.AddBolt(topology, "count", values.Shuffle(), Sink(p.url, countInto(s.prefix)))
	running := galetest.Start(t, topology)
	feed.Send(0, 1, 2)
	running.Until(func() bool { return topology.Stats().Component("count").Outage != "" })
	if len(feed.Acked()) > 0 {
		t.Fatalf("%v were acked unwritten", feed.Acked())
	}
	p.loading.Store(false)
	running.Until(func() bool { return len(feed.Acked()) == 3 })
	s.wantCounted(3, true)
	running.Until(func() bool { return topology.Stats().Component("count").Outage == "" })
}

func setLatest(key string) func(int, *Changes) error {
	return func(n int, c *Changes) error {
		c.SetField(key, "f", strconv.Itoa(n))
		c.Place(int64(n), 0)
		return nil
	}
}

func TestSinkKeepsTheLatestPlace(t *testing.T) {
	t.Parallel()
	s, feed, topology := sharedServer(t), galetest.NewOpenFeed[int](), gale.New("test", quiet)
	gale.AddBolt(topology, "set", gale.AddSpout(topology, "in", feed.Spout).Shuffle(), Sink(s.URL(), setLatest(s.key("h"))))
	running := galetest.Start(t, topology)
	for i, values := range [][]int{{9, 3}, {5, 4}} {
		feed.Send(values...)
		running.Until(func() bool { return len(feed.Acked()) == 2*(i+1) })
		s.want("9", "HGET", s.key("h"), "f")
	}
}
