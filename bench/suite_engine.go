package main

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/gale/gale/bench/internal/race"
)

// The suites that hold a part of gale against the least that could do its work.
var (
	chainSuite = suite{
		name:    "chain",
		about:   "tracked numbers through bolts that only pass them on, to one that checks their order; and the word count with 18 such bolts between its two",
		prepare: prepareChain,
		targets: []target{
			{label: "Ten cheap bolts", metric: seconds, of: "ten", to: "one", atMost: 2},
			{label: "Word count in twenty bolts", metric: seconds, of: "twenty", to: "two", atMost: 2},
		},
	}
	linesSuite = suite{
		name:    "lines",
		about:   "the lines of a file; gale tracks each to a bolt as a string and checks its UTF-8, and bufio.Scanner makes no string",
		prepare: prepareLines,
		targets: []target{{label: "The line spout", metric: recordRate, of: "gale", to: "scanner", atLeast: 0.5}},
	}
)

// tally returns a turn whose reply must have n records, and a sum that the work defines.
func tally(request race.Request, n, sum int64) turn {
	return func(ctx context.Context, process session, s sample) error {
		reply, err := process.call(ctx, request)
		if err != nil {
			return err
		}
		s.record(recordRate, n, reply)
		return errors.Join(same(reply.Digest.Rows, n), same(reply.Digest.Sum, sum))
	}
}

func prepareChain(ctx context.Context, env *environment) ([]contender, error) {
	n := env.size(10_000_000)
	ten, tenErr := env.field(ctx, tally(race.Request{Work: race.Relay, Messages: n, Relays: 10}, n, 0), galePlain.named("ten"), nil)
	one, err := env.field(ctx, tally(race.Request{Work: race.Relay, Messages: n, Relays: 1}, n, 0), galePlain.named("one"), nil)
	twenty, twentyErr := env.field(ctx, env.countWords(race.Request{Work: race.WordCount, Relays: 18}, 1, nil), galePlain.named("twenty"), nil)
	two, twoErr := env.field(ctx, env.countWords(race.Request{Work: race.WordCount}, 1, nil), galePlain.named("two"), nil)
	return slices.Concat(ten, one, twenty, two), errors.Join(tenErr, err, twentyErr, twoErr)
}

func prepareLines(ctx context.Context, env *environment) ([]contender, error) {
	input, path := env.text.resized(10*len(env.text.lines)), filepath.Join(env.dir, "text")
	n := int64(len(input.lines))
	spout, spoutErr := env.field(ctx, tally(race.Request{Work: race.LineSpout, Book: path}, n, input.bytes-n), galeFull, nil)
	scanner, err := env.field(ctx, tally(race.Request{Work: race.Scanner, Book: path}, n, input.bytes-n), galeFull.named("scanner"), nil)
	return append(spout, scanner...), errors.Join(spoutErr, err, writeLines(path, input.lines))
}
