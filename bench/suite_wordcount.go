package main

import (
	"context"
	"errors"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/bench/internal/work"
)

// channelBuffer is the size of the baselines' channels.
const channelBuffer = 4096

func init() {
	register(suite{
		name:  "wordcount",
		about: "lines, split, count, from memory; only gale tracks each word",
		prepare: func(_ context.Context, env *environment) ([]contender, error) {
			return []contender{
				plainWordCount("one loop", env.text, work.CountInLoop),
				plainWordCount("channels", env.text, countOverChannels),
				trackedWordCount("gale", env.text, work.AddBasicCount),
				trackedWordCount("gale, 2 tasks a bolt", env.text, work.AddBasicCount, gale.Parallelism(2)),
				trackedWordCount("gale, manual acks", env.text, addManualCount),
			}, nil
		},
		targets: []target{
			{metric: wordRate, of: "gale", to: "one loop", atLeast: 0.8},
			{metric: wordRate, of: "gale", to: "channels", atLeast: 1.8},
			{metric: wordRate, of: "gale, manual acks", to: "gale"},
		},
	})
}

func plainWordCount(name string, text *text, count func(lines []string, c work.Counter)) contender {
	return contender{name, func(_ context.Context, s *sample) error {
		c := work.Counter{}
		return s.measure(wordRate, text.words,
			func() error { count(text.lines, c); return nil },
			func() error { return text.verify(work.Total(c)) })
	}}
}

func countOverChannels(input []string, c work.Counter) {
	lines, words := make(chan string, channelBuffer), make(chan string, channelBuffer)
	go func() {
		defer close(lines)
		for _, line := range input {
			lines <- line
		}
	}()
	go func() {
		defer close(words)
		for line := range lines {
			for word := range strings.FieldsSeq(line) {
				words <- word
			}
		}
	}()
	for word := range words {
		c.Add(word)
	}
}

// addCount adds the split and count bolts. Each count task takes its counter
// from newCounter.
type addCount func(t *gale.Topology, lines gale.Stream[string], newCounter func() work.Counter, options ...gale.BoltOption)

func trackedWordCount(name string, text *text, add addCount, options ...gale.BoltOption) contender {
	return contender{name, func(ctx context.Context, s *sample) error {
		t := gale.New("wordcount")
		spout := &work.Sequence[string]{N: int64(len(text.lines)), Value: func(i int64) string { return text.lines[i] }}
		var counters work.Collection[work.Counter]
		add(t, gale.AddSpout(t, "lines", work.Instance(spout)), func() work.Counter { return counters.Add(work.Counter{}) }, options...)
		return s.measure(wordRate, text.words,
			func() error { return work.RunWatched(ctx, t) },
			func() error { return errors.Join(spout.Verify(), text.verify(work.Total(counters.All...))) })
	}}
}

func addManualCount(t *gale.Topology, lines gale.Stream[string], newCounter func() work.Counter, options ...gale.BoltOption) {
	words := gale.AddBolt(t, "split", lines.Shuffle(), work.Instance(manualSplit{}), options...)
	gale.AddBolt(t, "count", words.ByKey(gale.StringKey),
		func(gale.Task) (manualCount, error) { return manualCount(newCounter()), nil }, options...)
}

type manualSplit struct{}

func (manualSplit) Execute(_ context.Context, line gale.Tuple[string], out *gale.Output[string]) error {
	for word := range strings.FieldsSeq(line.Value) {
		if err := out.Emit(word, line.Anchor); err != nil {
			return err
		}
	}
	out.Ack(line.Anchor)
	return nil
}

type manualCount work.Counter

func (c manualCount) Execute(_ context.Context, word gale.Tuple[string], out *gale.Output[gale.None]) error {
	work.Counter(c).Add(word.Value)
	out.Ack(word.Anchor)
	return nil
}
