package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/work"
	"github.com/gale/gale/internal/test/stormtest"
	"github.com/gale/gale/internal/test/testservice"
	"github.com/gale/gale/multilang"
)

const (
	// Both contenders are timed from their first ack to their last, which leaves out starting up.
	emitRate metric = "K words/s"
	// pythonLines is as much of the text as a Python bolt splits in a few seconds.
	pythonLines = 12_000
)

const pythonSplit = `
import pystorm
class Split(pystorm.Bolt):
    def process(self, tup):
        for word in tup.values.line.split():
            self.emit([word])
Split().run()`

var multilangSuite = suite{
	name:    "multilang",
	about:   "word count with one pystorm split bolt, every word tracked",
	prepare: prepareMultilang,
	targets: []target{{label: "A Python bolt", metric: emitRate, of: "gale", to: "Storm", atLeast: 1}},
}

func prepareMultilang(_ context.Context, env *environment) ([]contender, error) {
	python, err := testservice.Python()
	if err != nil {
		return nil, err
	}
	cluster, err := stormtest.Start(testservice.Config{Benchmark: !env.runners.quick})
	if err != nil {
		return nil, err
	}
	env.onClose(cluster.Close)
	command, input := []string{python, "-c", pythonSplit}, env.text.resized(min(len(env.text.lines), pythonLines))
	timed := func(name string, count func(context.Context) (map[string]int64, time.Duration, error)) contender {
		return contender{name, func(ctx context.Context, s sample) error {
			counts, elapsed, err := count(ctx)
			if err != nil {
				return err
			}
			s[emitRate] = float64(input.words) / 1e3 / elapsed.Seconds()
			return wrong(input.verify(counts))
		}}
	}
	return []contender{
		timed("gale", func(ctx context.Context) (map[string]int64, time.Duration, error) {
			return splitUnderGale(ctx, command, input.lines)
		}),
		timed("Storm", func(context.Context) (map[string]int64, time.Duration, error) {
			result, err := cluster.Run(splitUnderStorm(command, input.lines))
			return result.Counts, result.Elapsed, err
		}),
	}, nil
}

func splitUnderStorm(command, lines []string) stormtest.Topology {
	return stormtest.Topology{
		Name: "multilang",
		// A ShellBolt emits from a thread of its own, so its emits cannot be batched.
		Conf: map[string]any{
			"topology.max.spout.pending": 500, "topology.acker.executors": 1, "topology.message.timeout.secs": 120,
			"topology.stats.sample.rate": 0.0005, "topology.disable.loadaware.messaging": true,
			// Idle threads must not spin on the cores that Python needs.
			"topology.bolt.wait.progressive.level2.count": 0,
		},
		Components: []stormtest.Component{
			{Name: "lines", Kind: stormtest.Feed, Values: lines, Replay: true, Streams: map[string][]string{"default": {"line"}}},
			{Name: "split", Kind: stormtest.Shell, Command: command, Streams: map[string][]string{"default": {"word"}},
				Inputs: []stormtest.Input{{From: "lines", Grouping: "shuffle"}}},
			{Name: "count", Kind: stormtest.Count, Inputs: []stormtest.Input{{From: "split", Grouping: "key"}}},
		},
	}
}

// ackTimer notes when a spout had its first ack and its last.
type ackTimer struct {
	*work.Sequence[string]
	first, last time.Time
}

func (a *ackTimer) Ack(id int64) {
	if a.last = time.Now(); a.first.IsZero() {
		a.first = a.last
	}
	a.Sequence.Ack(id)
}

func splitUnderGale(ctx context.Context, command, lines []string) (map[string]int64, time.Duration, error) {
	counts := map[string]int64{}
	spout := &ackTimer{Sequence: &work.Sequence[string]{N: int64(len(lines)), Value: func(i int64) string { return lines[i] }}}
	t := gale.New("multilang", gale.Logger(slog.New(slog.DiscardHandler)))
	words := gale.AddBolt(t, "split", gale.AddSpout(t, "lines", work.Instance(spout)).Shuffle(), multilang.Bolt[string, string](command, multilang.InputFields("line")))
	gale.AddBasicBolt(t, "count", words.ByKey(gale.StringKey), gale.Func(func(_ context.Context, word string, _ *gale.Emitter[gale.None]) error {
		counts[word]++
		return nil
	}))
	if err := work.RunWatched(ctx, t); err != nil {
		return nil, 0, err
	}
	return counts, spout.last.Sub(spout.first), spout.Verify()
}
