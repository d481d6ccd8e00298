package txnrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/batch"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/internal/flow"
)

const defaultTimeout = 30 * time.Second

// coordinator is the spout that carries the lanes' signals into the topology.
// The lanes run on goroutines of their own, since sources and stores block.
type coordinator struct {
	task      gale.Task
	spout     Spout
	topology  string // as the lanes name it
	input     *input
	meeting   *meeting
	own       *member
	members   []*member // of its lanes, its own source first
	stage     Stage
	spaces    []Earliest
	keepsTime bool
	schedule  *schedule
	settings  Settings
	rules     batch.Rules
	// timeout is the message timeout, or the default where that is off.
	timeout time.Duration

	ctx       context.Context
	cancel    context.CancelCauseFunc
	bell      flow.Bell
	stopping  chan struct{}
	stop      func()
	delivered bool // Next has returned err
	started   bool
	done      chan struct{} // closed when all lanes have ended
	// commitTurn lends the bolts one transaction at a time. Two could wait for each
	// other through a bolt's queue, where the database cannot see the deadlock.
	commitTurn chan struct{}
	commits    atomic.Int64 // counts each commit's start and end, so it is odd during one
	lastCommit atomic.Int64 // how long the last one that succeeded took
	tally      tally
	// sawBacklogs is set by the one lane that looks for outboxes with no bolt.
	sawBacklogs atomic.Bool

	mu       sync.Mutex
	active   bool
	outgoing []*signal
	err      error
	lanes    map[*lane]gale.LaneStats
	ended    map[string]gale.LaneStats // kept for the stats after the run
	outages  map[any]error
	rejected int64
	recent   []gale.DeadLetterStats
}

func newCoordinator(task gale.Task, spout Spout, meeting *meeting, opaque bool, traits traits, newReader func(gale.Task) (Reader, error)) (*coordinator, error) {
	settings, policy := settingsOf(task)
	c := &coordinator{
		task: task, spout: spout, meeting: meeting, done: make(chan struct{}), schedule: scheduleOf(task.Plan(), spout.Name), settings: settings,
		rules:   batch.Rules{MaxOpen: settings.MaxOpen, Attempts: policy.Attempts, Backoff: policy.Backoff, MaxBackoff: policy.MaxBackoff, Opaque: opaque},
		timeout: cmp.Or(task.MessageTimeout, defaultTimeout),
		bell:    flow.NewBell(), stopping: make(chan struct{}), commitTurn: make(chan struct{}, 1),
		lanes: map[*lane]gale.LaneStats{}, ended: map[string]gale.LaneStats{}, outages: map[any]error{},
	}
	c.stop = sync.OnceFunc(func() { close(c.stopping) })

	sourceTask := task
	sourceTask.Component = spout.Name
	r, err := newReader(sourceTask)
	if err != nil {
		return nil, err
	}
	c.input = newInput(r, task.MessageTimeout)
	c.ctx, c.cancel = context.WithCancelCause(task.Context())
	c.own = &member{c.input, traits, spout.Name, spout.guest(), spout.Inputs, &c.tally}
	c.members, c.stage = []*member{c.own}, StageOf(task.Context(), spout.Name)
	meeting.join(c)
	return c, nil
}

// Wrapped returns the source.
func (c *coordinator) Wrapped() any { return c.input.reader.instance() }

type signals = gale.SpoutOutput[engine.Signal, *signal]

func (c *coordinator) Next(_ context.Context, out *signals) error {
	if !c.started {
		c.started = true
		go c.runLanes()
	}
	ended := isClosed(c.done) // read first, so that no signal is left behind
	c.mu.Lock()
	outgoing, err := c.outgoing, c.err
	c.outgoing = nil
	c.mu.Unlock()
	for _, s := range outgoing {
		out.Emit(engine.Signal{Context: s.ctx, To: s.to}, s)
	}
	out.WakeOn(c.bell)
	if ended {
		c.delivered = true
		return cmp.Or(err, io.EOF)
	}
	return nil
}

func (c *coordinator) Ack(s *signal)               { s.result <- nil }
func (c *coordinator) Fail(s *signal, cause error) { s.result <- cause }

func (c *coordinator) Activate(context.Context, *signals) error   { return c.setActive(true) }
func (c *coordinator) Deactivate(context.Context, *signals) error { return c.setActive(false) }

func (c *coordinator) setActive(active bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.active = active
	for l := range c.lanes {
		l.bell.Ring()
	}
	return nil
}

func (c *coordinator) isActive() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.active
}

// Stop lets the open batches commit, and opens no more.
func (c *coordinator) Stop() { c.stop() }

func (c *coordinator) Close() error {
	c.cancel(gale.ErrStopped)
	if c.started {
		<-c.done
	}
	err := c.input.close(c.task.Context())
	if err != nil {
		err = fmt.Errorf("closing the source: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.delivered {
		return err
	}
	err = errors.Join(c.err, err)
	for _, name := range slices.Sorted(maps.Keys(c.ended)) {
		if lane := c.ended[name]; len(lane.Open) > 0 {
			err = errors.Join(err, fmt.Errorf("%w before txid %d of lane %q committed; the next run replays it", gale.ErrStopped, lane.Open[0].TxID, lane.Name))
		}
	}
	return err
}

func (c *coordinator) runLanes() {
	defer c.bell.Ring()
	defer close(c.done)
	if c.spout.guest() != "" {
		select {
		case <-c.meeting.coordinator(c.spout.Host).done:
		case <-c.ctx.Done():
		}
		return
	}
	err := c.gatherMembers()
	if err != nil {
		c.fail(err)
	} else if c.topology, err = c.spout.Results.start(c.ctx, c.task, c.spout.Name, c.stopping); err != nil || c.topology == "" {
		c.fail(err)
	} else if _, ok := c.input.reader.instance().(assigned); ok {
		var following sync.WaitGroup
		for _, m := range c.members {
			following.Go(func() { c.followAssignment(m) })
		}
		following.Wait()
	} else {
		c.fail(c.newLane("", false).run(c.stopping))
	}
}

// fail makes err, if any, end the run once the other lanes have finished.
func (c *coordinator) fail(err error) {
	if err == nil || c.ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, gale.ErrStopped)) {
		return
	}
	c.mu.Lock()
	c.err = errors.Join(c.err, err)
	others := len(c.lanes)
	c.mu.Unlock()
	if others > 0 { // they may take long, in an outage
		c.task.ReportError(err)
	}
	c.stop()
}

// setOutage keeps the task's outage on while anything, named by who, has one.
func (c *coordinator) setOutage(who any, cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cause != nil {
		c.outages[who] = cause
	} else if c.outages[who] == nil {
		return
	} else {
		delete(c.outages, who)
	}
	for _, other := range c.outages {
		cause = other
	}
	c.task.SetOutage(cause)
}

// Describe adds the lanes and the committed dead letters to the stats.
func (c *coordinator) Describe(s *gale.ComponentStats) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.Lanes = slices.Collect(maps.Values(c.ended))
	for l, stats := range c.lanes {
		s.Lanes = append(s.Lanes, l.withHold(stats))
	}
	slices.SortFunc(s.Lanes, func(a, b gale.LaneStats) int { return strings.Compare(a.Name, b.Name) })
	s.DeadLetters, s.RecentDeadLetters, s.Records = c.rejected, slices.Clone(c.recent), c.tally.stats()
	c.hideLag(s)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
