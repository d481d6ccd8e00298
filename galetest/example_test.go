package galetest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
)

// printingT stands in for a test's *testing.T, and prints what would fail it.
type printingT struct{ testing.TB }

func (printingT) Helper()                           {}
func (printingT) Cleanup(func())                    {}
func (printingT) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (printingT) Fatalf(format string, args ...any) { fmt.Printf(format+"\n", args...) }

func split(_ context.Context, line string, out *gale.Emitter[string]) error {
	for word := range strings.FieldsSeq(line) {
		out.Emit(word)
	}
	return nil
}

func Example() {
	t := printingT{}
	feed := galetest.NewFeed("to be", "or not")
	topology := gale.New("test")
	lines := gale.AddSpout(topology, "lines", feed.Spout)
	words := galetest.Collect(topology, "words", gale.AddBasicBolt(topology, "split", lines.Shuffle(), gale.Func(split)))

	galetest.Run(t, topology)

	feed.WantAcked(t, "to be", "or not")
	words.Want(t, "be", "not", "or", "to")
	fmt.Println(words.Values())
	// Output: [to be or not]
}

func ExampleInject() {
	t := printingT{}
	feed := galetest.NewFeed("to be", "or not")
	topology := gale.New("test", quiet)
	lines := gale.AddSpout(topology, "lines", feed.Spout)
	galetest.Collect(topology, "store", gale.AddBasicBolt(topology, "split", lines.Shuffle(), gale.Func(split)))
	galetest.Inject(topology, "store", func(word string) error {
		if word == "not" {
			return errors.New("disk full")
		}
		return nil
	})

	galetest.Run(t, topology)

	fmt.Println(feed.Acked(), feed.Failed())
	// Output: [to be] [{or not bolt "store": disk full}]
}

func ExampleFailFirst() {
	t := printingT{}
	feed := galetest.NewFeed("to be")
	topology := gale.New("test", quiet)
	lines := gale.AddSpout(topology, "lines", feed.Spout, gale.Retry(gale.RetryPolicy{}))
	gale.AddBasicBolt(topology, "split", lines.Shuffle(), gale.Func(split))
	galetest.FailFirst(topology, "split", 1, errors.New("try again"))

	galetest.Run(t, topology)

	fmt.Println(feed.Acked(), "after", topology.Stats().Component("lines").Emitted, "attempts")
	// Output: [to be] after 2 attempts
}

func ExampleStart() {
	t := printingT{}
	feed := galetest.NewOpenFeed[string]()
	topology := gale.New("test")
	lines := gale.AddSpout(topology, "lines", feed.Spout)
	words := galetest.Collect(topology, "words", gale.AddBasicBolt(topology, "split", lines.Shuffle(), gale.Func(split)))

	run := galetest.Start(t, topology)
	feed.Send("to be")
	run.Until(func() bool { return len(feed.Acked()) == 1 })
	fmt.Println(words.Values())
	run.Stop()
	// Output: [to be]
}

type acksTwice struct{}

func (acksTwice) Execute(_ context.Context, in gale.Tuple[string], out *gale.Output[gale.None]) error {
	out.Ack(in.Anchor)
	out.Ack(in.Anchor)
	return nil
}

func ExampleRun_doubleAck() {
	t := printingT{}
	topology := gale.New("test", quiet)
	lines := gale.AddSpout(topology, "lines", galetest.NewFeed("to be").Spout)
	gale.AddBolt(topology, "store", lines.Shuffle(), func(gale.Task) (acksTwice, error) { return acksTwice{}, nil })

	galetest.Run(t, topology)
	// Output: galetest: bolt "store" acked or failed a tuple twice; do one or the other, once
}

type neverAcks struct{}

func (neverAcks) Execute(context.Context, gale.Tuple[string], *gale.Output[gale.None]) error {
	return nil
}

func ExampleAllowTimeouts() {
	t := printingT{}
	feed := galetest.NewFeed("unpaid order")
	topology := gale.New("test", quiet, gale.MessageTimeout(20*time.Millisecond))
	orders := gale.AddSpout(topology, "orders", feed.Spout)
	gale.AddBolt(topology, "join", orders.Shuffle(), func(gale.Task) (neverAcks, error) { return neverAcks{}, nil })

	galetest.Run(t, topology, galetest.AllowTimeouts("join"))

	fmt.Println(feed.Failed())
	// Output: [{unpaid order timed out after 20ms, still held by "join"}]
}
