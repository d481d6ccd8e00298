package gale_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
)

func splitWords(_ context.Context, line string, out *gale.Emitter[string]) error {
	for word := range strings.FieldsSeq(line) {
		out.Emit(word)
	}
	return nil
}

func show[T any](_ context.Context, v T, _ *gale.Emitter[gale.None]) error {
	fmt.Println(v)
	return nil
}

func each[T any](values ...T) func(gale.Task) (gale.Spout[T, int64], error) {
	return gale.FromSeq(slices.Values(values))
}

func mustRun(t *gale.Topology) {
	if err := t.Run(context.Background()); err != nil {
		panic(err)
	}
}

type wordCounts map[string]int

func (c wordCounts) Execute(_ context.Context, word string, _ *gale.Emitter[string]) error {
	c[word]++
	return nil
}

func (c wordCounts) Drain(_ context.Context, out *gale.Emitter[string]) error {
	for word, n := range c {
		out.Emit(fmt.Sprint(word, " ", n))
	}
	clear(c)
	return nil
}

// Each task of "count" owns some of the words, and emits its counts when input runs dry.
func Example() {
	t := gale.New("wordcount")
	lines := gale.AddSpout(t, "lines", gale.FromSeq(strings.Lines("to be or\nnot to be")))
	words := gale.AddBasicBolt(t, "split", lines.Shuffle(), gale.Func(splitWords))
	counts := gale.AddBasicBolt(t, "count", words.ByKey(gale.StringKey),
		func(gale.Task) (wordCounts, error) { return wordCounts{}, nil }, gale.Parallelism(4))
	gale.AddBasicBolt(t, "show", counts.Global(), gale.Func(show[string]))
	if err := t.Run(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Unordered output:
	// be 2
	// not 1
	// or 1
	// to 2
}

type jobQueue struct{ jobs []string }

func (q *jobQueue) Next(_ context.Context, out *gale.SpoutOutput[string, string]) error {
	if len(q.jobs) == 0 {
		return io.EOF
	}
	out.Emit(q.jobs[0], q.jobs[0])
	q.jobs = q.jobs[1:]
	return nil
}

func (*jobQueue) Ack(id string)               { fmt.Println("acked", id) }
func (*jobQueue) Fail(id string, cause error) { fmt.Printf("failed %s: %v\n", id, cause) }

func parse(_ context.Context, text string, out *gale.Emitter[int]) error {
	n, err := strconv.Atoi(text)
	if err != nil {
		return gale.Permanent(errors.New("not a number"))
	}
	out.Emit(n)
	return nil
}

func ExampleSpout() {
	t := gale.New("jobs", gale.MaxPending(1))
	jobs := gale.AddSpout(t, "queue", func(gale.Task) (*jobQueue, error) { return &jobQueue{[]string{"1", "two"}}, nil })
	gale.AddBasicBolt(t, "parse", jobs.Shuffle(), gale.Func(parse))
	mustRun(t)
	// Output:
	// acked 1
	// failed two: bolt "parse": not a number
}

type neverAcks struct{}

func (neverAcks) Execute(context.Context, gale.Tuple[string], *gale.Output[gale.None]) error {
	return nil
}

func ExampleMessageTimeout() {
	t := gale.New("jobs", gale.MessageTimeout(20*time.Millisecond))
	jobs := gale.AddSpout(t, "queue", func(gale.Task) (*jobQueue, error) { return &jobQueue{[]string{"1"}}, nil })
	gale.AddBolt(t, "forgetful", jobs.Shuffle(), func(gale.Task) (neverAcks, error) { return neverAcks{}, nil })
	mustRun(t)
	// Output: failed 1: timed out after 20ms, still held by "forgetful"
}

type wire struct{ io.Reader }

func (w wire) Read(context.Context) (word, id string, err error) {
	_, err = fmt.Fscan(w.Reader, &word)
	return word, word, err
}

func (wire) Ack(id string)      { fmt.Println("confirmed", id) }
func (wire) Fail(string, error) {}

func ExampleBlocking() {
	t := gale.New("wire")
	gale.AddSpout(t, "socket", gale.Blocking(func(gale.Task) (wire, error) { return wire{strings.NewReader("ping pong")}, nil }))
	mustRun(t)
	// Output:
	// confirmed ping
	// confirmed pong
}

func ExampleRetry() {
	t, tries := gale.New("save"), 0
	rows := gale.AddSpout(t, "rows", each("row"), gale.Retry(gale.RetryPolicy{Attempts: 2, Backoff: time.Millisecond}))
	gale.AddBasicBolt(t, "save", rows.Shuffle(), gale.Func(func(context.Context, string, *gale.Emitter[gale.None]) error {
		if tries++; tries < 4 {
			return gale.Outage(errors.New("connection refused")) // uses up no attempt
		}
		fmt.Println("saved on try", tries)
		return nil
	}))
	mustRun(t)
	// Output: saved on try 4
}

func ExampleDeadLetters() {
	t := gale.New("numbers", gale.DeadLetters(func(_ context.Context, letter gale.DeadLetter) error {
		fmt.Printf("put aside %q: %v\n", letter.Value, letter.Cause)
		return nil
	}))
	gale.AddBasicBolt(t, "parse", gale.AddSpout(t, "texts", each("1", "two", "3")).Shuffle(), gale.Func(parse))
	mustRun(t)
	// Output: put aside "two": bolt "parse": not a number
}

// batcher holds its tuples, and emits one child of them all.
type batcher struct {
	words   []string
	anchors []gale.Anchor
}

func (b *batcher) Execute(ctx context.Context, in gale.Tuple[string], out *gale.Output[[]string]) error {
	b.words, b.anchors = append(b.words, in.Value), append(b.anchors, in.Anchor)
	if len(b.words) < 2 {
		return nil
	}
	return b.Drain(ctx, out)
}

func (b *batcher) Drain(_ context.Context, out *gale.Output[[]string]) error {
	if len(b.words) == 0 {
		return nil
	}
	err := out.Emit(b.words, b.anchors...)
	for _, anchor := range b.anchors {
		out.Ack(anchor)
	}
	*b = batcher{}
	return err
}

func ExampleBolt() {
	t := gale.New("batches")
	words := gale.AddSpout(t, "words", each("a", "b", "c"))
	batches := gale.AddBolt(t, "batch", words.Shuffle(), func(gale.Task) (*batcher, error) { return new(batcher), nil })
	gale.AddBasicBolt(t, "show", batches.Shuffle(), gale.Func(show[[]string]))
	mustRun(t)
	// Output:
	// [a b]
	// [c]
}

type fetcher struct{ calls sync.WaitGroup }

func (f *fetcher) Execute(_ context.Context, in gale.Tuple[string], out *gale.Output[string]) error {
	out = out.Async(8)
	f.calls.Go(func() {
		_ = out.Emit("fetched "+in.Value, in.Anchor)
		out.Ack(in.Anchor)
	})
	return nil
}

func (f *fetcher) Close() error { f.calls.Wait(); return nil }

func ExampleOutput_Async() {
	t := gale.New("crawl")
	paths := gale.AddSpout(t, "paths", each("/a", "/b"))
	pages := gale.AddBolt(t, "fetch", paths.Shuffle(), func(gale.Task) (*fetcher, error) { return new(fetcher), nil })
	gale.AddBasicBolt(t, "show", pages.Shuffle(), gale.Func(show[string]))
	mustRun(t)
	// Unordered output:
	// fetched /a
	// fetched /b
}

func ExampleSide() {
	const rejects gale.Side[string] = "rejects"
	t := gale.New("numbers")
	numbers := gale.AddBasicBolt(t, "parse", gale.AddSpout(t, "texts", each("1", "two")).Shuffle(),
		gale.Func(func(ctx context.Context, text string, out *gale.Emitter[int]) error {
			if parse(ctx, text, out) != nil {
				rejects.Emitter(out).Emit(text)
			}
			return nil
		}))
	gale.AddBasicBolt(t, "show", rejects.Of(numbers).Shuffle(), gale.Func(show[string]))
	mustRun(t)
	// Output: two
}

func ExampleMerge() {
	t := gale.New("mixed")
	words, numbers := gale.AddSpout(t, "words", each("one")), gale.AddSpout(t, "numbers", each(2))
	gale.AddBasicBolt(t, "show", gale.Merge(words.Shuffle(), gale.Convert(numbers.Shuffle(), strconv.Itoa)),
		gale.Func(func(_ context.Context, text string, out *gale.Emitter[gale.None]) error {
			fmt.Println(text, "from", out.Source().Component)
			return nil
		}))
	mustRun(t)
	// Unordered output:
	// one from words
	// 2 from numbers
}

func ExampleStream_Custom() {
	t := gale.New("parity")
	byParity := gale.AddSpout(t, "numbers", each(7, 8)).Custom(func(_ gale.Task, tasks []int) func(int) []int {
		return func(n int) []int { return tasks[n%2:][:1] }
	})
	gale.AddBasicBolt(t, "show", byParity, func(task gale.Task) (gale.BasicBolt[int, gale.None], error) {
		return gale.Func(func(_ context.Context, n int, _ *gale.Emitter[gale.None]) error {
			fmt.Println(n, "on task", task.Index)
			return nil
		})(task)
	}, gale.Parallelism(2))
	mustRun(t)
	// Unordered output:
	// 7 on task 1
	// 8 on task 0
}

func ExampleStream_Direct() {
	t := gale.New("direct")
	sent := gale.AddBasicBolt(t, "send", gale.AddSpout(t, "words", each("hello")).Shuffle(), func(task gale.Task) (gale.BasicBolt[string, string], error) {
		receiver, _ := task.Plan().Component("receive")
		return gale.Func(func(_ context.Context, word string, out *gale.Emitter[string]) error {
			out.To(receiver.Tasks[2]).Emit(word)
			return nil
		})(task)
	})
	gale.AddBasicBolt(t, "receive", sent.Direct(), gale.Func(show[string]), gale.Parallelism(3))
	mustRun(t)
	fmt.Println("acked by the third task:", t.Stats().Component("receive").Tasks[2].Acked)
	// Output:
	// hello
	// acked by the third task: 1
}

func ExampleKey() {
	key := gale.StringKey("shop").AndInt(7)
	fmt.Println(key == gale.BytesKey([]byte("shop")).AndInt(7), key == gale.IntKey(7).AndString("shop"))
	// Output: true false
}

type alarm struct{ ring func() }

func (alarm) Execute(context.Context, string, *gale.Emitter[gale.None]) error { return nil }

func (a alarm) Tick(context.Context, *gale.Emitter[gale.None]) error {
	a.ring()
	return nil
}

// An endless topology runs until its context ends, here at the first tick.
func ExampleTicker() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	t := gale.New("alarm")
	events := gale.AddSpout(t, "events", gale.FromChan(make(chan string)))
	gale.AddBasicBolt(t, "alarm", events.Shuffle(), func(gale.Task) (alarm, error) { return alarm{cancel}, nil }, gale.TickEvery(time.Millisecond))
	fmt.Println(t.Run(ctx))
	// Output: context canceled
}

