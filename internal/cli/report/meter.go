package report

import (
	"time"

	"github.com/gale/gale"
)

// totals are a run's counts over all its components.
type totals struct {
	records     int64 // read by the spouts, repeats included
	failed      int64 // attempts, of messages or of batches
	deadLetters int64
	commits     int64
	lag         int64 // records
	lagBytes    int64
	waitingFor  string // a component that reports an outage
}

func totalsOf(stats gale.Stats) (t totals) {
	for _, c := range stats.Components {
		switch c.Kind {
		case gale.KindSpout:
			t.records += c.Emitted
			t.failed += c.Failed
		case gale.KindBatchSpout:
			t.records += c.Emitted
		}
		for _, lane := range c.Lanes {
			t.commits += lane.Commits
			t.failed += lane.Replays
		}
		t.deadLetters += c.DeadLetters
		t.lag += int64(c.Gauges[gale.GaugeLag])
		t.lagBytes += int64(c.Gauges[gale.GaugeLagBytes])
		if c.Outage != "" && t.waitingFor == "" {
			t.waitingFor = c.Name
		}
	}
	return t
}

// DeadLetters returns the number of dead letters of a run.
func DeadLetters(stats gale.Stats) int64 { return totalsOf(stats).deadLetters }

// reading is how a run is doing at one moment.
type reading struct {
	totals
	state   gale.RunState
	elapsed time.Duration
	rate    float64       // records a second, lately
	sized   bool          // the input has a known size
	share   float64       // of the input that is done, if it is sized
	left    time.Duration // 0 if there is no telling
}

// paceWindow is how far back the rate and the time left look.
const paceWindow = 5 * time.Second

// meter turns a series of snapshots into readings.
type meter struct {
	recent []reading
	inputs map[string]input
}

// input is what is known of a spout's size. A pipe's total is merely what has
// arrived, so it grows; a file's stays.
type input struct {
	total   float64
	growing bool
}

func (m *meter) read(stats gale.Stats) reading {
	now := reading{totals: totalsOf(stats), state: stats.State, elapsed: stats.Elapsed}
	now.share, now.sized = m.share(stats)
	for len(m.recent) > 1 && now.elapsed-m.recent[1].elapsed >= paceWindow {
		m.recent = m.recent[1:]
	}
	m.recent = append(m.recent, now)

	if then := m.recent[0]; now.elapsed > then.elapsed {
		now.rate = float64(now.records-then.records) / (now.elapsed - then.elapsed).Seconds()
	}
	// The pace is taken between readings, since a resumed job starts part done.
	for _, then := range m.recent {
		if now.sized && then.sized && now.share > then.share {
			left := (now.elapsed - then.elapsed).Seconds() * (1 - now.share) / (now.share - then.share)
			const longest = 1000 * time.Hour
			now.left = time.Duration(min(left, longest.Seconds()) * float64(time.Second))
			break
		}
	}
	return now
}

// share is that of the spout furthest behind, since spouts read side by side
// and each has its own unit.
func (m *meter) share(stats gale.Stats) (share float64, known bool) {
	if m.inputs == nil {
		m.inputs = map[string]input{}
	}
	share, known = 1, true
	for _, c := range stats.Components {
		if c.Kind != gale.KindSpout && c.Kind != gale.KindCoordinator {
			continue
		}
		total, sized := c.Gauges[gale.GaugeInputTotal]
		before := m.inputs[c.Name]
		in := input{total, before.growing || before.total > 0 && total > before.total}
		m.inputs[c.Name] = in
		known = known && sized && !in.growing
		if total > 0 {
			share = min(share, c.Gauges[gale.GaugeInputDone]/total)
		}
	}
	// An idle pipe, too, has done all that it has, so 100% is never claimed.
	return share, known && share < 1
}
