package multilang_test

import (
	"context"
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
}

func ExampleBolt() {
	command := []string{os.Args[0], "as", "split"} // or "python3", "split.py"

	t := gale.New("example")
	lines := gale.AddSpout(t, "lines", gale.FromSeq(slices.Values([]string{"to be", "or not"})))
	words := gale.AddBolt(t, "split", lines.Shuffle(), multilang.Bolt[string, string](command,
		multilang.InputFields("line"), multilang.OutputFields("word")))
	gale.AddBasicBolt(t, "print", words.Global(), gale.Func(
		func(_ context.Context, word string, _ *gale.Emitter[gale.None]) error {
			fmt.Println(word)
			return nil
		}))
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
