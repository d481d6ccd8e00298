package work

import (
	"context"
	"strings"

	"github.com/gale/gale"
)

// Counter is the counting code of every contender.
type Counter map[string]*int64

// Add counts a word.
func (c Counter) Add(word string) {
	n := c[word]
	if n == nil {
		n = new(int64)
		c[word] = n
	}
	*n++
}

// Total adds counters up.
func Total(counters ...Counter) map[string]int64 {
	counts := map[string]int64{}
	for _, c := range counters {
		for word, n := range c {
			counts[word] += *n
		}
	}
	return counts
}

// CountInLoop is the word count with no engine.
func CountInLoop(lines []string, c Counter) {
	for _, line := range lines {
		for word := range strings.FieldsSeq(line) {
			c.Add(word)
		}
	}
}

// AddBasicCount adds the bolts "split" and "count".
func AddBasicCount(t *gale.Topology, lines gale.Stream[string], newCounter func() Counter, options ...gale.BoltOption) {
	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(SplitLine), options...)
	gale.AddBasicBolt(t, "count", words.ByKey(gale.StringKey),
		func(gale.Task) (BasicCount, error) { return BasicCount(newCounter()), nil }, options...)
}

// SplitLine emits a line's words.
func SplitLine(_ context.Context, line string, out *gale.Emitter[string]) error {
	for word := range strings.FieldsSeq(line) {
		out.Emit(word)
	}
	return nil
}

// BasicCount is a bolt that counts words.
type BasicCount Counter

func (c BasicCount) Execute(_ context.Context, word string, _ *gale.Emitter[gale.None]) error {
	Counter(c).Add(word)
	return nil
}
