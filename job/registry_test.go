package job_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/job"
	"github.com/gale/gale/txn"
)

type wordList struct {
	Words []string `job:"words,required"`
}

func (s wordList) tuples() (tuples []numbered) {
	for i, word := range s.Words {
		tuples = append(tuples, numbered{word, int64(i)})
	}
	return tuples
}

type collector struct{ into *[]int64 }

func (c collector) Execute(_ context.Context, in struct{ N int64 }, _ *gale.Emitter[gale.None]) error {
	*c.into = append(*c.into, in.N)
	return nil
}

func (collector) FinishBatch(context.Context, *gale.Emitter[gale.None]) error { return nil }

func TestRegistry(t *testing.T) {
	var r job.Registry
	var collected []int64
	job.RegisterSpout(&r, "list", func(s wordList) (func(gale.Task) (gale.Spout[numbered, int64], error), error) {
		return gale.FromSeq(slices.Values(s.tuples())), nil
	})
	job.RegisterSource(&r, "batches", func(s wordList) (txn.Source[numbered], error) { return txn.FromSlice(s.tuples()), nil })
	job.RegisterBolt(&r, "lookup" /* in place of the built-in one */, func(s struct{ Word string }) (func(gale.Task) (gale.BasicBolt[numbered, numbered], error), error) {
		return gale.Func(func(_ context.Context, in numbered, out *gale.Emitter[numbered]) error {
			if in.Word == s.Word {
				return gale.Permanent(errors.New("banned"))
			}
			out.Emit(in)
			return nil
		}), nil
	})
	job.RegisterCommitter(&r, "collect", func(struct{}) (func(gale.Task) (func(txn.Attempt) collector, error), error) {
		return txn.PerAttempt(func(txn.Attempt) collector { return collector{&collected} }), nil
	})
	const rest = "dead_letters: dead\nbolts:\n  ban: {input: in, lookup: {word: b}}\n  out: {input: ban, file: out}\n"
	for _, text := range []string{
		atLeastOnce + "spouts: {in: {list: {words: [a, b, c]}}}\n" + rest,
		exactlyOnce + "spouts: {in: {batches: {words: [a, b, c]}}}\n" + rest + "  all: {input: ban, collect: }",
	} {
		inFolder(t)
		run(t, text, job.Using(&r))
		equal(t, sortedLines(t, "out"), `{"word":"a","n":0}; {"word":"c","n":2}`)
		mended, err := load(t, strings.Replace(text, "word: b", "word: z", 1), job.Using(&r))
		must(t, err)
		contains(t, content(t, "dead"), "banned")
		equal(t, replay(t, mended, job.Selection{}), "1 tried, 0 failed")
		equal(t, sortedLines(t, "out"), `{"word":"a","n":0}; {"word":"b","n":1}; {"word":"c","n":2}`)
	}
	equal(t, fmt.Sprint(collected), "[0 2 1]")
	_, err := load(t, exactlyOnce+"spouts: {in: {file: x}, b: {list: {words: a}}, c: {list: {word: a}}}\n"+rest, job.Using(&r))
	contains(t, err, `needs the field "word"`, "cannot be exactly-once", `did you mean "words"?`)
	contains(t, string(r.Schema()), `"collect"`)
}
