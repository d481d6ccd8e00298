package txnrun

import (
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/event"
)

// holdStats is the part of a lane's stats that changes between batches.
type holdStats struct {
	by    string
	quiet []string
}

// startTime takes the positions of all the spout's lanes.
func (l *lane) startTime(all map[string][]byte) {
	c := l.coordinator
	stored, _ := TimeOf(all, l.id.Partition) // checked already
	if l.provisional = stored.Provisional; c.keepsTime {
		l.time = newTimekeeper(c.members, c.settings.Final && !PassOf(c.ctx).Limited())
		if l.stats.Watermark = Shown(stored.Watermark); l.assigned {
			l.time.share = l.newShare(l.time, all)
		}
		l.startLateness()
	}
}

// Shown returns a watermark as a time, which is zero before there is one.
func Shown(watermark event.Time) time.Time {
	if watermark == event.BeginningOfTime {
		return time.Time{}
	}
	return watermark.UTC()
}

// countTime adds a committed batch to the stats.
func (l *lane) countTime(c *content) {
	l.countLateness(c)
	if l.stats.Late += c.late; c.Time != nil && c.Time.Watermark != event.EndOfTime {
		l.stats.Watermark = Shown(c.Time.Watermark)
	}
}

// showHold belongs to whoever has the timekeeper.
func (l *lane) showHold() {
	h, quiet := l.time.watermark()
	l.held.Store(&holdStats{h.String(), quiet})
}

// showDue takes the earliest time at which the committed state has work.
func (l *lane) showDue(due event.Time) {
	if due >= event.EndOfTime {
		due = event.BeginningOfTime
	}
	l.nextDue.Store(new(Shown(due)))
}

func (l *lane) withHold(stats gale.LaneStats) gale.LaneStats {
	if held := l.held.Load(); held != nil {
		stats.HeldBy, stats.Quiet = held.by, append([]string(nil), held.quiet...)
	}
	if due := l.nextDue.Load(); due != nil && due.After(stats.Watermark) {
		stats.NextDue = *due
	}
	return stats
}
