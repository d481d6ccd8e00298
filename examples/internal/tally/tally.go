// Package tally is the counting and printing that the word count examples share.
package tally

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/gale/gale"
)

// Totals holds the counts of the tasks that have finished.
type Totals struct {
	mu      sync.Mutex
	tallies []tally
}

type tally struct {
	word  string
	count int64
}

// Counter is a bolt that counts the words that the grouping gives to one task.
type Counter struct {
	counts map[string]*int64
	totals *Totals
}

// NewCounter prepares a task.
func (t *Totals) NewCounter(gale.Task) (*Counter, error) {
	return &Counter{counts: map[string]*int64{}, totals: t}, nil
}

// Execute counts a word.
func (c *Counter) Execute(_ context.Context, word string, _ *gale.Emitter[gale.None]) error {
	count := c.counts[word]
	if count == nil {
		count = new(int64)
		c.counts[strings.Clone(word)] = count // the word itself would keep a block of the file in memory
	}
	*count++
	return nil
}

// Close adds the task's counts to the totals.
func (c *Counter) Close() error {
	c.totals.mu.Lock()
	defer c.totals.mu.Unlock()
	for word, count := range c.counts {
		c.totals.tallies = append(c.totals.tallies, tally{word, *count})
	}
	return nil
}

// Print writes each word after its count, the most frequent first. To stderr it
// writes a summary of the run, whose components are "lines" and "count".
func (t *Totals) Print(stdout, stderr io.Writer, stats gale.Stats) error {
	slices.SortFunc(t.tallies, func(a, b tally) int { return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.word, b.word)) })
	out := bufio.NewWriter(stdout)
	for _, t := range t.tallies {
		fmt.Fprintf(out, "%d\t%s\n", t.count, t.word)
	}
	if err := out.Flush(); err != nil {
		return err
	}
	spout, seconds := stats.Component("lines"), stats.Elapsed.Seconds()
	_, err := fmt.Fprintf(stderr, "%d lines acked, %d failed in %.2f s: %.0f lines/s, %.0f words/s\n",
		spout.Acked, spout.Failed, seconds, float64(spout.Acked)/seconds, float64(stats.Component("count").Acked)/seconds)
	return err
}
