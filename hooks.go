package gale

import "github.com/gale/gale/internal/hook"

func init() {
	hook.Of = func(t any) *hook.Topology { return &t.(*Topology).hooks }
	hook.Edit = func(topology any, edit func(*hook.Topology)) {
		t := topology.(*Topology)
		t.mu.Lock()
		defer t.mu.Unlock()
		edit(&t.hooks)
	}
	hook.NewOption = func(value any, mistake error) any {
		return option(func(s *settings) { s.foreign = append(s.foreign, foreignOption{value, mistake}) })
	}
	hook.SettingsOf = func(task any) (policy any, values []any) {
		s := task.(Task).task.settings
		for _, o := range s.foreign {
			values = append(values, o.value)
		}
		return valueOr(s.retry, RetryPolicy{}).withDefaults(), values
	}
	hook.Abort = func(task any, cause error) { task.(Task).task.run.abort(cause) }
	hook.ComponentOf = func(emitter any) string { return emitter.(AnyEmitter).executing().owner().node.name }
	hook.StopWaiting = func(emitter any) func() {
		box := emitter.(AnyEmitter).executing().owner().box
		box.Crowded = func() {}
		return func() { box.Crowded = nil }
	}
}

// foreignOption is a setting that belongs to another of gale's packages.
type foreignOption struct {
	value   any
	mistake error
}

// controlLink subscribes a bolt to those signals of a coordinator that name it.
func controlLink[In any](t *Topology, coordinator, bolt string) link {
	signals := StreamNamed[hook.Signal](t, coordinator, DefaultStream).Custom(
		func(_ Task, tasks []int) func(hook.Signal) []int {
			return func(s hook.Signal) []int {
				if s.To[bolt] {
					return tasks
				}
				return nil
			}
		})
	l := Convert(signals, func(hook.Signal) (zero In) { return zero }).links[0]
	l.grouping, l.urgent = GroupingControl, true
	return l
}
