package main

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/gale/gale/bench/internal/race"
	"github.com/gale/gale/bench/internal/sqlcount"
)

const (
	medianLatency metric = "p50 ms"
	tailLatency   metric = "p99 ms"
	firstResult   metric = "ms"

	latencyRate = 2000
)

// The suites that count words. The bounds on latency and on the start are the first release's ratios, rounded up.
var (
	wordCountSuite = suite{
		name:    "wordcount",
		about:   "lines, split, count, from memory; gale and Storm track every word, and Flink takes a checkpoint each second",
		prepare: prepareWordCount,
		chart:   "Word count",
		targets: []target{
			{label: "Word count", metric: wordRate, of: "gale", to: "loop", atLeast: 1.4},
			{label: "Word count", metric: wordRate, of: "gale", to: "Flink", atLeast: 4},
			{label: "Word count", metric: wordRate, of: "gale", to: "Storm", atLeast: 12},
		},
	}
	tridentSuite = suite{
		name:    "trident",
		about:   "exactly-once word count from memory; gale commits to synced SQLite, and Trident to memory",
		prepare: prepareTrident,
		chart:   "Words, exactly once",
		targets: []target{{label: "Word count, exactly once", metric: wordRate, of: "gale", to: "Trident", atLeast: 5}},
	}
	jobFileSuite = suite{
		name:    "jobfile",
		about:   "examples/jobs/wordcount.yaml and the topology of examples/txwordcount, from a file into synced SQLite",
		prepare: prepareJobFile,
		targets: []target{{label: "`wordcount.yaml`", metric: wordRate, of: "gale", to: "Go", atLeast: 0.9}},
	}
	latencySuite = suite{
		name:    "latency",
		about:   "from emit to ack in the word count, at 2,000 lines a second; the first fifth of each run is left out",
		prepare: prepareLatency,
		targets: []target{{label: "Emit to ack", metric: tailLatency, of: "gale", to: "Storm", atMost: 0.2}},
	}
	startSuite = suite{
		name:    "start",
		about:   "from starting a process to its first word counted",
		prepare: prepareStart,
		targets: []target{{label: "Start to first result", metric: firstResult, of: "gale", to: "Flink", atMost: 0.003}},
	}
)

// countWords returns a turn that runs a word count over so many copies of the text, and checks it.
// If more is not nil, it records further figures.
func (env *environment) countWords(request race.Request, copies float64, more func(session, race.Reply, sample)) turn {
	input := env.text.resized(int(copies * float64(len(env.text.lines))))
	request.Book, request.Messages = filepath.Join(env.dir, "book"), int64(len(input.lines))
	written := writeLines(request.Book, input.book)
	return func(ctx context.Context, process session, s sample) error {
		if written != nil {
			return written
		}
		reply, err := process.call(ctx, request)
		if err != nil {
			return err
		}
		if s.record(wordRate, input.words, reply); more != nil {
			more(process, reply, s)
		}
		return wrong(input.verify(reply.Counts))
	}
}

// prepareWordCount gives Storm less text, so that each system runs for seconds.
func prepareWordCount(ctx context.Context, env *environment) ([]contender, error) {
	count := race.Request{Work: race.WordCount}
	fast, fastErr := env.field(ctx, env.countWords(count, 2, nil), galePlain, env.tuned(flinkWordCount()))
	loop, loopErr := env.field(ctx, env.countWords(race.Request{Work: race.Loop}, 2, nil), galePlain.named("loop"), nil)
	// Which of Storm's settings is faster depends on the machine.
	unbatched, _ := stormLatency()
	slow, err := env.peers(ctx, env.countWords(count, 0.25, nil), append(env.tuned(stormWordCount()), unbatched.named("Storm (unbatched)")))
	return slices.Concat(fast, loop, slow), errors.Join(fastErr, loopErr, err)
}

func prepareTrident(ctx context.Context, env *environment) ([]contender, error) {
	return env.field(ctx, env.countWords(race.Request{Work: race.ExactCount}, 0.75, nil), galeFull, env.tuned(trident()))
}

func prepareJobFile(ctx context.Context, env *environment) ([]contender, error) {
	input, path := env.text.resized(3*len(env.text.lines)), filepath.Join(env.dir, "text")
	job, err := shippedJob("wordcount")
	if err = errors.Join(err, writeLines(path, input.lines)); err != nil {
		return nil, err
	}
	count := func(work string) turn {
		request := race.Request{Work: work, Job: job, Variables: map[string]string{"input": path}}
		return intoSQLite(env, request, func(ctx context.Context, db *sql.DB, reply race.Reply, s sample) error {
			s.record(wordRate, input.words, reply)
			counts, err := sqlcount.Read(ctx, db)
			if err != nil {
				return err
			}
			return wrong(input.verify(counts))
		})
	}
	file, fileErr := env.field(ctx, count(race.Job), galeFull, nil)
	program, err := env.field(ctx, count(race.FileCount), galeFull.named("Go"), nil)
	return append(file, program...), errors.Join(fileErr, err)
}

func prepareLatency(ctx context.Context, env *environment) ([]contender, error) {
	copies := min(1, 3*latencyRate/float64(len(env.text.lines)))
	return env.field(ctx, env.countWords(race.Request{Work: race.WordCount, PerSecond: latencyRate}, copies, func(_ session, reply race.Reply, s sample) {
		settled := slices.Sorted(slices.Values(reply.Latencies[len(reply.Latencies)/5:]))
		delete(s, wordRate) // it is given
		s[medianLatency], s[tailLatency] = settled[len(settled)/2], settled[len(settled)*99/100]
	}), galePlain, env.tuned(stormLatency()))
}

func prepareStart(ctx context.Context, env *environment) ([]contender, error) {
	flink, _ := flinkWordCount()
	flink.cold = true
	return env.field(ctx, env.countWords(race.Request{Work: race.WordCount}, 0.01, func(process session, reply race.Reply, s sample) {
		clear(s)
		s[firstResult] = time.UnixMicro(reply.FirstResult).Sub(process.started).Seconds() * 1e3
	}), galePlain, []entrant{flink})
}