func ExampleTopology_Pause() {
	t := gale.New("paused")
	gale.AddBasicBolt(t, "show", gale.AddSpout(t, "words", each("hello")).Shuffle(), gale.Func(show[string]))
	t.Pause()
	time.AfterFunc(10*time.Millisecond, func() {
		fmt.Println("resuming")
		t.Resume()
	})
	mustRun(t)
	// Output:
	// resuming
	// hello
}

func ExampleTopology_Stats() {
	t := gale.New("words")
	gale.AddBasicBolt(t, "split", gale.AddSpout(t, "lines", each("to be or", "not to be")).Shuffle(), gale.Func(splitWords))
	mustRun(t)
	for _, c := range t.Stats().Components {
		fmt.Println(c.Name, "emitted", c.Emitted, "and acked", c.Acked)
	}
	// Output:
	// lines emitted 2 and acked 2
	// split emitted 6 and acked 2
}

func ExampleTopology_Plan() {
	t := gale.New("words")
	gale.AddSpout(t, "lines", each("to be"))
	gale.AddBasicBolt(t, "split", gale.StreamNamed[string](t, "line", gale.DefaultStream).Shuffle(), gale.Func(splitWords), gale.Parallelism(0))
	_, err := t.Plan()
	fmt.Println(err)
	// Output:
	// gale: bolt "split": parallelism is 0, want 1 to 1024
	// gale: bolt "split": input "line" is no component; the components are "lines", "split"
}

