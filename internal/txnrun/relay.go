package txnrun

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gale/gale"
)

// Relay is txn.Relay.
type Relay interface {
	Open(ctx context.Context) error
	Run(ctx context.Context, leave <-chan struct{}) error
	Committed(txid int64)
	Full() (bool, error)
	WantsBatch() bool
	Busy(since time.Time) bool
}

// relayPoll is how often a lane that waits for its relays looks at them.
const relayPoll = 5 * time.Millisecond

// relayMaker is what a bolt with an outbox leaves at the meeting.
type relayMaker struct {
	spout    string
	task     context.Context // has ended if the bolt is that of an earlier run
	newRelay func(lane Lane, lineage string, epoch int64) Relay
}

// AddRelay gives each lane of a spout a relay for a bolt.
func AddRelay(t *gale.Topology, task gale.Task, spout string, newRelay func(lane Lane, lineage string, epoch int64) Relay) {
	meetingOf(t).relays.Store(task.Component, relayMaker{spout, task.Context(), newRelay})
}

// RelayOf is txn.RelayOf.
func RelayOf(ctx context.Context, bolt string) Relay {
	if s := signalOf(ctx); s != nil && s.attempt != nil {
		return s.attempt.lane.relays.byBolt[bolt]
	}
	return nil
}

// relays are those of one lane.
type relays struct {
	byBolt  map[string]Relay // fixed before the first batch
	leave   chan struct{}
	running sync.WaitGroup
	// These belong to whoever reads the next batch.
	endsAt  int64 // the txid before which the input has ended, or 0
	waiting time.Time
}

// startRelays follows the claim. Unless it fails, the relays must be stopped.
func (l *lane) startRelays(leave <-chan struct{}) (err error) {
	if !l.coordinator.sawBacklogs.Swap(true) {
		if err := l.persist(l.ctx, leave, besideCommit, l.refuseStranded); err != nil {
			return err
		}
	}
	l.relays.byBolt, l.relays.leave = map[string]Relay{}, make(chan struct{})
	l.coordinator.meeting.relays.Range(func(bolt, value any) bool {
		if maker := value.(relayMaker); maker.spout == l.id.Spout && maker.task.Err() == nil {
			relay := maker.newRelay(l.id, l.lineage, l.epoch)
			l.relays.byBolt[bolt.(string)], err = relay, l.persist(l.ctx, leave, besideCommit, relay.Open)
		}
		return err == nil
	})
	if err != nil {
		return err
	}
	for _, relay := range l.relays.byBolt {
		l.relays.running.Add(1)
		l.background(func() func() {
			defer l.relays.running.Done()
			err := relay.Run(l.ctx, l.relays.leave)
			return func() { l.relayEnded(err) }
		})
	}
	return nil
}

// refuseStranded returns an error if effects wait for a bolt that is gone, since nothing would deliver them.
func (l *lane) refuseStranded(ctx context.Context) error {
	backlogs, err := l.coordinator.spout.Backlogs(ctx, l.id.Topology)
	for _, bolt := range slices.Sorted(maps.Keys(backlogs)) {
		if _, ok := l.coordinator.meeting.relays.Load(bolt); !ok && backlogs[bolt] > 0 {
			return fmt.Errorf("the outbox of %q has %d effects left, and no bolt of that name delivers them; put the bolt back under that name until they are delivered", bolt, backlogs[bolt])
		}
	}
	return err
}

func (l *lane) relayEnded(err error) {
	if err == nil {
		return
	}
	l.err = cmp.Or(l.err, l.named(err))
	if l.planning != nil {
		l.discard = true
		l.planning()
	}
}

func (r *relays) stop() {
	close(r.leave)
	r.running.Wait()
}

func (r *relays) committed(txid int64) {
	for _, relay := range r.byBolt {
		relay.Committed(txid)
	}
}

func (r *relays) any(is func(Relay) bool) bool {
	found := false
	for _, relay := range r.byBolt {
		found = is(relay) || found
	}
	return found
}

// gatherBesideRelays is gather, which it holds back while an outbox is full. The input has
// not ended until the relays are done, since each refusal that they meet needs a batch.
func (g *gathering) gatherBesideRelays(ctx context.Context, hurry <-chan struct{}) (c *content, eof bool, err error) {
	l, r := g.lane, &g.lane.relays
	if len(r.byBolt) == 0 {
		return g.gather(ctx, hurry)
	}
	if g.time != nil || g.again || r.endsAt != g.txid { // a timekeeper remembers the end itself
		if err := g.awaitRoom(ctx, hurry); err != nil {
			return nil, false, err
		}
		if r.endsAt = 0; g.time == nil {
			r.waiting = time.Time{}
		}
		if c, eof, err = g.gather(ctx, hurry); !eof || err != nil {
			return c, false, err
		}
	}
	for c == nil && !isClosed(hurry) {
		if l.lastTxID.Load() == g.txid-1 {
			r.waiting = cmp.Or(r.waiting, time.Now())
			busy := r.any(func(relay Relay) bool { return relay.Busy(r.waiting) })
			if g.relayCalls() {
				c = g.sealForRelays()
				break
			} else if !busy {
				return nil, true, nil
			}
		}
		if err := sleep(ctx, relayPoll, hurry); err != nil {
			return nil, false, err
		}
	}
	r.endsAt = g.txid + 1
	return c, c == nil, nil
}

func (g *gathering) awaitRoom(ctx context.Context, hurry <-chan struct{}) error {
	c := g.lane.coordinator
	defer c.setOutage(g, nil)
	for !g.again && !isClosed(hurry) && (g.time == nil || !g.time.ended) {
		var failing error
		if !g.lane.relays.any(func(relay Relay) bool {
			full, cause := relay.Full()
			failing = cmp.Or(failing, cause)
			return full
		}) {
			break
		}
		c.setOutage(g, failing)
		if err := sleep(ctx, relayPoll, hurry); err != nil {
			return err
		}
	}
	return nil
}

// relayCalls reports whether a relay needs this batch. Any that is still open would serve it.
func (g *gathering) relayCalls() bool {
	return g.lane.lastTxID.Load() == g.txid-1 && g.lane.relays.any(Relay.WantsBatch)
}

func (g *gathering) sealForRelays() *content {
	c := g.seal(goesOn)
	if c.Time == nil {
		c.Version, c.Empty = metadataVersion, true
	}
	return c
}
