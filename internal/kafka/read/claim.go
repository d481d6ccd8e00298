package read

import (
	"io"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale/internal/kafka/conn"
)

// maxChunks is how many fetches of one partition wait to be taken.
const maxChunks = 2

// Claim is one spell of reading one partition, from assignment or seek until it
// is revoked, lost or replaced. What is done with it after that has no effect,
// even if the partition comes back.
type Claim struct {
	conn.Partition
	Start int64

	consumer   *Consumer
	stop       int64 // the end, under ToEnd
	assignment *assignment
	origin     *Claim // itself, or the first that it has replaced to go on after a loss
	released   atomic.Bool

	// The rest is under the consumer's mu. Start <= taken <= fetched.
	chunks     []chunk
	epochs     []kgo.EpochOffset // each holds from its offset on
	fetched    int64
	taken      int64
	committed  int64 // by the group; -1 if not known
	trimmed    int64
	err        error     // follows the chunks
	errFrom    time.Time // when err is to be believed
	evicted    bool      // it was lost, not handed over
	leaving    bool      // hands out nothing more
	needsSeek  bool      // the client must be told to fetch from fetched
	unverified bool      // fetched may lie outside the log, or in a part that was replaced
	watched    int64     // fetched, at the last look

	_        [64]byte // finished is written for every ack
	finished atomic.Int64
	_        [64]byte
}

// assignment is shared by all claims that one assignment has led to.
type assignment struct {
	committed int64 // what the group had then, or -1
}

// chunk is fetched records, and the offset that follows them and any gap after them.
type chunk struct {
	records []*kgo.Record
	next    int64
}

// newClaim needs mu.
func (c *Consumer) newClaim(partition conn.Partition, at kgo.EpochOffset) *Claim {
	start := at.Offset
	claim := &Claim{Partition: partition, Start: start, consumer: c, assignment: &assignment{committed: -1}, stop: math.MaxInt64, fetched: start, taken: start, committed: -1, watched: -1}
	claim.finished.Store(start)
	claim.origin, claim.epochs, claim.unverified = claim, []kgo.EpochOffset{at}, at.Epoch >= 0
	if c.config.ToEnd {
		claim.stop = c.opened.Ends[partition]
		// No fetch will show whether a position past the end is progress made by others, or wrong.
		claim.unverified = claim.unverified || start > claim.stop
	}
	c.drop(partition)
	c.claims[partition] = claim
	c.relist()
	return claim
}

// drop needs mu, and a relist after it.
func (c *Consumer) drop(partition conn.Partition) {
	if old := c.claims[partition]; old != nil {
		old.leaving, old.chunks = true, nil
		delete(c.claims, partition)
	}
}

func (c *Consumer) relist() {
	c.listed = slices.SortedFunc(maps.Values(c.claims), func(a, b *Claim) int { return a.Compare(b.Partition) })
}

// Take returns up to limit records, transaction markers among them, and the
// offset up to which the partition has now been handed out. That can move with no
// records. Once all is taken, the error is [io.EOF] at the end under ToEnd, or
// says why the partition cannot be read further.
func (p *Claim) Take(limit int) (records []*kgo.Record, next int64, err error) {
	c := p.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case p.leaving:
		return nil, p.taken, nil
	case p.ended():
		return nil, p.taken, io.EOF
	case len(p.chunks) == 0 && p.err != nil && time.Now().Before(p.errFrom):
		return nil, p.taken, nil
	case len(p.chunks) == 0:
		return nil, p.taken, p.err
	}
	first := &p.chunks[0]
	if limit < len(first.records) {
		records, first.records = first.records[:limit], first.records[limit:]
		p.taken = first.records[0].Offset
		return records, p.taken, nil
	}
	records, p.taken = first.records, first.next
	if p.chunks = slices.Delete(p.chunks, 0, 1); len(p.chunks) == maxChunks-1 {
		c.wakePoller()
	}
	return records, p.taken, nil
}

// Busy reports whether the partition may have records that have not been taken.
func (p *Claim) Busy() bool {
	c := p.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.config.ToEnd || p.unverified || p.err != nil || p.taken < max(c.ends[p.Partition], p.fetched)
}

// Finish says that everything before an offset is done. It takes no lock.
func (p *Claim) Finish(offset int64) { p.finished.Store(offset) }

// Status says whether the partition is going or gone, whether the member was
// evicted from the group, and whether all that was taken is finished.
func (p *Claim) Status() (leaving, evicted, settled bool) {
	p.consumer.mu.Lock()
	defer p.consumer.mu.Unlock()
	return p.leaving, p.evicted, p.finished.Load() >= p.taken
}

// Release lets a partition that is leaving go, under [Config.AwaitRelease].
func (p *Claim) Release() { p.released.Store(true) }

func (p *Claim) ended() bool { return p.taken >= p.stop && !p.unverified && p.err == nil }

func (p *Claim) full() bool { return len(p.chunks) >= maxChunks }

func (p *Claim) wantsMore() bool { return !p.leaving && p.err == nil && p.fetched < p.stop }

// add buffers what was fetched up to next, less anything known already or past the end.
func (p *Claim) add(records []*kgo.Record, next int64) {
	if next = min(next, p.stop); next > p.fetched {
		records = between(records, p.fetched, next)
		p.chunks = append(p.chunks, chunk{records, next})
		p.noteEpochs(records, next)
		p.fetched = next
	}
}

func (p *Claim) noteEpochs(records []*kgo.Record, next int64) {
	note := func(epoch int32, from int64) {
		if p.epochs[len(p.epochs)-1].Epoch != epoch {
			p.epochs = append(p.epochs, kgo.EpochOffset{Epoch: epoch, Offset: from})
		}
	}
	after := p.fetched
	if n := len(records); n > 0 {
		if after = records[n-1].Offset + 1; records[n-1].LeaderEpoch != p.epochs[len(p.epochs)-1].Epoch {
			for _, r := range records {
				note(r.LeaderEpoch, r.Offset)
			}
		}
	}
	if next > after {
		note(-1, next) // the gap may have been written under a later leader
	}
	for len(p.epochs) > 1 && p.epochs[1].Offset <= p.finished.Load() {
		p.epochs = p.epochs[1:]
	}
}

// place pairs an offset that was handed out with a leader epoch whose records reach up to it. It needs mu.
func (p *Claim) place(offset int64) kgo.EpochOffset {
	for _, from := range slices.Backward(p.epochs) {
		if from.Offset <= offset {
			return kgo.EpochOffset{Epoch: from.Epoch, Offset: offset}
		}
	}
	return unchecked(offset)
}

func between(records []*kgo.Record, from, to int64) []*kgo.Record {
	for len(records) > 0 && records[0].Offset < from {
		records = records[1:]
	}
	for len(records) > 0 && records[len(records)-1].Offset >= to {
		records = records[:len(records)-1]
	}
	return records
}