func ExampleStream_All() {
	t := gale.New("broadcast")
	gale.AddBasicBolt(t, "cache", gale.AddSpout(t, "signals", each("clear")).All(), gale.Func(show[string]), gale.Parallelism(2))
	mustRun(t)
	// Output:
	// clear
	// clear
}

// One hot key is shared by two of the eight tasks.
func ExampleStream_PartialKey() {
	t := gale.New("hot")
	words := gale.AddSpout(t, "words", each(slices.Repeat([]string{"the"}, 100)...))
	counts := gale.AddBasicBolt(t, "partial", words.PartialKey(gale.StringKey),
		func(gale.Task) (wordCounts, error) { return wordCounts{}, nil }, gale.Parallelism(8))
	gale.AddBasicBolt(t, "show", counts.Global(), gale.Func(show[string]))
	mustRun(t)
	// Output:
	// the 50
	// the 50
}

func ExampleFromChan() {
	events := make(chan string)
	go func() {
		defer close(events)
		events <- "login"
	}()
	t := gale.New("events")
	gale.AddBasicBolt(t, "show", gale.AddSpout(t, "events", gale.FromChan(events)).Shuffle(), gale.Func(show[string]))
	mustRun(t)
	// Output: login
}

const comments gale.Side[string] = "comments"

