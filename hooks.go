package gale

import "github.com/gale/gale/internal/hook"

// carrier is an option that belongs to another of gale's packages.
type carrier struct {
	option
	value any
}

func init() {
	hook.Of = func(t any) *hook.Topology { return &t.(*Topology).hooks }
	hook.NewOption = func(value any) any { return carrier{func(*settings) {}, value} }
	hook.OptionValue = func(o any) any {
		c, _ := o.(carrier)
		return c.value
	}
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
