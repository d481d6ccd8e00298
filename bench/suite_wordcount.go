package main

import (
	"context"
	"errors"
	"strings"

	"github.com/gale/gale"
)

func init() {
	register(suite{
		name:  "wordcount",
		about: "lines, split, count, from memory; only gale tracks each word",
		prepare: func(_ context.Context, env *environment) ([]contender, error) {
			return []contender{
				plainWordCount("one loop", env.text, countInLoop),
				plainWordCount("channels", env.text, countOverChannels),
				trackedWordCount("gale", env.text, addBasicCount),
				trackedWordCount("gale, 2 tasks a bolt", env.text, addBasicCount, gale.Parallelism(2)),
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

// counter is the counting code of every contender.
type counter map[string]*int64

func (c counter) add(word string) {
	n := c[word]
	if n == nil {
		n = new(int64)
		c[word] = n
	}
	*n++
}

func total(counters ...counter) map[string]int64 {
	counts := map[string]int64{}
	for _, c := range counters {
		for word, n := range c {
			counts[word] += *n
		}
	}
	return counts
}

func plainWordCount(name string, text *text, count func(lines []string, c counter)) contender {
	return contender{name, func(_ context.Context, s *sample) error {
		c := counter{}
		return s.measure(wordRate, text.words,
			func() error { count(text.lines, c); return nil },
			func() error { return text.verify(total(c)) })
	}}
}

func countInLoop(lines []string, c counter) {
	for _, line := range lines {
		for word := range strings.FieldsSeq(line) {
			c.add(word)
		}
	}
}

func countOverChannels(input []string, c counter) {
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
		c.add(word)
	}
}

// addCount adds the split and count bolts. Each count task takes its counter
// from newCounter.
type addCount func(t *gale.Topology, lines gale.Stream[string], newCounter func() counter, options ...gale.BoltOption)

func trackedWordCount(name string, text *text, add addCount, options ...gale.BoltOption) contender {
	return contender{name, func(ctx context.Context, s *sample) error {
		t := gale.New("wordcount")
		spout := &sequenceSpout[string]{n: int64(len(text.lines)), value: func(i int64) string { return text.lines[i] }}
		var counters collection[counter]
		add(t, gale.AddSpout(t, "lines", instance(spout)), func() counter { return counters.add(counter{}) }, options...)
		return s.measure(wordRate, text.words,
			func() error { return runWatched(ctx, t) },
			func() error { return errors.Join(spout.verify(), text.verify(total(counters.all...))) })
	}}
}

func addBasicCount(t *gale.Topology, lines gale.Stream[string], newCounter func() counter, options ...gale.BoltOption) {
	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(splitLine), options...)
	gale.AddBasicBolt(t, "count", words.ByKey(gale.StringKey),
		func(gale.Task) (basicCount, error) { return basicCount(newCounter()), nil }, options...)
}

func splitLine(_ context.Context, line string, out *gale.Emitter[string]) error {
	for word := range strings.FieldsSeq(line) {
		out.Emit(word)
	}
	return nil
}

type basicCount counter

func (c basicCount) Execute(_ context.Context, word string, _ *gale.Emitter[gale.None]) error {
	counter(c).add(word)
	return nil
}

func addManualCount(t *gale.Topology, lines gale.Stream[string], newCounter func() counter, options ...gale.BoltOption) {
	words := gale.AddBolt(t, "split", lines.Shuffle(), instance(manualSplit{}), options...)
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

type manualCount counter

func (c manualCount) Execute(_ context.Context, word gale.Tuple[string], out *gale.Output[gale.None]) error {
	counter(c).add(word.Value)
	out.Ack(word.Anchor)
	return nil
}
