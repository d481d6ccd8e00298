// Gale is the benchmark's runner for plain topologies. It links no connector,
// so its memory and its time to start are those of a program that needs none.
package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/work"
)

func main() {
	race.Serve(map[string]func(race.Request) (race.Reply, error){race.WordCount: wordCount, race.Loop: loop, race.Relay: relay})
}

func loop(r race.Request) (race.Reply, error) {
	book, err := r.Lines()
	counter, meter := work.Counter{}, race.StartMeter()
	for left := r.Messages; left > 0; left -= int64(len(book)) {
		work.CountInLoop(book[:min(left, int64(len(book)))], counter)
	}
	reply := meter.Reading()
	reply.Counts = work.Total(counter)
	return reply, err
}

func relay(r race.Request) (race.Reply, error) {
	t, end := gale.New("relay"), new(work.Sink)
	spout := &work.Sequence[int64]{N: r.Messages, Value: func(i int64) int64 { return i }}
	work.AddRelays(t, gale.AddSpout(t, "numbers", work.Instance(spout)), r.Relays, end)
	meter := race.StartMeter()
	err := work.RunWatched(context.Background(), t)
	reply := meter.Reading()
	reply.Digest = end.Digest()
	return reply, errors.Join(err, spout.Verify())
}

func wordCount(r race.Request) (race.Reply, error) {
	book, err := r.Lines()
	if err != nil {
		return race.Reply{}, err
	}
	sequence := &work.Sequence[string]{N: r.Messages, Value: func(i int64) string { return book[i%int64(len(book))] }}
	paced := &pacedSpout{Sequence: sequence, perSecond: r.PerSecond}
	var spout gale.Spout[string, int64] = sequence
	if r.PerSecond > 0 {
		spout = paced
	}

	t := gale.New("wordcount")
	tasks := gale.Parallelism(runtime.GOMAXPROCS(0)) // as examples/wordcount has
	words := gale.AddBasicBolt(t, "split", gale.AddSpout(t, "lines", work.Instance(spout)).Shuffle(), gale.Func(work.SplitLine), tasks)
	for i := range r.Relays {
		words = gale.AddBasicBolt(t, fmt.Sprint("relay", i), words.Shuffle(), gale.Func(work.Pass[string]), tasks)
	}
	var counts work.Collection[*count]
	gale.AddBasicBolt(t, "count", words.ByKey(gale.StringKey), func(gale.Task) (*count, error) {
		return counts.Add(&count{Counter: work.Counter{}}), nil
	}, tasks)

	meter := race.StartMeter()
	err = work.RunWatched(context.Background(), t)
	reply := meter.Reading()
	var counters []work.Counter
	for _, c := range counts.All {
		counters = append(counters, c.Counter)
		if c.first != 0 && (reply.FirstResult == 0 || c.first < reply.FirstResult) {
			reply.FirstResult = c.first
		}
	}
	reply.Counts, reply.Latencies = work.Total(counters...), paced.latencies
	return reply, errors.Join(err, sequence.Verify())
}

// count notes when it counted its first word.
type count struct {
	work.Counter
	first int64
}

func (c *count) Execute(_ context.Context, word string, _ *gale.Emitter[gale.None]) error {
	if c.Add(word); c.first == 0 {
		c.first = time.Now().UnixMicro()
	}
	return nil
}
