package gale

import (
	"cmp"
	"time"

	"github.com/gale/gale/internal/engine"
)

// RunState is where a topology is in its life.
type RunState string

// The states of a topology.
const (
	StateNew      RunState = "new" // never run
	StateStarting RunState = "starting"
	StateRunning  RunState = "running"
	StatePaused   RunState = "paused"
	StateDraining RunState = "draining"
	StateStopped  RunState = "stopped"
)

// Stats is a snapshot of a topology's current or last run. Counts are from the
// start of the run, and may lag by a few milliseconds. Busy shares and
// latencies cover the recent past: the time since a snapshot taken 5 to 10
// seconds ago, or longer if snapshots are rare, or else the whole run.
type Stats struct {
	Topology   string
	State      RunState
	Started    time.Time
	Elapsed    time.Duration
	Components []ComponentStats // in the order of the [Plan]
	Edges      []EdgeStats
	Err        error // what Run has returned, once the state is StateStopped
}

// Stats returns a snapshot of the current run, or of the last. It does not disturb the tasks.
func (t *Topology) Stats() Stats {
	s := t.engine().Stats()
	edges := each(s.Edges, func(e engine.EdgeStats) EdgeStats { return EdgeStats{newEdgePlan(e.EdgePlan), e.Sent} })
	return Stats{t.Name(), RunState(s.State), s.Started, s.Elapsed, each(s.Components, newComponentStats), edges, s.Err}
}

// Component returns the stats of the named component, or zeros if there is none.
func (s Stats) Component(name string) ComponentStats {
	for _, c := range s.Components {
		if c.Name == name {
			return c
		}
	}
	return ComponentStats{}
}

// ComponentStats describes one spout or bolt.
type ComponentStats struct {
	Name string
	Kind Kind
	// TaskStats is the sum over its tasks, but QueueFill and Busy are the highest among them.
	TaskStats
	Tasks []TaskStats

	// TimedOut counts a spout's messages that timed out, which are also among
	// its Failed; for a bolt, those that it was holding when they did.
	TimedOut int64
	// Latency is from emit to ack for a spout, and the time per tuple for a bolt.
	Latency Latency
	Errors  []ErrorStats // the last 10, oldest first

	// Oldest lists a spout's longest-open messages, oldest first, with who holds them.
	Oldest            []PendingMessage
	DeadLetters       int64
	RecentDeadLetters []DeadLetterStats // the last 10, oldest first
	// Lanes describes a coordinator's batches.
	Lanes []LaneStats
	// Records counts those of a coordinator's spout, in whichever lanes they commit.
	Records RecordStats

	// From [Task.Report].
	State    *StateStats // nil for a component without keyed state
	Outboxes []OutboxStats
	Missing  MissingInput
}

// TaskStats describes one task. A batch's signals to a bolt count only in Failed.
type TaskStats struct {
	Emitted int64 // calls to emit, retries included
	Acked   int64 // messages for a spout, tuples for a bolt
	Failed  int64 // likewise; each failed attempt counts
	Skipped int64 // tuples not executed because their messages had failed
	Pending int64 // a spout's open messages, or the tuples that a bolt holds

	Retrying     int64 // of a spout's Pending, those that wait for a retry
	PendingLimit int64 // the spout waits while Pending is at this

	Queued    int64   // tuples waiting for a bolt, or being executed
	QueueFill float64 // from 0 to 1; at 1 senders wait
	Busy      float64 // share of the time spent working, not waiting for input or for room

	Outage string             // the cause, while the task reports one
	Hung   string             // the call that goes on without progress although its context has ended
	Gauges map[string]float64 // from [Task.SetGauge]
}

// Latency gives percentiles, each within 7%. They are 0 if nothing was measured.
type Latency struct {
	P50, P90, P99, Max time.Duration
}

// EdgeStats describes one subscription.
type EdgeStats struct {
	EdgePlan
	Sent int64 // tuples, counting each copy
}

// ErrorStats is an error that a component met or reported.
type ErrorStats struct {
	Time    time.Time
	Task    int // index
	Message string
}

