// Package read fetches Kafka partitions ahead into small buffers, alone or
// as a member of a consumer group.
//
// A [Consumer] has a [Claim] on each partition that it reads. Its user takes
// records from the claim and says how far they are finished. The consumer does
// the rest on goroutines of its own: it polls (poll.go), watches the logs' ends
// (watch.go), follows the group (group.go), commits (commit.go), trims (trim.go),
// and notices lost records (loss.go) and lost offsets (expiry.go).
//
// Locks are taken in the order commitTurn, mu. No request is made under mu.
package read

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/kafka/conn"
)

// requestTimeout bounds a request made in the background.
const requestTimeout = 5 * time.Second

// Config says what to read. Its functions are called on the consumer's goroutines and must not block.
type Config struct {
	Connection conn.Settings
	Topics     []string
	// Group is the consumer group. Without one, [Batches] adds the partitions that it reads.
	Group          string
	SessionTimeout time.Duration
	// Handover is the longest wait for a revoked partition's taken records to finish.
	Handover time.Duration
	// AwaitRelease makes that a wait for [Claim.Release] too.
	AwaitRelease bool
	// OwnsOffsets says that the group alone has the positions, so that their loss must be noticed.
	OwnsOffsets bool
	// Trim deletes the records that the group has committed.
	Trim bool

	// StartGroup has the offsets at which [Batches] starts a partition that has no position.
	StartGroup string

	Uncommitted bool // also read open and aborted transactions
	ToEnd       bool // claims end where the logs ended at Open
	StartAtEnd  bool // for topics on which the group has committed nothing
	AllowLoss   bool // report a position that is no longer in the log, and go on

	Logger *slog.Logger
	Report func(error)
	// Lag is told about once a second how many offsets are not finished: of the claims, or without a group of all partitions.
	Lag func(int64)
	// Wake is called when there may be records, other claims, an end or an error.
	Wake func()
}

// Consumer reads topics. Its methods are safe for concurrent use.
type Consumer struct {
	config Config
	// admin makes all requests but those of the group and the fetches ahead.
	admin     *kgo.Client
	opened    conn.Survey
	starts    conn.Offsets // for partitions without a commit; the default is the log's start
	inherited places       // of the StartGroup
	// storeHasPositions says that a store has the positions, so the group's offsets only show the lag.
	storeHasPositions bool

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	start   func() error
	close   func() error
	client  *kgo.Client   // set by start
	ready   chan struct{} // closed once client is set
	wake    Signal        // wakes the poller

	unmarked []string // topics for which the group has no mark yet; for the goroutine that commits

	commitTurn sync.Mutex
	decoding   atomic.Int64 // since when a batch source has been in its decoder, in Unix nanoseconds, or 0

	mu        sync.Mutex
	claims    map[conn.Partition]*Claim
	listed    []*Claim     // the same in order, replaced whole
	ends      conn.Offsets // the latest known, for every partition
	unclaimed unclaimed
	reached   map[conn.Partition]bool // the group has committed up to the end, under ToEnd
	interrupt context.CancelFunc      // ends the poll in progress
	memberID  string                  // under which the claims were made
	committed map[conn.Partition]bool // the group has been seen with an offset for these
	outage    error
	failure   error
}

// Open connects and checks the topics. Nothing is fetched or joined before [Consumer.Start].
func Open(ctx context.Context, config Config) (*Consumer, error) {
	admin, err := config.Connection.Admin(ctx)
	if err != nil {
		return nil, err
	}
	c := &Consumer{
		config: config, admin: admin, ready: make(chan struct{}), wake: NewSignal(), interrupt: func() {},
		claims: map[conn.Partition]*Claim{}, unclaimed: unclaimed{stored: conn.Offsets{}}, reached: map[conn.Partition]bool{}, committed: map[conn.Partition]bool{},
	}
	c.opened, err = conn.CheckTopics(ctx, admin, c.endEdge(), config.Topics...)
	if err == nil && config.Group != "" {
		err = c.checkGroup(ctx)
	}
	if err == nil && config.StartGroup != "" {
		c.inherited, err = c.awaitOffsets(ctx, config.StartGroup)
	}
	if err != nil {
		admin.Close()
		return nil, err
	}
	c.ends = maps.Clone(c.opened.Ends)
	c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	c.start, c.close = sync.OnceValue(c.connect), sync.OnceValue(c.disconnect)
	if w := WorkerOf(ctx); w != nil {
		w.add(c)
	}
	return c, nil
}

func (c *Consumer) endEdge() conn.Edge {
	if c.config.Uncommitted {
		return conn.End
	}
	return conn.Stable
}

func (c *Consumer) isolation() kgo.IsolationLevel {
	if c.config.Uncommitted {
		return kgo.ReadUncommitted()
	}
	return kgo.ReadCommitted()
}

