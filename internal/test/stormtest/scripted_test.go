package stormtest_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/internal/test/stormtest"
)

type tuple struct{ key, path string }

const directStream gale.Side[tuple] = "direct"

func choose(text string, choices int) int {
	return int(crc32.ChecksumIEEE([]byte(text))%65521) % choices
}

// runOnGale runs feeds and scripted bolts as the Java harness does, in fake time.
func runOnGale(t *testing.T, components []stormtest.Component) stormtest.Result {
	result := stormtest.Result{Outcomes: map[string]string{}, Counts: map[string]int64{}}
	synctest.Test(t, func(t *testing.T) {
		var counting sync.Mutex
		count := func(place string) {
			counting.Lock()
			defer counting.Unlock()
			result.Counts[place]++
		}
		topology := gale.New("scripted", gale.MessageTimeout(messageTimeout), gale.MaxPending(1000), gale.Logger(slog.New(slog.DiscardHandler)))
		var feeds []*galetest.Feed[tuple]
		for _, c := range components {
			if c.Kind == stormtest.Feed {
				var messages []tuple
				for _, value := range c.Values {
					messages = append(messages, tuple{value, c.Name + ":" + value})
				}
				feeds = append(feeds, galetest.NewFeed(messages...))
				gale.AddSpout(topology, c.Name, feeds[len(feeds)-1].Spout)
				continue
			}
			var inputs []gale.Input[tuple]
			for _, in := range c.Inputs {
				inputs = append(inputs, subscribe(topology, in))
			}
			directStream.Of(gale.AddBolt(topology, c.Name, gale.Merge(inputs...), func(task gale.Task) (*scripted, error) {
				return &scripted{c.Script, task, count, map[string]gale.Anchor{}}, nil
			}, gale.Parallelism(max(c.Tasks, 1))))
		}
		if err := topology.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		for _, feed := range feeds {
			for _, message := range feed.Acked() {
				result.Outcomes[message.path] += "acked"
			}
			for _, failure := range feed.Failed() {
				outcome := "failed"
				if _, ok := errors.AsType[*gale.TimeoutError](failure.Cause); ok {
					outcome = "timed out"
				}
				result.Outcomes[failure.Value.path] += outcome
			}
		}
	})
	return result
}

func subscribe(topology *gale.Topology, in stormtest.Input) gale.Input[tuple] {
	stream := gale.StreamNamed[tuple](topology, in.From, gale.DefaultStream)
	key := func(t tuple) gale.Key { return gale.StringKey(t.key) }
	switch gale.Grouping(in.Grouping) {
	case gale.GroupingByKey:
		return stream.ByKey(key)
	case gale.GroupingPartialKey:
		return stream.PartialKey(key)
	case gale.GroupingGlobal:
		return stream.Global()
	case gale.GroupingAll:
		return stream.All()
	case gale.GroupingDirect:
		return directStream.Of(stream).Direct()
	case gale.GroupingCustom:
		return stream.Custom(func(_ gale.Task, tasks []int) func(tuple) []int {
			return func(t tuple) (chosen []int) {
				for i, task := range tasks {
					if choose(t.path, 1<<len(tasks))>>i&1 == 1 {
						chosen = append(chosen, task)
					}
				}
				return chosen
			}
		})
	}
	return stream.Shuffle()
}

// scripted is java/Scripted.java for gale.
type scripted struct {
	*stormtest.Script
	task   gale.Task
	count  func(place string)
	halves map[string]gale.Anchor
}

func (s *scripted) Execute(_ context.Context, in gale.Tuple[tuple], out *gale.Output[tuple]) error {
	key, place := in.Value.key, s.task.Component
	if s.ByTask {
		place += fmt.Sprint("#", s.task.Index)
	}
	s.count(place)
	inputs, path := []gale.Anchor{in.Anchor}, in.Value.path+">"+place
	if s.Join {
		other, ok := s.halves[key]
		if delete(s.halves, key); !ok {
			s.halves[key] = in.Anchor
			return nil
		}
		inputs, path = []gale.Anchor{other, in.Anchor}, key+">"+place
	}
	action := s.Actions[choose(path, len(s.Actions))]
	time.Sleep(time.Duration(action.SleepMillis) * time.Millisecond)
	for i, step := range action.Steps {
		child := tuple{key, fmt.Sprint(path, ".", i)}
		switch step {
		case "emit":
			s.emit(out, child, inputs...)
		case "emit unanchored":
			s.emit(out, child)
		case "emit anchored twice":
			s.emit(out, child, in.Anchor, inputs[0], in.Anchor)
		case "ack":
			for _, input := range inputs {
				out.Ack(input)
			}
		case "fail":
			for _, input := range inputs {
				out.Fail(input, errors.New("as scripted"))
			}
		}
	}
	return nil
}

func (s *scripted) emit(out *gale.Output[tuple], child tuple, anchors ...gale.Anchor) {
	_ = out.Emit(child, anchors...)
	for _, name := range s.Direct {
		target, _ := s.task.Plan().Component(name)
		_ = directStream.Output(out).To(target.Tasks[choose(child.path, len(target.Tasks))]).Emit(child, anchors...)
	}
}
