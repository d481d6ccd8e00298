package galetest

import (
	"fmt"
	"slices"
	"time"

	"github.com/gale/gale"
)

// longWait times the patience is allowed where no bolt is plainly at fault.
const longWait = 12

func defaultPatience() time.Duration {
	if time.Now().Year() < 2020 { // a synctest bubble's clock starts in 2000
		return 10 * time.Minute
	}
	return 5 * time.Second
}

// watch waits for the condition, if there is one, and reports whether it is
// true. Otherwise it returns when the run has ended, or been cancelled for a fault.
func (r *Running) watch(condition func() bool) (met bool) {
	start := time.Now()
	lastMove, moves := start, int64(0)
	for !r.faulty() {
		if condition != nil && condition() {
			return true
		}
		// Growing steps keep hours of fake time cheap, and overshoot by 1% at most.
		select {
		case <-r.done:
			return condition != nil && condition()
		case <-time.After(max(time.Since(start)/100, time.Millisecond)):
		}
		stats := r.topology.Stats()
		if n := messageMoves(stats); n != moves {
			lastMove, moves = time.Now(), n
		}
		still := time.Since(lastMove)
		if still >= r.patience {
			r.blameHolders(stats)
		}
		switch limit := longWait * r.patience; {
		case r.faulty():
		case condition != nil && time.Since(start) >= limit:
			r.fault(fmt.Sprintf("the condition of Until is still false after %v%s", limit, unfinished(stats)))
		case still >= limit:
			r.fault(fmt.Sprintf("no message has moved for %v%s; close open feeds, use Stop for an endless spout, or raise galetest.Patience", limit, unfinished(stats)))
		}
	}
	return false
}

func isBolt(stats gale.Stats, name string) bool {
	return slices.ContainsFunc(stats.Edges, func(e gale.EdgeStats) bool { return e.To == name })
}

// messageMoves looks only at spouts, since ticks can keep bolts busy for ever.
func messageMoves(stats gale.Stats) (n int64) {
	for _, c := range stats.Components {
		if !isBolt(stats, c.Name) {
			n += c.Emitted + c.Acked + c.Failed
		}
	}
	return n
}

func (r *Running) blameHolders(stats gale.Stats) {
	for _, c := range stats.Components {
		if isBolt(stats, c.Name) && c.Pending > 0 && c.Outage == "" && !slices.Contains(r.mayTimeOut, c.Name) {
			r.fault(fmt.Sprintf("bolt %q never acked a tuple: it holds %d, and no message has moved for %v; ack or fail every tuple, or if it needs longer, raise galetest.Patience",
				c.Name, c.Pending, r.patience))
		}
	}
}

func unfinished(stats gale.Stats) string {
	var bolts []string
	for _, c := range stats.Components {
		if isBolt(stats, c.Name) && c.Pending+c.Queued > 0 {
			bolts = append(bolts, c.Name)
		}
	}
	if bolts == nil {
		return ""
	}
	return ", with tuples unfinished in " + show(bolts)
}
