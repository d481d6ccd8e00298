package txnrun

import (
	"errors"
	"fmt"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
)

// This file has what txnrun needs of the engine beyond its public API.

func register(t *gale.Topology, name string, kind gale.Kind) {
	(*engine.Topology)(t).SetKind(name, string(kind))
	meeting := meetingOf(t)
	(*engine.Topology)(t).SetControls(func(p engine.Plan) (map[string]string, []error) { return controls(meeting.withGuests(wiringOf(p))) })
}

func meetingOf(t *gale.Topology) *meeting {
	return engine.Slot[*meeting]("").GetOrSet((*engine.Topology)(t), newMeeting())
}

// wiringOf returns a plan without its tasks and streams.
func wiringOf(p engine.Plan) (plan gale.Plan) {
	for _, c := range p.Components {
		plan.Components = append(plan.Components, gale.ComponentPlan{Name: c.Name, Kind: gale.Kind(c.Kind)})
	}
	for _, e := range p.Edges {
		plan.Edges = append(plan.Edges, gale.EdgePlan{From: e.From, Stream: e.Stream, To: e.To, Grouping: gale.Grouping(e.Grouping)})
	}
	return plan
}

// Complain adds a wiring mistake.
func Complain(t *gale.Topology, mistake error) { (*engine.Topology)(t).Complain(mistake) }

// OneOwnerKey is the key, in a clustered run's context, of a func(bolt string) error
// that says why a key's tuples may reach the bolt in more than one process.
type OneOwnerKey struct{}

// Clustered reports whether a task runs under cluster.Run.
func Clustered(task gale.Task) bool { return task.Context().Value(OneOwnerKey{}) != nil }

func abort(task gale.Task, cause error) {
	engine.TaskOf(task).Abort(fmt.Errorf("gale: bolt %q: %w", task.Component, cause))
}

// Settings are a batch spout's own.
type Settings struct {
	BatchSize int
	Interval  time.Duration
	MaxOpen   int
	Final     bool
}

var defaultSettings = Settings{Interval: 200 * time.Millisecond, MaxOpen: 3}

// NewOption returns an option of a batch spout, which is a wiring mistake unless it is valid.
func NewOption(set func(*Settings), valid bool, mistake string) gale.SpoutOption {
	if valid {
		return engine.ExtraOption(set, nil)
	}
	return engine.ExtraOption(set, errors.New(mistake))
}

func settingsOf(task gale.Task) (Settings, gale.RetryPolicy) {
	s := defaultSettings
	for _, set := range engine.Extras[func(*Settings)](engine.TaskOf(task)) {
		set(&s)
	}
	return s, gale.RetryPolicy(engine.TaskOf(task).RetryPolicy())
}