// PendingMessage is a message that has not been acked yet.
type PendingMessage struct {
	ID      string // as fmt.Sprint shows it
	Task    int    // index
	Emitted time.Time
	Holders []string // the bolts that have its tuples, queued or unacked
}

// DeadLetterStats is a dead letter without its value.
type DeadLetterStats struct {
	Time      time.Time
	Origin    string
	Cause     string
	Component string // that refused it
}

// RecordStats counts a batch spout's records in this run.
type RecordStats struct {
	Committed int64
	Failed    int64 // in attempts that failed
	Open      int64 // in batches that are not committed yet
}

// LaneStats describes one sequence of transactional batches.
type LaneStats struct {
	Name      string
	Committed int64 // the last txid committed
	Commits   int64 // in this run
	Replays   int64 // in this run
	Records   int64 // in the batches committed in this run
	Open      []BatchStats

	// The rest is for a lane with event time.
	Watermark time.Time       // committed; zero before there is one
	HeldBy    string          // what keeps it from moving on: a spout, or as in "clicks: b.log" its partition or file
	NextDue   time.Time       // the watermark that closes the next window or fires the next timer; known while input is awaited
	Quiet     []string        // the spouts whose sources have fallen quiet
	Late      int64           // records, in the batches committed in this run
	Lateness  []LatenessStats // for each spout with event time
}

// LatenessStats says how much lateness would have let a spout's late records count.
type LatenessStats struct {
	Spout        string
	Allowed      time.Duration
	FollowsClock bool          // while it is quiet
	Records      int64         // the late ones that more lateness would have saved
	Max, Sum     time.Duration // of the lateness that each needed
	Steps        []LateStep    // rising
}

// LateStep is how many of the late records would have counted with some lateness.
type LateStep struct {
	Lateness time.Duration
	Records  int64
}

// BatchStats describes a batch that is not committed yet.
type BatchStats struct {
	TxID    int64
	Attempt int64
	Phase   string // waiting, processing, processed or committing
	Since   time.Time
	Cause   string // why the last attempt failed, if one did
}

func newComponentStats(from engine.ComponentStats) ComponentStats {
	c := ComponentStats{
		Name: from.Name, Kind: Kind(from.Kind), TimedOut: from.TimedOut, DeadLetters: from.DeadLetters, Latency: Latency(from.Latency),
		Tasks:             each(from.Tasks, func(t engine.TaskStats) TaskStats { return TaskStats(t) }),
		Errors:            each(from.Errors, func(e engine.ErrorStats) ErrorStats { return ErrorStats(e) }),
		Oldest:            each(from.Oldest, func(m engine.PendingMessage) PendingMessage { return PendingMessage(m) }),
		RecentDeadLetters: each(from.RecentDeadLetters, func(d engine.DeadLetterStats) DeadLetterStats { return DeadLetterStats(d) }),
	}
	for _, t := range c.Tasks {
		c.add(t)
	}
	for _, r := range from.Reports {
		r.(Report).addTo(&c)
	}
	if coordinator, ok := from.Coordinator.(interface{ Describe(*ComponentStats) }); ok {
		coordinator.Describe(&c)
	}
	return c
}

func (sum *TaskStats) add(s TaskStats) {
	sum.Emitted += s.Emitted
	sum.Acked += s.Acked
	sum.Failed += s.Failed
	sum.Skipped += s.Skipped
	sum.Pending += s.Pending
	sum.Retrying += s.Retrying
	sum.PendingLimit += s.PendingLimit
	sum.Queued += s.Queued
	sum.QueueFill, sum.Busy = max(sum.QueueFill, s.QueueFill), max(sum.Busy, s.Busy)
	sum.Outage, sum.Hung = cmp.Or(sum.Outage, s.Outage), cmp.Or(sum.Hung, s.Hung)
	for name, value := range s.Gauges {
		if sum.Gauges == nil {
			sum.Gauges = map[string]float64{}
		}
		sum.Gauges[name] += value
	}
}
