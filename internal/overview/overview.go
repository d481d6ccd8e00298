// Package overview turns a run's stats into those of the topology as its author
// wrote it, for the dashboard and the metrics alike.
//
// A component named OWNER/PART, such as a batch spout's coordinator or a job's
// "rows/parse", is shown as part of OWNER. The two ends of a crossing stay
// apart, since records wait between them.
package overview

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gale/gale"
)

const lettersPart = "/dead-letters"

// Owners maps each component's name to that under which it is shown.
type Owners map[string]string

// OwnersOf finds the owners of a topology's components.
func OwnersOf(stats gale.Stats) Owners {
	kinds := map[string]gale.Kind{}
	for _, c := range stats.Components {
		kinds[c.Name] = c.Kind
	}
	owners := Owners{}
	for name := range kinds {
		owner := name
		for cut := len(name); cut > 0 && !standsAlone(owner, kinds[owner]); {
			if cut = strings.LastIndexByte(name[:cut], '/'); cut > 0 && kinds[name[:cut]] != "" {
				owner = name[:cut]
			}
		}
		owners[name] = owner
	}
	return owners
}

func standsAlone(name string, kind gale.Kind) bool {
	return !filesLetters(name) && (isSpout(kind) || strings.HasSuffix(name, "/send"))
}

func filesLetters(name string) bool { return strings.Contains(name+"/", lettersPart+"/") }

func isSpout(kind gale.Kind) bool { return kind == gale.KindSpout || kind == gale.KindBatchSpout }

// Of returns the owner, or name itself if it has none.
func (o Owners) Of(name string) string { return cmp.Or(o[name], name) }

// Of returns stats without parts and without their edges. A batch spout's
// acked, failed and pending are records, and are all its first task's.
func Of(stats gale.Stats) gale.Stats {
	owners := OwnersOf(stats)
	shown := stats
	shown.Components, shown.Edges = nil, nil
	// Records enter an owner at the parts that no other feeds, and leave at those that feed no other.
	fed, feeds := map[string]bool{}, map[string]bool{}
	for _, e := range stats.Edges {
		switch from, to := owners.Of(e.From), owners.Of(e.To); {
		case e.Grouping == gale.GroupingControl || to != e.To && filesLetters(e.To):
		case from == to:
			fed[e.To], feeds[e.From] = true, true
		default:
			if beyond, crosses := strings.CutSuffix(e.To, "/send"); crosses && owners.Of(beyond) == from {
				fed[beyond], feeds[e.From] = true, true
			}
			e.From, e.To = from, to
			shown.Edges = append(shown.Edges, e)
		}
	}
	for _, owner := range stats.Components {
		if owners.Of(owner.Name) != owner.Name {
			continue
		}
		w := whole{gale.ComponentStats{Name: owner.Name, Kind: owner.Kind, Latency: owner.Latency}, owners}
		for _, part := range stats.Components {
			if owners.Of(part.Name) == owner.Name {
				w.add(part, !fed[part.Name], !feeds[part.Name])
			}
		}
		shown.Components = append(shown.Components, w.finish(stats.State))
	}
	return shown
}

// whole is an owner with the parts that have been added so far.
type whole struct {
	gale.ComponentStats
	owners Owners
}

func (w *whole) add(part gale.ComponentStats, enters, leaves bool) {
	own, letters := part.Name == w.Name, part.Name != w.Name && filesLetters(part.Name)
	for i, t := range part.Tasks {
		if i == len(w.Tasks) {
			w.Tasks = append(w.Tasks, gale.TaskStats{})
		}
		share := gale.TaskStats{Busy: t.Busy, Outage: t.Outage, Hung: t.Hung, Gauges: t.Gauges}
		switch {
		case letters:
			share.Gauges = nil
		case part.Kind == gale.KindCoordinator:
			share.Acked, share.Failed, share.Pending, share.Busy = part.Records.Committed, part.Records.Failed, part.Records.Open, 0
		case own && w.Kind == gale.KindSpout:
			share = t
		case own && w.Kind == gale.KindBatchSpout:
			share.Emitted = t.Emitted
		case !isSpout(w.Kind):
			share.Failed, share.Pending, share.Queued, share.QueueFill = t.Failed, t.Pending, t.Queued, t.QueueFill
			if enters {
				share.Acked, share.Skipped = t.Acked, t.Skipped
			}
			if leaves {
				share.Emitted = t.Emitted
			}
		}
		addTask(&w.Tasks[i], share)
	}
	if part.Kind == gale.KindCoordinator && !letters {
		w.Latency = part.Latency
	}
	if !isSpout(w.Kind) || own && w.Kind == gale.KindSpout || part.Kind == gale.KindCoordinator {
		w.TimedOut += part.TimedOut
	}
	w.addLists(part)
}

func (w *whole) addLists(part gale.ComponentStats) {
	w.DeadLetters += part.DeadLetters
	w.Errors, w.Lanes = append(w.Errors, part.Errors...), append(w.Lanes, part.Lanes...)
	w.Outboxes, w.Missing = append(w.Outboxes, part.Outboxes...), append(w.Missing, part.Missing...)
	w.State = cmp.Or(w.State, part.State)
	for _, letter := range part.RecentDeadLetters {
		letter.Component = w.owners.Of(letter.Component)
		w.RecentDeadLetters = append(w.RecentDeadLetters, letter)
	}
	for _, m := range part.Oldest {
		var holders []string
		for _, holder := range m.Holders {
			if owner := w.owners.Of(holder); !slices.Contains(holders, owner) {
				holders = append(holders, owner)
			}
		}
		m.Holders = holders
		w.Oldest = append(w.Oldest, m)
	}
}

func (w *whole) finish(state gale.RunState) gale.ComponentStats {
	for i, t := range w.Tasks {
		// The share may be one of the whole run, if nobody has looked for a while.
		if state == gale.StatePaused && t.Queued == 0 && t.Pending == 0 {
			w.Tasks[i].Busy = 0
		}
		addTask(&w.TaskStats, w.Tasks[i])
	}
	slices.SortStableFunc(w.Errors, func(a, b gale.ErrorStats) int { return a.Time.Compare(b.Time) })
	slices.SortStableFunc(w.Oldest, func(a, b gale.PendingMessage) int { return a.Emitted.Compare(b.Emitted) })
	return w.ComponentStats
}

func addTask(sum *gale.TaskStats, t gale.TaskStats) {
	gauges := map[string]float64{}
	maps.Copy(gauges, sum.Gauges)
	for name, value := range t.Gauges {
		gauges[name] += value
	}
	*sum = gale.TaskStats{
		Emitted: sum.Emitted + t.Emitted, Acked: sum.Acked + t.Acked, Failed: sum.Failed + t.Failed, Skipped: sum.Skipped + t.Skipped,
		Pending: sum.Pending + t.Pending, Retrying: sum.Retrying + t.Retrying, PendingLimit: sum.PendingLimit + t.PendingLimit,
		Queued: sum.Queued + t.Queued, QueueFill: max(sum.QueueFill, t.QueueFill), Busy: max(sum.Busy, t.Busy),
		Outage: cmp.Or(sum.Outage, t.Outage), Hung: cmp.Or(sum.Hung, t.Hung), Gauges: gauges,
	}
}
