package stormtest_test

import (
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale/internal/test/stormtest"
	"github.com/gale/gale/internal/test/testservice"
)

var seed = flag.Uint64("seed", 1, "of the scenarios that are run on Storm and on gale")

// Storm takes up to twice this to fail a message that is never acked.
const messageTimeout = 12 * time.Second

func runOnStorm(t *testing.T, topology stormtest.Topology) (*stormtest.Cluster, stormtest.Result) {
	t.Helper()
	cluster := testservice.Shared(t, stormtest.Start, testservice.Config{})
	result, err := cluster.Run(topology)
	if err != nil {
		t.Fatal(err)
	}
	return cluster, result
}

func TestSameAnswersAsStorm(t *testing.T) {
	all := scenarios(*seed)
	// One topology for all, as each takes seconds to start. Its many idle threads must not spin.
	topology := stormtest.Topology{Name: "scenarios", Conf: map[string]any{
		"topology.message.timeout.secs":                       messageTimeout.Seconds(),
		"topology.bolt.wait.progressive.level2.count":         0,
		"topology.bolt.wait.progressive.level3.sleep.millis":  20,
		"topology.sleep.spout.wait.strategy.time.ms":          20,
		"topology.spout.wait.progressive.level3.sleep.millis": 20,
	}}
	for _, s := range all {
		topology.Components = append(topology.Components, s.components...)
	}
	_, storm := runOnStorm(t, topology)

	for _, s := range all {
		t.Run(s.name, func(t *testing.T) {
			gale := runOnGale(t, s.components)
			tally := map[string]int{}
			for _, c := range s.components {
				for _, value := range c.Values {
					message := c.Name + ":" + value
					got := [2]string{storm.Outcomes[message], gale.Outcomes[message]}
					tally[got[0]]++
					if want, differs := s.differs[message]; differs && got != want {
						t.Errorf("%s: Storm and gale say %q, and the manual %q", message, got, want)
					} else if !differs && (got[0] != got[1] || got[0] == "") {
						t.Errorf("%s: Storm says %q and gale %q (-seed %d)", message, got[0], got[1], *seed)
					}
				}
			}
			t.Log(tally)
			if s.differs == nil && len(tally) < 2 {
				t.Errorf("every message has the same outcome, which shows little: %v", tally)
			}
			if s.differs == nil && !s.fails() {
				executed := maps.Clone(storm.Counts)
				maps.DeleteFunc(executed, func(place string, _ int64) bool { return !strings.HasPrefix(place, s.name+"-") })
				if !maps.Equal(executed, gale.Counts) {
					t.Errorf("Storm executed %v\nand gale %v", executed, gale.Counts)
				}
			}
		})
	}
}

func (s *scenario) fails() bool {
	return slices.ContainsFunc(s.components, func(c stormtest.Component) bool {
		return c.Script != nil && slices.ContainsFunc(c.Script.Actions, func(a stormtest.Action) bool { return slices.Contains(a.Steps, "fail") })
	})
}