// Start begins to fetch, and joins the group. Later calls do nothing.
func (c *Consumer) Start() error { return c.start() }

func (c *Consumer) connect() (err error) {
	options := []kgo.Opt{
		kgo.FetchIsolationLevel(c.isolation()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.KeepControlRecords(), // markers take up offsets, and lag must get past them
		kgo.FetchMaxWait(fetchWait), kgo.FetchMaxBytes(16 << 20),
	}
	if c.config.Group != "" {
		options = append(options, c.groupOptions()...)
	}
	if c.client, err = c.config.Connection.Client(options...); err != nil {
		return err
	}
	close(c.ready)
	c.workers.Go(c.poll)
	c.workers.Go(func() { c.every(watchInterval, c.watch) })
	if c.config.Group != "" {
		c.workers.Go(func() { c.every(commitInterval, c.commitInBackground) })
	}
	if c.config.Trim {
		c.workers.Go(func() { c.every(trimInterval, c.trim) })
	}
	return nil
}

func (c *Consumer) every(interval time.Duration, f func(context.Context)) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			ctx, cancel := context.WithTimeout(c.ctx, requestTimeout)
			f(ctx)
			cancel()
		case <-c.ctx.Done():
			return
		}
	}
}

// Close commits what is finished, leaves the group and disconnects. Later calls do nothing more.
func (c *Consumer) Close() error { return c.close() }

func (c *Consumer) disconnect() (err error) {
	c.cancel()
	c.workers.Wait()
	if c.client != nil {
		c.publishLag()
		if c.config.Group != "" {
			err = c.leave()
		}
		c.client.Close()
	}
	c.admin.Close()
	return err
}

// Partitions lists the topics' partitions in order, new ones included unless ToEnd is set.
func (c *Consumer) Partitions() []conn.Partition {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.ends
	if c.config.ToEnd {
		known = c.opened.Ends
	}
	return slices.SortedFunc(maps.Keys(known), conn.Partition.Compare)
}

// EndAtOpen returns where a partition ended when the consumer was opened.
func (c *Consumer) EndAtOpen(partition conn.Partition) int64 { return c.opened.Ends[partition] }

// Claims lists the current claims in order. Do not change the slice.
func (c *Consumer) Claims() []*Claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.listed
}

// Claim returns the current claim on a partition, or nil.
func (c *Consumer) Claim(partition conn.Partition) *Claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.claims[partition]
}

// seek returns a claim that goes on from offset, with all before finished done. In
// a group it returns nil for a partition that is not this member's.
func (c *Consumer) seek(partition conn.Partition, at kgo.EpochOffset, finished int64) *Claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.claims[partition]
	if c.config.Group != "" && (old == nil || old.leaving) {
		return nil
	}
	if old != nil && old.taken == at.Offset && old.err == nil && old.place(at.Offset).Epoch >= at.Epoch {
		// Moving the client would throw away what it has fetched, for every partition.
		old.Finish(finished)
		return old
	}
	claim := c.newClaim(partition, at)
	if claim.needsSeek = true; old != nil {
		claim.assignment = old.assignment
	}
	claim.Finish(finished)
	c.wakePoller()
	return claim
}

// logStarts returns the oldest offset that each partition still has.
func (c *Consumer) logStarts(ctx context.Context) (conn.Offsets, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	starts, err := conn.ListOffsets(ctx, c.admin, conn.Start, c.config.Topics...)
	return starts, c.classify(err)
}

// Err returns what keeps records from coming: an error that is final, or one marked as [gale.Outage].
func (c *Consumer) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure != nil {
		return c.failure
	}
	return c.outage
}

// AtEnd reports whether, under ToEnd, every partition has been taken to its end
// here, or committed to its end by the group.
func (c *Consumer) AtEnd() bool {
	if !c.config.ToEnd {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for partition := range c.opened.Ends {
		if claim := c.claims[partition]; claim != nil && !claim.ended() || claim == nil && !c.reached[partition] {
			return false
		}
	}
	return true
}

// classify names the cluster in an error, and marks it as an outage unless it will last.
func (c *Consumer) classify(err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("kafka: %v: %w", c.config.Connection, err)
	if conn.IsMisconfigured(err) {
		return err
	}
	return gale.Outage(err)
}

// note records the outcome of a request as the state of the cluster.
func (c *Consumer) note(err error) {
	if c.ctx.Err() != nil {
		return
	}
	err = c.classify(err)
	c.mu.Lock()
	changed := (err == nil) != (c.outage == nil)
	if err == nil || errors.Is(err, gale.ErrOutage) {
		c.outage = err
	} else if c.failure == nil {
		c.failure, changed = err, true
	}
	c.mu.Unlock()
	if changed {
		c.config.Wake()
	}
}
