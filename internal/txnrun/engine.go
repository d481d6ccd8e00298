package txnrun

import (
	"errors"
	"fmt"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/hook"
)

// This file has what txnrun needs of the engine beyond its public API.

func register(t *gale.Topology, name string, kind gale.Kind) {
	hook.Edit(t, func(h *hook.Topology) {
		if h.Kinds == nil {
			h.Kinds, h.Coordinators, h.Stores = map[string]string{}, map[string]bool{}, map[string]any{}
		}
		h.Kinds[name], h.Coordinators[name] = string(kind), kind == gale.KindCoordinator
		h.Complete = func(plan any) (map[string]string, []error) { return controls(plan.(gale.Plan)) }
	})
}

// Complain adds a wiring mistake.
func Complain(t *gale.Topology, mistake error) {
	hook.Edit(t, func(h *hook.Topology) { h.Mistakes = append(h.Mistakes, mistake) })
}

func abort(task gale.Task, cause error) {
	hook.Abort(task, fmt.Errorf("gale: bolt %q: %w", task.Component, cause))
}

// Settings are a batch spout's own.
type Settings struct {
	BatchSize int
	Interval  time.Duration
	MaxOpen   int
}

// NewOption returns an option of a batch spout, which is a wiring mistake unless it is valid.
func NewOption(set func(*Settings), valid bool, mistake string) gale.SpoutOption {
	if valid {
		return hook.NewOption(set, nil).(gale.SpoutOption)
	}
	return hook.NewOption(set, errors.New(mistake)).(gale.SpoutOption)
}

func settingsOf(task gale.Task) (Settings, gale.RetryPolicy) {
	s := Settings{Interval: 200 * time.Millisecond, MaxOpen: 3}
	policy, extras := hook.SettingsOf(task)
	for _, extra := range extras {
		if set, ok := extra.(func(*Settings)); ok {
			set(&s)
		}
	}
	return s, policy.(gale.RetryPolicy)
}
