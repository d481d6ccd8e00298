package stormtest_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/gale/gale/internal/test/stormtest"
)

// scenario is a part of a topology that touches no other. Its components' names start with its own.
type scenario struct {
	name       string
	components []stormtest.Component
	// differs has Storm's outcome and gale's for the messages on which they differ by design.
	differs map[string][2]string
}

func steps(list string) stormtest.Action {
	return stormtest.Action{Steps: slices.DeleteFunc(strings.Split(list, ", "), func(s string) bool { return s == "" })}
}

var (
	ack, fail, forget = steps("ack"), steps("fail"), steps("")
	relay             = steps("emit, ack")
	// slowRelay keeps a tree open until the other bolts have acted.
	slowRelay = stormtest.Action{SleepMillis: 3000, Steps: relay.Steps}
)

// mostly makes an action n times as likely as each of the others.
func mostly(n int, usual stormtest.Action, others ...stormtest.Action) []stormtest.Action {
	return append(slices.Repeat([]stormtest.Action{usual}, n), others...)
}

var scriptedStreams = map[string][]string{"default": {"key", "path"}, "direct": {"key", "path"}}

func (s *scenario) feed(name string, from, to int) {
	c := stormtest.Component{Name: s.name + "-" + name, Kind: stormtest.Feed, Streams: scriptedStreams}
	for n := from; n < to; n++ {
		c.Values = append(c.Values, strconv.Itoa(n))
	}
	s.components = append(s.components, c)
}

// bolt adds a bolt whose inputs are written "source grouping, source grouping".
func (s *scenario) bolt(name string, tasks int, inputs string, actions ...stormtest.Action) *stormtest.Script {
	c := stormtest.Component{
		Name: s.name + "-" + name, Kind: stormtest.Scripted, Tasks: tasks, Streams: scriptedStreams,
		Script: &stormtest.Script{Actions: actions, ByTask: true},
	}
	for input := range strings.SplitSeq(inputs, ", ") {
		source, grouping, _ := strings.Cut(input, " ")
		in := stormtest.Input{From: s.name + "-" + source, Grouping: grouping}
		if grouping == "direct" {
			in.Stream = "direct"
			sender := s.components[slices.IndexFunc(s.components, func(c stormtest.Component) bool { return c.Name == in.From })]
			sender.Script.Direct = append(sender.Script.Direct, c.Name)
		}
		// Under the other groupings, which task gets a tuple is each system's own choice.
		c.Script.ByTask = c.Script.ByTask && slices.Contains([]string{"all", "global", "direct", "custom"}, grouping)
		c.Inputs = append(c.Inputs, in)
	}
	s.components = append(s.components, c)
	return c.Script
}

var groupings = []string{"shuffle", "local-or-shuffle", "none", "key", "partial-key", "global", "all", "direct", "custom"}

func scenarios(seed uint64) (all []*scenario) {
	add := func(name string) *scenario {
		all = append(all, &scenario{name: name})
		return all[len(all)-1]
	}
	first := int(seed % 1000 * 1000) // the values decide the actions

	s := add("fanout")
	s.feed("in", first, first+60)
	s.bolt("split", 2, "in shuffle", steps("emit, emit, emit, ack"), relay, ack)
	s.bolt("left", 2, "split shuffle", mostly(9, ack, fail)...)
	s.bolt("right", 1, "split shuffle", mostly(9, ack, forget)...)

	s = add("diamond")
	s.feed("in", first, first+60)
	s.bolt("left", 1, "in shuffle", relay, steps("emit anchored twice, ack"))
	s.bolt("right", 1, "in shuffle", relay)
	s.bolt("meet", 3, "left key, right key", relay, steps("emit anchored twice, ack")).Join = true
	s.bolt("end", 1, "meet shuffle", mostly(3, ack, fail, forget)...)

	s = add("join")
	s.feed("orders", first, first+50)
	s.feed("payments", first+10, first+60) // ten on each side find no partner
	s.bolt("pair", 3, "orders key, payments key", mostly(4, relay, fail, steps("emit unanchored, ack"))...).Join = true
	s.bolt("end", 2, "pair shuffle", mostly(3, ack, fail, forget)...)

	s = add("unanchored")
	s.feed("in", first, first+60)
	s.bolt("split", 1, "in shuffle", steps("emit unanchored, ack"), steps("emit unanchored, emit, ack"))
	s.bolt("relay", 1, "split shuffle", relay)
	s.bolt("end", 1, "relay shuffle", ack, fail, forget)

	s = add("ends")
	s.feed("in", first, first+40)
	s.feed("unheard", first, first+5)
	// Storm has no one answer to a fail and then an ack: if both reach its acker before the spout's word, it acks.
	s.bolt("first", 1, "in shuffle", relay, fail, forget, steps("emit, fail"), steps("emit"))
	s.bolt("second", 1, "first shuffle", ack)

	// With no fails nothing is skipped, so here the tuples are counted too.
	s = add("groupings")
	s.feed("in", first, first+60)
	s.bolt("send", 2, "in shuffle", relay)
	for _, grouping := range groupings {
		s.bolt(grouping, 3, "send "+grouping, mostly(19, ack, forget)...)
	}

	for i := range uint64(6) {
		add(fmt.Sprint("random", i)).grow(rand.New(rand.NewPCG(seed, i)))
	}

	s = add("ack-twice")
	s.feed("in", 0, 1)
	s.bolt("twice", 1, "in shuffle", steps("ack, ack"))
	s.bolt("slow", 1, "in shuffle", slowRelay)
	s.differs = map[string][2]string{"ack-twice-in:0": {"timed out", "acked"}}

	s = add("emit-late")
	s.feed("in", 0, 1)
	s.bolt("late", 1, "in shuffle", steps("ack, emit"))
	s.bolt("end", 1, "late shuffle", ack)
	s.bolt("slow", 1, "in shuffle", slowRelay)
	s.differs = map[string][2]string{"emit-late-in:0": {"timed out", "failed"}}

	s = add("dead-half")
	s.feed("dead", 0, 1)
	s.feed("live", 0, 1)
	s.bolt("kill", 1, "dead shuffle", fail)
	s.bolt("slow", 1, "dead shuffle", slowRelay)
	s.bolt("pair", 1, "slow key, live key", ack).Join = true
	s.differs = map[string][2]string{"dead-half-live:0": {"acked", "timed out"}}
	return all
}

// grow makes a random graph, in which each bolt takes one or two earlier components.
func (s *scenario) grow(random *rand.Rand) {
	s.feed("0", 0, 30)
	s.feed("1", 0, 30)
	for n := 2; n < 6; n++ {
		var inputs []string
		for _, source := range random.Perm(n)[:1+random.IntN(2)] {
			grouping := groupings[random.IntN(len(groupings))]
			if grouping == "direct" && source < 2 {
				grouping = "all"
			}
			inputs = append(inputs, fmt.Sprint(source, " ", grouping))
		}
		s.bolt(strconv.Itoa(n), 1+random.IntN(3), strings.Join(inputs, ", "), slices.Concat(
			mostly(14, relay, fail, forget), mostly(8, ack), mostly(3, steps("emit, emit, ack")), mostly(3, steps("emit unanchored, ack")))...)
	}
}
