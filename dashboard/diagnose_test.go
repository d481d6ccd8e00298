package dashboard

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/overview"
)

func TestDiagnose(t *testing.T) {
	// one makes a component whose first task has its figures.
	one := func(name string, kind gale.Kind, f figures, others ...figures) component {
		return component{Name: name, Kind: kind, figures: f, Tasks: append(list[figures]{f}, others...)}
	}
	bolt := func(name string, f figures, others ...figures) component {
		return one(name, gale.KindBolt, f, others...)
	}
	for _, c := range []struct {
		name       string
		state      gale.RunState
		components []component
		findings   string
	}{
		{"all is well", "", []component{
			one("in", gale.KindSpout, figures{Pending: 9, PendingLimit: 10}),
			{Name: "young", Oldest: list[pendingMessage]{{Age: 4.9}}, Skew: 1.4},
			bolt("b", figures{Busy: 0.7, QueueFill: 0.5}),
		}, ""},
		{"the busiest bolt, not the one that waits for it", "", []component{
			bolt("a", figures{Busy: 0.2, QueueFill: 1}), bolt("b", figures{Busy: 0.95}),
		}, `
warning bottleneck: “b” is the bottleneck: it works 95% of the time. More tasks may help.
note queue_full: “a” has a full queue, so whatever sends to it waits.`},
		{"the last full queue when nobody is busy", "", []component{
			bolt("a", figures{QueueFill: 1, Pending: 1}), bolt("b", figures{QueueFill: 1, Pending: 8}, figures{}), bolt("c", figures{}),
		}, `
warning bottleneck: “b” is the bottleneck: its queue is full while it waits on the tuples that it holds. More tasks may help.
note queue_full: “a” has a full queue, so whatever sends to it waits.
note queue_full: Task 0 of “b” has a full queue, so whatever sends to it waits.`},
		{"a call that ignores its context", "", []component{bolt("b", newFigures(gale.TaskStats{Hung: "Execute"}, nil))}, `
problem hung: A call to “b” makes no progress, and has not returned although its context has ended. [Execute]`},
		{"a burst is no bottleneck", "", []component{bolt("b", figures{Busy: 0.5, QueueFill: 1})}, `
note queue_full: “b” has a full queue, so whatever sends to it waits.`},
		{"one bottleneck in each separate part", "", []component{
			bolt("a", figures{Busy: 0.9}), bolt("c", figures{Busy: 1}), one("apart", gale.KindSpout, figures{Busy: 0.85}),
		}, `
warning bottleneck: “c” is the bottleneck: it works 100% of the time. More tasks may help.
warning bottleneck: “apart” is the bottleneck: it works 85% of the time.`},
		{"a hot key", "", []component{
			{Name: "b", figures: figures{Busy: 1}, Skew: 1.8, Tasks: list[figures]{{Acked: 100}, {Acked: 900}}},
		}, `
warning bottleneck: “b” is the bottleneck: its busiest task works 100% of the time.
warning skew: Keys are uneven: task 1 of “b” gets 90% of the tuples, where 50% would be even. More tasks do not split a hot key; PartialKey does.`},
		{"an outage comes before what it causes", "", []component{
			one("in", gale.KindSpout, figures{Pending: 10, PendingLimit: 10, Retrying: 10}), bolt("db", figures{Outage: "refused"}),
		}, `
problem outage: “db” reports that an outside system is down. Its work is retried until that is back. [refused]
note pending_limit: “in” is at its pending limit of 10, and reads no more until a message finishes.
note retrying: “in” has 10 messages waiting for a retry.`},
		{"several holders, of which one may hang", "", []component{
			{Name: "in", Oldest: list[pendingMessage]{{ID: "7", Age: 61.5, Holders: list[string]{"a", "b", "c"}}}}, bolt("b", figures{Busy: 1}),
		}, `
problem stuck: A message from “in” has been open for 1m1s. “a”, “b” and “c” hold it. [7]
warning bottleneck: “b” is the bottleneck: it works 100% of the time.`},
		{"timeouts name the holder", "", []component{
			{Name: "in", Kind: gale.KindSpout, TimedOut: 1}, {Name: "b", TimedOut: 1},
		}, `
note timeouts: In this run, 1 message timed out while held by “b”.`},
		{"a store that hangs", "", []component{
			{Name: "in", Lanes: list[lane]{{Name: "t/in", Open: list[batch]{{TxID: 4, Phase: "committing", Age: 9, Cause: "deadlock"}}}}},
		}, `
problem slow_batch: Batch 4 of “in” has been committing for 9s. [t/in]
warning replay: Batch 4 of “in” failed and is being replayed. Later batches commit after it. [deadlock]`},
		{"paused", gale.StatePaused, []component{bolt("b", figures{Busy: 1})}, `
note state: The topology is paused. Open messages finish, and no new ones are read.`},
		{"nothing is stuck after the end", gale.StateStopped, []component{bolt("b", figures{Busy: 1, Outage: "refused"})}, `
note state: The run has finished its input. These are its final figures.`},
		{"a mistyped path", "", []component{{Name: "in", Missing: list[string]{"acess.log"}}}, `
warning missing_input: “in” waits for input that is not there. Check the name. [acess.log]`},
		{"an outbox that is down, and one that was", "", []component{
			{Name: "b", Outboxes: list[outbox]{{Name: "hook", Lane: "t/in", Backlog: 9, Limit: 9, Failing: true, LastError: "503"}, {Name: "mail", Limit: 9, LastError: "451"}}},
		}, `
problem outbox_failing: “b” cannot deliver to hook. Its backlog of 9 is kept, and tried again. [503]
warning outbox_full: The backlog for hook is at its limit of 9, so nothing more commits until some is delivered. [t/in]`},
	} {
		s := snapshot{State: cmp.Or(c.state, gale.StateRunning), Components: c.components}
		s.Edges = list[edge]{{From: "in", To: "a"}, {From: "a", To: "b"}, {From: "in", To: "b"}, {From: "b", To: "c"}}
		s.Outcome = overview.OutcomeOf(gale.Stats{State: s.State})
		markBottlenecks(s)
		var got strings.Builder
		for _, f := range diagnose(s) {
			fmt.Fprintf(&got, "\n%s %s: %s", f.Level, f.Code, f.Text)
			if f.Detail != "" {
				fmt.Fprintf(&got, " [%s]", f.Detail)
			}
		}
		want(t, c.name, got.String(), c.findings)
	}
}
