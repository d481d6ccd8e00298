package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/gale/gale/bench/internal/race"
)

const (
	growthWordsALine = 25
	growthKeys       = 20_000
)

// growth is the word count with one thing ten times as large.
type growth struct {
	name                       string
	input, keys, tasks, relays int
}

var growths = []growth{
	{name: "base", input: 1, keys: 1, tasks: 1},
	{name: "10 times the input", input: 10, keys: 1, tasks: 1},
	{name: "10 times the keys", input: 1, keys: 10, tasks: 1},
	{name: "10 times the tasks", input: 1, keys: 1, tasks: 10},
	{name: "10 times the bolts", input: 1, keys: 1, tasks: 1, relays: 18},
}

func growthEntrants() []entrant {
	flink, _ := flink()
	storm, _ := stormLatency() // with batches and many tasks, Storm leaves the last tuples unsent
	return []entrant{galePlain, flink, storm}
}

func init() {
	var targets []target
	for _, e := range growthEntrants() {
		for _, g := range growths[1:] {
			targets = append(targets, target{metric: cpuSeconds, of: e.name + ", " + g.name, to: e.name + ", base"})
		}
	}
	register(suite{
		name:    "race-growth",
		about:   fmt.Sprintf("the word count of a third as many lines, over %d equally likely keys, with two bolts of one task each; and with ten times as much of each", growthKeys),
		prepare: prepareRaceGrowth,
		targets: targets,
	})
}

func prepareRaceGrowth(ctx context.Context, env *environment) (contenders []contender, _ error) {
	lines := len(env.text.lines)/3 + 1
	for _, e := range growthEntrants() {
		for _, g := range growths {
			input := newText(g.name, evenBook(lines, g.keys*growthKeys), g.input*lines)
			request, err := env.request(race.WordCount, input)
			if err != nil {
				return nil, err
			}
			request.Tasks, request.Relays = g.tasks, g.relays
			start := env.warm
			if e.jvm == nil {
				start = env.cold // so that each peak is its own
			}
			c, err := start(ctx, e, countWords(request, input, nil))
			if err != nil {
				return nil, err
			}
			c.name += ", " + g.name
			contenders = append(contenders, c)
		}
	}
	return contenders, nil
}

// evenBook has words of one length, each as likely as the next.
func evenBook(lines, keys int) (book []string) {
	random := rand.New(rand.NewPCG(1, 0))
	for range lines {
		words := make([]string, growthWordsALine)
		for i := range words {
			words[i] = fmt.Sprintf("%05x", random.IntN(keys))
		}
		book = append(book, strings.Join(words, " "))
	}
	return book
}
