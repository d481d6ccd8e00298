package job_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/gale/gale"
	"github.com/gale/gale/job"
	"github.com/gale/gale/txn"
)

// scratch makes a folder with a job file in it.
func scratch(text string) (path string, remove func()) {
	dir, err := os.MkdirTemp("", "job")
	check(err)
	path = filepath.Join(dir, "job.yaml")
	check(os.WriteFile(path, []byte(text), 0o600))
	return path, func() { check(os.RemoveAll(dir)) }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleLoad() {
	path, remove := scratch(`
name: shout
guarantee: at-least-once
spouts:
  lines: {file: "${input}"}
bolts:
  loud: {input: lines, map: {line: upper(line)}}
  print: {input: loud, file: {path: "-", format: lines}}
`)
	defer remove()

	j, err := job.Load(path, job.Set("input", "testdata/names.txt"), job.Logger(slog.New(slog.DiscardHandler)))
	check(err)
	check(j.Run(context.Background()))
	fmt.Println(j.Topology().Stats().Component("lines").Acked, "lines")
	// Output:
	// HARBOUR
	// WIND
	// 2 lines
}

func ExampleMistakes() {
	path, remove := scratch(`name: copy
guarantee: exactly-once
state: copy.db
spouts:
  lines: {file: "-"}
bolts:
  write: {input: liens, file: out.jsonl}
`)
	defer remove()

	_, err := job.Load(path)
	mistakes, _ := errors.AsType[job.Mistakes](err)
	for _, m := range mistakes {
		fmt.Println(m.Line, m.Message)
	}
	// Output:
	// 5 spout "lines": it cannot be exactly-once: standard input cannot be read again after a failure; name a file, or make the guarantee at-least-once
	// 7 bolt "write": the input "liens" is no spout or bolt; did you mean "lines"?
}

func ExampleJob_Info() {
	j, err := job.Load("../examples/jobs/sales.yaml", job.Set("db", "2026.db"))
	check(err)
	info := j.Info()
	fmt.Println(info.ExactlyOnce, info.Finite)
	fmt.Println(info.Results[0])
	fmt.Println(info.DeadLetters)
	// Output:
	// true true
	// table totals in 2026.db
	// table dead_letters in 2026.db
}

func ExampleJob_Plan() {
	j, err := job.Load("../examples/jobs/wordcount.yaml")
	check(err)
	words, _ := j.Plan().Component("words")
	fmt.Println(words.Name, words.Kind)
	// Output: words basic bolt
}

func ExampleJob_Reset() {
	path, remove := scratch(`
name: names
guarantee: exactly-once
state: names.db
spouts:
  lines: {file: "${input}"}
bolts:
  save: {input: lines, sql: names}
`)
	defer remove()
	ctx := context.Background()
	j, err := job.Load(path, job.Set("input", "testdata/names.txt"))
	check(err)
	check(j.Run(ctx))

	lanes, err := j.Lanes(ctx)
	check(err)
	fmt.Println(lanes[0].Lane.Spout, "has committed:", lanes[0].TxID > 0)

	check(j.Reset(ctx))
	lanes, err = j.Lanes(ctx)
	check(err)
	fmt.Println(len(lanes), "lanes")
	// Output:
	// lines has committed: true
	// 0 lanes
}

func ExampleRegistry() {
	type guest struct{ Name string }
	type listSettings struct {
		Names []string `job:"names,required"`
	}
	type greetSettings struct {
		Greeting string `job:"greeting,required" doc:"What to say to each."`
	}

	var registry job.Registry
	job.RegisterSpout(&registry, "list", func(s listSettings) (func(gale.Task) (gale.Spout[guest, int64], error), error) {
		var guests []guest
		for _, name := range s.Names {
			guests = append(guests, guest{name})
		}
		return gale.FromSeq(slices.Values(guests)), nil
	})
	job.RegisterBolt(&registry, "greet", func(s greetSettings) (func(gale.Task) (gale.BasicBolt[guest, gale.None], error), error) {
		return gale.Func(func(_ context.Context, in guest, _ *gale.Emitter[gale.None]) error {
			fmt.Println(s.Greeting, in.Name)
			return nil
		}), nil
	})

	path, remove := scratch(`
name: greet
guarantee: at-least-once
spouts:
  guests: {list: {names: [Ada, Bo]}}
bolts:
  hello: {input: guests, greet: {greeting: Hello}}
`)
	defer remove()
	j, err := job.Load(path, job.Using(&registry))
	check(err)
	check(j.Run(context.Background()))
	// Output:
	// Hello Ada
	// Hello Bo
}

type amount struct{ Cents int64 }

// ledger prints the sum of a batch when the batch commits.
type ledger struct{ cents int64 }

func (l *ledger) Execute(_ context.Context, in amount, _ *gale.Emitter[gale.None]) error {
	l.cents += in.Cents
	return nil
}

func (l *ledger) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	fmt.Println(l.cents, "cents")
	return nil
}

// A source and a committer are the spout and the sink of an exactly-once job.
func ExampleRegisterCommitter() {
	var registry job.Registry
	job.RegisterSource(&registry, "till", func(struct{}) (txn.Source[amount], error) {
		return txn.FromSlice([]amount{{250}, {-50}, {1000}}), nil
	})
	job.RegisterCommitter(&registry, "ledger", func(struct{}) (func(gale.Task) (func(txn.Attempt) *ledger, error), error) {
		return txn.PerAttempt(func(txn.Attempt) *ledger { return new(ledger) }), nil
	})

	path, remove := scratch(`
name: takings
guarantee: exactly-once
state: takings.db
spouts:
  sales: {till: {}, batch_size: 3}
bolts:
  positive: {input: sales, filter: cents > 0}
  book: {input: positive, ledger: {}}
`)
	defer remove()
	j, err := job.Load(path, job.Using(&registry))
	check(err)
	check(j.Run(context.Background()))
	// Output: 1250 cents
}

func ExampleRegistry_Schema() {
	var schema struct{ Required []string }
	check(json.Unmarshal(new(job.Registry).Schema(), &schema))
	fmt.Println(schema.Required)
	// Output: [name guarantee spouts bolts]
}