// numberFile emits numbers, and comments on a stream of their own. An id is a line's number.
type numberFile struct {
	lines []string
	read  int
}

func (f *numberFile) Next(_ context.Context, out *gale.SpoutOutput[int, int]) error {
	if f.read == len(f.lines) {
		return io.EOF
	}
	line := f.lines[f.read]
	f.read++
	if strings.HasPrefix(line, "#") {
		gale.SpoutSide(out, comments).EmitUntracked(line)
	} else if n, err := strconv.Atoi(line); err != nil {
		out.Reject(line, f.read, err)
	} else {
		out.Emit(n, f.read)
	}
	return nil
}

func (*numberFile) Ack(int)         {}
func (*numberFile) Fail(int, error) {}

func ExampleSpoutSide() {
	t := gale.New("numbers")
	numbers := gale.AddSpout(t, "file", func(gale.Task) (*numberFile, error) { return &numberFile{lines: []string{"# primes", "2"}}, nil })
	gale.AddBasicBolt(t, "show", comments.Of(numbers).Shuffle(), gale.Func(show[string]))
	mustRun(t)
	// Output: # primes
}

func ExampleSpoutOutput_Reject() {
	t := gale.New("numbers")
	gale.AddSpout(t, "file", func(gale.Task) (*numberFile, error) { return &numberFile{lines: []string{"2", "three"}}, nil },
		gale.DeadLetters(func(_ context.Context, letter gale.DeadLetter) error {
			fmt.Println("line", letter.Origin, "is", letter.Value)
			return nil
		}))
	mustRun(t)
	// Output: line 2 is three
}

// subscription holds its source open only while the topology takes messages.
type subscription struct{ jobQueue }

func (*subscription) Activate(context.Context, *gale.SpoutOutput[string, string]) error {
	fmt.Println("subscribed")
	return nil
}

func (*subscription) Deactivate(context.Context, *gale.SpoutOutput[string, string]) error {
	fmt.Println("unsubscribed")
	return nil
}

func ExampleActivator() {
	t := gale.New("jobs")
	gale.AddSpout(t, "queue", func(gale.Task) (*subscription, error) { return new(subscription), nil })
	mustRun(t)
	// Output:
	// subscribed
	// unsubscribed
}

// doorbell is not polled while it waits.
type doorbell struct {
	jobQueue
	rung atomic.Bool
	bell chan struct{}
}

func (d *doorbell) Next(ctx context.Context, out *gale.SpoutOutput[string, string]) error {
	if !d.rung.Load() {
		out.WakeOn(d.bell)
		return nil
	}
	return d.jobQueue.Next(ctx, out)
}

func ExampleSpoutOutput_WakeOn() {
	door := &doorbell{jobQueue: jobQueue{[]string{"parcel"}}, bell: make(chan struct{}, 1)}
	time.AfterFunc(time.Millisecond, func() {
		door.rung.Store(true)
		door.bell <- struct{}{}
	})
	t := gale.New("door")
	gale.AddSpout(t, "door", func(gale.Task) (*doorbell, error) { return door, nil })
	mustRun(t)
	// Output: acked parcel
}

// The message that the bolt still holds at the deadline is failed.
func ExampleDrainTimeout() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	t := gale.New("jobs", gale.DrainTimeout(time.Millisecond))
	jobs := gale.AddSpout(t, "queue", func(gale.Task) (*jobQueue, error) { return &jobQueue{[]string{"1"}}, nil })
	gale.AddBolt(t, "hold", jobs.Shuffle(), func(gale.Task) (neverAcks, error) { return neverAcks{}, nil })
	gale.AddBasicBolt(t, "stop", jobs.Shuffle(), gale.Func(func(context.Context, string, *gale.Emitter[gale.None]) error {
		stop()
		return nil
	}))
	fmt.Println(errors.Is(t.Run(ctx), gale.ErrStopped))
	// Output:
	// failed 1: gale: the topology stopped
	// true
}

// A component's gauge is the sum over its tasks.
func ExampleTask_SetGauge() {
	t := gale.New("words")
	gale.AddBasicBolt(t, "split", gale.AddSpout(t, "lines", each("to be")).Shuffle(), func(task gale.Task) (gale.BasicBolt[string, string], error) {
		task.SetGauge("connections", 4)
		return gale.Func(splitWords)(task)
	}, gale.Parallelism(2))
	mustRun(t)
	fmt.Println(t.Stats().Component("split").Gauges)
	// Output: map[connections:8]
}
