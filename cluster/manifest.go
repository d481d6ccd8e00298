package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/gale/gale"
)

const manifestVersion = 1

var errNewerManifest = errors.New("upgrade gale")

// manifest says which topology has an application's name. They are appended to the
// topic app.plan, and of those with the same generation the first counts.
type manifest struct {
	Version    int `json:"version"`
	Generation int `json:"generation"`
	// Facts has all that workers must agree on. Parallelism is each worker's own affair.
	Facts  []string `json:"facts"`
	Topics []string `json:"topics"` // of the crossings
	Groups []string `json:"groups"`
}

func (l *layout) groupOf(batchSpout string) string { return nameFor(l.app, batchSpout, batchSpout) }

func (l *layout) manifest() manifest {
	m := manifest{Version: manifestVersion, Facts: []string{fmt.Sprintf("topology %q", l.plan.Name)}}
	for _, c := range l.plan.Components {
		if c.Kind == gale.KindBatchSpout {
			m.Groups = append(m.Groups, l.groupOf(c.Name))
		}
		if c.Kind != gale.KindCoordinator {
			m.Facts = append(m.Facts, fmt.Sprintf("%s %q", c.Kind, c.Name))
		}
		for _, e := range l.inputsOf(c.Name) {
			m.Facts = append(m.Facts, fmt.Sprintf("%s edge from stream %q of %q to %q", e.Grouping, e.Stream, e.From, e.To))
		}
	}
	for _, c := range l.crossings {
		m.Topics, m.Groups = append(m.Topics, c.topic), append(m.Groups, c.topic)
		for _, e := range c.edges {
			m.Facts = append(m.Facts, fmt.Sprintf("crossing of %d partitions from stream %q of %q to %q, carrying %s", c.partitions, e.Stream, e.From, e.To, e.codec.Shape))
		}
	}
	for stage := range l.stores {
		if l.timed[stage] {
			m.Facts = append(m.Facts, fmt.Sprintf("event time in the stage of %q", stage))
		}
	}
	slices.Sort(m.Facts)
	return m
}

// after returns the manifest that holds once a record has followed m.
func (m manifest) after(record []byte) (manifest, error) {
	var next manifest
	switch err := json.Unmarshal(record, &next); {
	case next.Version > manifestVersion:
		return m, fmt.Errorf("it has format version %d, and this gale reads up to %d; %w", next.Version, manifestVersion, errNewerManifest)
	case err != nil || next.Version < 1 || next.Generation < 1 || len(next.Facts) == 0:
		return m, errors.New("it is damaged, or gale did not write it; choose another name for the application")
	case next.Generation > m.Generation:
		return next, nil
	}
	return m, nil
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

func (m manifest) differenceFrom(old manifest) (text string) {
	const most = 3
	for i, facts := range [][]string{without(old.Facts, m.Facts), without(m.Facts, old.Facts)} {
		for _, fact := range facts[:min(len(facts), most)] {
			text += fmt.Sprintf("\n  only %s has: %s", [...]string{"that one", "this one"}[i], fact)
		}
	}
	return text
}
