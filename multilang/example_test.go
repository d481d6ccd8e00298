package multilang_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/gale/gale"
	"github.com/gale/gale/multilang"
)

// The examples start the test binary as their subprocess.
func init() {
	programs["split"] = func() error { ExampleServeBasicBolt(); return nil }
	programs["greetings"] = func() error { ExampleServeSpout(); return nil }
	programs["sieve"] = func() error { ExampleServeBolt(); return nil }
}

func printWord(_ context.Context, word string, _ *gale.Emitter[gale.None]) error {
	fmt.Println(word)
	return nil
}

func ExampleBolt() {
	command := []string{os.Args[0], "as", "split"} // or "python3", "split.py"

	t := gale.New("example")
	lines := gale.AddSpout(t, "lines", gale.FromSeq(slices.Values([]string{"to be", "or not"})))
	words := gale.AddBolt(t, "split", lines.Shuffle(), multilang.Bolt[string, string](command,
		multilang.InputFields("line"), multilang.OutputFields("word")))
	gale.AddBasicBolt(t, "print", words.Global(), gale.Func(printWord))
	if err := t.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// to
	// be
	// or
	// not
}

func ExampleSpout() {
	command := []string{os.Args[0], "as", "greetings"} // or "python3", "greetings.py"

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	t := gale.New("example")
	greetings := gale.AddSpout(t, "greetings", multilang.Spout[multilang.Values](command))
	gale.AddBasicBolt(t, "print", greetings.Global(), gale.Func(
		func(_ context.Context, tuple multilang.Values, _ *gale.Emitter[gale.None]) error {
			fmt.Println(tuple...)
			stop()
			return nil
		}))
	fmt.Println(t.Run(ctx))
	// Output:
	// hello 9007199254740993
	// context canceled
}

// This is the whole of a program that Storm runs as a ShellBolt.
func ExampleServeBasicBolt() {
	type (
		line struct{ Line string }
		word struct{ Word string }
	)
	err := multilang.ServeBasicBolt(gale.Func(func(_ context.Context, in line, out *gale.Emitter[word]) error {
		for text := range strings.FieldsSeq(in.Line) {
			out.Emit(word{text})
		}
		return nil
	}))
	if err != nil {
		log.Fatal(err)
	}
}

// This is the whole of a program that Storm runs as a ShellSpout.
func ExampleServeSpout() {
	type greeting struct {
		Text string
		To   int64 `json:"user"`
	}
	if err := multilang.ServeSpout(gale.FromSeq(slices.Values([]greeting{{"hello", 1<<53 + 1}}))); err != nil {
		log.Fatal(err)
	}
}

const long gale.Side[string] = "long"

// sieve passes short words on, and puts long ones on a stream of their own.
type sieve struct{ longest int64 }

func (s sieve) Execute(_ context.Context, in gale.Tuple[string], out *gale.Output[string]) error {
	stream := out
	if int64(len(in.Value)) > s.longest {
		stream = long.Output(out)
	}
	err := stream.Emit(in.Value, in.Anchor)
	out.Ack(in.Anchor)
	return err
}

// This program anchors and acks by hand, and takes a setting from the topology's configuration.
func ExampleServeBolt() {
	err := multilang.ServeBolt(func(task gale.Task) (sieve, error) {
		setting, _ := multilang.ConfigOf(task)["sieve.longest"].(json.Number)
		longest, err := setting.Int64()
		return sieve{longest}, err
	}, multilang.Stream(long, "word"))
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleStream() {
	command := []string{os.Args[0], "as", "sieve"} // or "python3", "sieve.py"

	t := gale.New("example")
	words := gale.AddSpout(t, "words", gale.FromSeq(slices.Values([]string{"bora", "mistral"})))
	sieved := gale.AddBolt(t, "sieve", words.Shuffle(), multilang.Bolt[string, string](command,
		multilang.Stream(long, "word"), multilang.Config(map[string]any{"sieve.longest": 5})))
	gale.AddBasicBolt(t, "print", long.Of(sieved).Global(), gale.Func(printWord))
	if err := t.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: mistral
}
