package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gale/gale/internal/test/testservice"
)

// invented gives gale the figure ours in each of a suite's panels, and one peer the figure 2.
func invented(s suite, ours float64) outcome {
	var gale, peer sample
	for _, p := range s.panels {
		gale.record(p.metric, ours)
		peer.record(p.metric, 2)
	}
	return outcome{s, []result{{"gale", []sample{gale}}, {"A <peer>", []sample{peer}}}}
}

func TestPublishingOneSuiteKeepsTheOthersAndTheChart(t *testing.T) {
	dir := t.TempDir()
	race, err := chooseSuites("race")
	testservice.Require(t, err)
	var outcomes []outcome
	for _, s := range race {
		outcomes = append(outcomes, invented(s, 8))
	}
	testservice.Require(t, publish(dir, "first", outcomes))
	testservice.Require(t, publish(dir, "second", []outcome{invented(suites["race-relay"], 5)}))

	page, err := os.ReadFile(filepath.Join(dir, "figures.md"))
	testservice.Require(t, err)
	for text, want := range map[string]int{"\n## race-": len(race), "\nfirst\n": len(race) - 1, "\nsecond\n": 1, "| gale | 5 (5 - 5) |": 1} {
		if got := strings.Count(string(page), text); got != want {
			t.Errorf("%q is there %d times, want %d, in\n%s", text, got, want, page)
		}
	}

	chart, err := os.ReadFile(filepath.Join(dir, "images", "race.svg"))
	testservice.Require(t, err)
	var svg struct {
		Panels []struct {
			Bars []struct {
				Width float64 `xml:"width,attr"`
			} `xml:"g>rect"`
		} `xml:"g"`
	}
	testservice.Require(t, xml.Unmarshal(chart, &svg))
	if len(svg.Panels) != 7 {
		t.Fatalf("the chart has %d panels", len(svg.Panels))
	}
	for _, p := range svg.Panels {
		if len(p.Bars) != 2 || p.Bars[0].Width != 4*p.Bars[1].Width {
			t.Errorf("the bars for 8 and 2 are %v", p.Bars)
		}
	}
}
