// Reliability sends the same words through a reliable bolt and an unreliable
// one. The only difference is the anchor. Behind each, a store fails its first
// write of "two": the anchored word is replayed, and the other is lost.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"slices"

	"github.com/gale/gale"
)

// reliable anchors what it emits, so a failure downstream fails the message.
// A BasicBolt does the same without being told.
type reliable struct{}

func (reliable) Execute(_ context.Context, in gale.Tuple[string], out *gale.Output[string]) error {
	err := out.Emit(in.Value, in.Anchor)
	out.Ack(in.Anchor)
	return err
}

// unreliable gives no anchor, so the message's tree ends here.
type unreliable struct{}

func (unreliable) Execute(_ context.Context, in gale.Tuple[string], out *gale.Output[string]) error {
	err := out.Emit(in.Value)
	out.Ack(in.Anchor)
	return err
}

type store struct {
	words    []string
	stumbled bool
}

func (s *store) Execute(_ context.Context, word string, _ *gale.Emitter[gale.None]) error {
	if word == "two" && !s.stumbled {
		s.stumbled = true
		return errors.New("disk hiccup")
	}
	s.words = append(s.words, word)
	return nil
}

// just is the prepare function of a component with one task.
func just[T any](v T) func(gale.Task) (T, error) {
	return func(gale.Task) (T, error) { return v, nil }
}

func run(ctx context.Context, out io.Writer) error {
	t := gale.New("reliability", gale.Logger(slog.New(slog.DiscardHandler)))
	// A spout for each, since a replay goes to all of a spout's subscribers.
	words := slices.Values([]string{"one", "two", "three"})
	first := gale.AddSpout(t, "first", gale.FromSeq(words))
	second := gale.AddSpout(t, "second", gale.FromSeq(words))

	var safe, lossy store
	anchored := gale.AddBolt(t, "reliable", first.Shuffle(), just(reliable{}))
	gale.AddBasicBolt(t, "safe store", anchored.Shuffle(), just(&safe))
	unanchored := gale.AddBolt(t, "unreliable", second.Shuffle(), just(unreliable{}))
	gale.AddBasicBolt(t, "lossy store", unanchored.Shuffle(), just(&lossy))
	if err := t.Run(ctx); err != nil {
		return err
	}

	slices.Sort(safe.words)
	slices.Sort(lossy.words)
	stats := t.Stats()
	_, err := fmt.Fprintf(out, "reliable:   stored %v, replayed %d\nunreliable: stored %v, replayed %d\n",
		safe.words, stats.Component("first").Failed, lossy.words, stats.Component("second").Failed)
	return err
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
