package shard

import "github.com/gale/gale/event"

// A page's records are in no order of time, so to take each out as it falls due would write
// the page again in batch after batch. Those that will soon be due come out with the first.

const (
	// soonShare is the part of the cache that such records may take.
	soonShare = 3
	maxReach  = 64
	maxStep   = 1 << 50
)

var beginning = moment{event.BeginningOfTime - 1, event.BeginningOfTime - 1}

// outlook guesses how far time will come in as many batches as the cache has room for. It changes no result.
type outlook struct {
	last, soon moment
	reach      int // in batches
	dueBytes   int // of the records that were due since the last look
}

// look is called once in each batch.
func (o *outlook) look(now moment, limit int) {
	if o.dueBytes == 0 {
		o.reach = 0
	} else {
		o.reach = min(2*o.reach+1, limit/soonShare/o.dueBytes, maxReach)
	}
	ahead := func(last, now event.Time) event.Time {
		if last >= now || last < now-maxStep {
			return now
		}
		return min(now+event.Time(o.reach)*(now-last), event.EndOfTime)
	}
	o.soon = moment{ahead(o.last.watermark, now.watermark), ahead(o.last.clock, now.clock)}
	o.last, o.dueBytes = now, 0
}
