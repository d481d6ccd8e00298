package gale_test

import (
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

func TestReportsAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top := gale.New("t")
		gale.AddBolt(top, "keep", fromValues(make(chan int)).addTo(top, "in").Shuffle(), func(task gale.Task) (manualFunc, error) {
			task.Report("state", gale.StateStats{Keys: 100})
			task.Report("state", gale.StateStats{Keys: 3, Hottest: []gale.HotKey{{Key: string(rune('a' + task.Index)), Records: int64(1 + task.Index)}}})
			task.Report("gone", gale.OutboxStats{Name: "gone"})
			task.Report("gone", nil)
			task.Report("hook", gale.OutboxStats{Name: "hook", Backlog: int64(task.Index)})
			return func(tuple, *output) error { return nil }, nil
		}, gale.Parallelism(2))
		start(t, top)
		pass(time.Second)

		for range 2 { // a snapshot leaves the reports as they are
			c := top.Stats().Component("keep")
			state := &gale.StateStats{Keys: 6, Hottest: []gale.HotKey{{Key: "b", Records: 2}, {Key: "a", Records: 1}}}
			if outboxes := []gale.OutboxStats{{Name: "hook"}, {Name: "hook", Backlog: 1}}; !reflect.DeepEqual(c.State, state) || !reflect.DeepEqual(c.Outboxes, outboxes) {
				t.Errorf("got %+v and %+v", c.State, c.Outboxes)
			}
		}
		if state := top.Stats().Component("in").State; state != nil {
			t.Errorf("a spout has the state %+v", state)
		}
	})
}
