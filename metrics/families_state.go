package metrics

import (
	"slices"
	"strconv"
	"time"

	"github.com/gale/gale"
)

// The metrics of time, keyed state and outboxes. Hot keys are left out: they are data, and without bound.
var (
	watermark   = define("watermark_seconds", "Unix time of a lane's committed watermark. Absent before there is one.", "lane")
	heldBy      = define("watermark_held_by", "Always 1; the label names the spout, and its file or partition, that holds the watermark back.", "lane", "input")
	quiet       = define("quiet", "1 while a spout with event time has fallen quiet.", "lane", "component")
	late        = define("late_records_total", "Records that came late, and became dead letters.", "lane")
	allowed     = define("lateness_allowed_seconds", "The lateness that a spout allows.", "lane", "component")
	needed      = define("lateness_needed_seconds", "The lateness with which all of this run's late records would have counted.", "lane", "component")
	lateWithin  = define("late_within_total", "Late records that would have counted with a lateness of so many seconds.", "lane", "component", "seconds")
	stateKeys   = define("state_keys", "Keys that a stateful bolt has stored.", "component")
	stateBytes  = define("state_bytes", "Bytes of the keys and values that a stateful bolt has stored.", "component")
	openWindows = define("open_windows", "Windows that have not closed.", "component")
	timers      = define("timers", "Timers that have not fired.", "component")
	cacheBytes  = define("state_cache_bytes", "Bytes of state in memory.", "component")
	cacheHits   = define("state_cache_hits_total", "Keys looked up without asking the store.", "component")
	cacheMisses = define("state_cache_misses_total", "Keys looked up in the store.", "component")

	backlog       = define("outbox_backlog", "Effects that are committed and not delivered.", "component", "destination", "lane")
	backlogLimit  = define("outbox_limit", "The backlog at which the lane waits, or 0.", "component", "destination", "lane")
	backlogAge    = define("outbox_oldest_seconds", "Age of the oldest effect in the backlog, or 0.", "component", "destination", "lane")
	delivered     = define("outbox_delivered_total", "Effects delivered.", "component", "destination", "lane")
	outboxFailing = define("outbox_failing", "1 if nothing has been delivered since the last error.", "component", "destination", "lane")
)

func (s scrape) addTime(l gale.LaneStats) {
	if !l.Watermark.IsZero() {
		s.add(watermark, unixTime(l.Watermark), l.Name)
	}
	if l.HeldBy != "" {
		s.add(heldBy, 1, l.Name, l.HeldBy)
	}
	if len(l.Lateness) > 0 || l.Late > 0 {
		s.add(late, float64(l.Late), l.Name)
	}
	for _, spout := range l.Lateness {
		s.add(quiet, oneIf(slices.Contains(l.Quiet, spout.Spout)), l.Name, spout.Spout)
		s.add(allowed, spout.Allowed.Seconds(), l.Name, spout.Spout)
		s.add(needed, spout.Max.Seconds(), l.Name, spout.Spout)
		for _, step := range spout.Steps {
			s.add(lateWithin, float64(step.Records), l.Name, spout.Spout, strconv.FormatFloat(step.Lateness.Seconds(), 'f', -1, 64))
		}
	}
}

func (s scrape) addState(c gale.ComponentStats) {
	if c.State == nil {
		return
	}
	for f, value := range map[*family]int64{
		stateKeys: c.State.Keys, stateBytes: c.State.Bytes, openWindows: c.State.Windows, timers: c.State.Timers,
		cacheBytes: c.State.CacheBytes, cacheHits: c.State.CacheHits, cacheMisses: c.State.CacheMisses,
	} {
		s.add(f, float64(value), c.Name)
	}
}

func (s scrape) addOutboxes(c gale.ComponentStats, now time.Time) {
	for _, o := range c.Outboxes {
		var age time.Duration
		if !o.Oldest.IsZero() {
			age = max(now.Sub(o.Oldest), 0)
		}
		for f, value := range map[*family]float64{
			backlog: float64(o.Backlog), backlogLimit: float64(o.Limit), backlogAge: age.Seconds(),
			delivered: float64(o.Delivered), outboxFailing: oneIf(o.Failing),
		} {
			s.add(f, value, c.Name, o.Name, o.Lane)
		}
	}
}
