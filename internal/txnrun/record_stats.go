package txnrun

import (
	"sync/atomic"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/batch"
)

// tally counts one spout's records, in all the lanes that read them.
type tally struct {
	committed, failed, open atomic.Int64
	placed                  atomic.Bool // a lane has told the source its stored positions
}

func (t *tally) stats() gale.RecordStats {
	return gale.RecordStats{Committed: t.committed.Load(), Failed: t.failed.Load(), Open: t.open.Load()}
}

// hideLag takes out the lag of a source that does not know its positions yet, and would count all its input.
func (c *coordinator) hideLag(s *gale.ComponentStats) {
	if _, shared := c.input.reader.instance().(assigned); shared || c.tally.placed.Load() {
		return
	}
	for _, gauges := range []map[string]float64{s.Gauges, s.Tasks[0].Gauges} {
		delete(gauges, gale.GaugeLag)
		delete(gauges, gale.GaugeLagBytes)
	}
}

func (l *lane) notePlaced() {
	for _, m := range l.coordinator.members {
		m.tally.placed.Store(true)
	}
}

// countRecords gives add the records of each of a batch's parts, with the tally of their spout.
func (l *lane) countRecords(c *content, add func(*tally, int64)) {
	for _, p := range c.Parts {
		if m := l.coordinator.memberOf(p.Partition); m != nil {
			add(m.tally, int64(p.count))
		}
	}
}

// countOpen replaces the lane's share of the open records.
func (l *lane) countOpen(batches []*batch.Batch[*openBatch]) {
	open := map[*tally]int64{}
	for _, b := range batches {
		l.countRecords(b.Content.content, func(t *tally, n int64) { open[t] += n })
	}
	for _, b := range l.share.earlier {
		l.countRecords(b.content, func(t *tally, n int64) { open[t] += n })
	}
	for _, m := range l.coordinator.members {
		m.tally.open.Add(open[m.tally] - l.open[m.tally])
	}
	l.open = open
}
