package redis

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/backoff"
)

const (
	// pace is the longest that the consumer waits, and so that an ack is held back.
	pace = 100 * time.Millisecond
	// beatEvery is well under the least ClaimAfter.
	beatEvery    = 250 * time.Millisecond
	closeTimeout = 5 * time.Second
)

// consumer is a task's membership of the group. One goroutine reads, acks and
// shows signs of life, so that these go on while the task is paused or full.
type consumer struct {
	task     gale.Task
	client   *client
	settings settings
	group    string
	identity

	// The goroutine's own.
	streams  []*membership
	losses   losses
	turn     int // the stream to read first
	size     int // of the next read
	lastRead time.Time
	nextBeat time.Time
	ended    bool

	mu       sync.Mutex
	ready    []Entry // read, and not yet taken
	finished []ID
	err      error // io.EOF, or what ended the goroutine

	wakeSpout, wakeConsumer chan struct{}
	stop, done              chan struct{}
}

func newConsumer(task gale.Task, client *client, s settings, streams []string, group string, id identity) *consumer {
	c := &consumer{
		task: task, client: client, settings: s, group: group, identity: id, losses: losses{task: task, allowed: s.allowLoss}, size: 1,
		wakeSpout: make(chan struct{}, 1), wakeConsumer: make(chan struct{}, 1),
		stop: make(chan struct{}), done: make(chan struct{}),
	}
	for _, stream := range streams {
		c.streams = append(c.streams, &membership{consumer: c, stream: stream, backlog: "0-0", held: map[string]struct{}{}})
	}
	return c
}

func ring(bell chan struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}

// take returns what has been read, or else why nothing more will be.
func (c *consumer) take() ([]Entry, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entries := c.ready
	if len(entries) == 0 {
		return nil, c.err
	}
	c.ready = nil
	ring(c.wakeConsumer)
	return entries, nil
}

func (c *consumer) finish(id ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.finished = append(c.finished, id)
}

func (c *consumer) handOver(entries []Entry, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ready, c.err = append(c.ready, entries...), err
	ring(c.wakeSpout)
}

// close sends the last acks, and says if they could not be.
func (c *consumer) close() error {
	close(c.stop)
	giveUp := time.AfterFunc(closeTimeout, func() { _ = c.client.Close() })
	defer giveUp.Stop()
	<-c.done
	if err := c.sendAcks(context.Background()); err != nil {
		c.task.ReportError(fmt.Errorf("%w; the last finished entries could not be acked, and will be delivered again", err))
	} else if c.task.Index == 0 {
		_ = c.beat(context.Background()) // only for the final lag
	}
	return c.client.Close()
}

func (c *consumer) run() {
	defer close(c.done)
	ctx := c.task.Context()
	for outages := 0; ; {
		wait, err := c.step(ctx)
		wake := c.wakeConsumer
		switch {
		case errors.Is(err, gale.ErrOutage):
			c.task.SetOutage(err)
			for _, m := range c.streams {
				m.interrupted()
			}
			outages++
			wait, wake = backoff.Outage(outages), nil
		case err != nil:
			c.handOver(nil, err)
			return
		case outages > 0:
			outages = 0
			c.task.SetOutage(nil)
		}
		select {
		case <-c.stop:
			return
		case <-ctx.Done():
			return
		case <-wake:
		case <-time.After(wait):
		}
	}
}

// step does what is due, and returns how long to wait for the spout before the next.
func (c *consumer) step(ctx context.Context) (wait time.Duration, err error) {
	defer func() {
		if errorCode(err) != "NOGROUP" {
			return
		}
		wait, err = pace, nil
		for _, m := range c.streams {
			m.joined = false
			// A server that has lost everything has also lost its list of groups, so join cannot tell.
			if err == nil && errorCode(m.beat(ctx)) == "NOGROUP" {
				err = c.losses.group(m.stream, c.group)
			}
		}
	}()
	for _, m := range c.streams {
		if err := m.join(ctx); err != nil {
			return 0, err
		}
	}
	if err := c.sendAcks(ctx); err != nil {
		return 0, err
	}
	if time.Now().After(c.nextBeat) {
		if err := c.beat(ctx); err != nil {
			return 0, err
		}
		c.nextBeat = time.Now().Add(beatEvery)
	}
	c.mu.Lock()
	full := len(c.ready) > 0
	c.mu.Unlock()
	if full || c.ended {
		return pace, nil
	}
	return c.read(ctx)
}

func (c *consumer) read(ctx context.Context) (wait time.Duration, err error) {
	for range c.streams {
		c.turn = (c.turn + 1) % len(c.streams)
		entries, bytes, err := c.streams[c.turn].next(ctx, c.size)
		if err != nil {
			return 0, err
		}
		if len(entries) > 0 {
			c.resize(len(entries), bytes)
			c.handOver(entries, nil)
			return 0, nil
		}
	}
	switch {
	case slices.ContainsFunc(c.streams, (*membership).hasMore):
		return 0, nil
	case !c.settings.readToEnd:
		return 0, c.awaitEntries(ctx)
	case !slices.ContainsFunc(c.streams, func(m *membership) bool { return m.doubtful }):
		c.ended = true
		c.handOver(nil, io.EOF)
	}
	return pace, nil
}

// resize keeps a read to what the task soon emits, so that a slow task leaves the rest to others.
func (c *consumer) resize(entries, bytes int) {
	switch since := time.Since(c.lastRead); {
	case since < pace && entries == c.size:
		c.size *= 2
	case since > 5*pace:
		c.size /= 2
	}
	c.size, c.lastRead = min(max(c.size, 1), fitting(entries, bytes)), time.Now()
}

// awaitEntries blocks on a plain read, which takes nothing from the group.
func (c *consumer) awaitEntries(ctx context.Context) error {
	command := []any{"XREAD", "COUNT", 1, "BLOCK", pace.Milliseconds(), "STREAMS"}
	for _, m := range c.streams {
		command = append(command, m.stream)
	}
	for _, m := range c.streams {
		command = append(command, m.delivered)
	}
	_, err := c.client.do(ctx, command...)
	return err
}

func (c *consumer) sendAcks(ctx context.Context) error {
	c.mu.Lock()
	finished := c.finished
	c.finished = nil
	c.mu.Unlock()
	var m *membership
	for _, id := range finished {
		if m == nil || m.stream != id.Stream {
			m = c.streams[slices.IndexFunc(c.streams, func(m *membership) bool { return m.stream == id.Stream })]
		}
		m.unsent = append(m.unsent, id.Entry)
	}
	for _, m := range c.streams {
		if err := m.sendAcks(ctx); err != nil {
			return err
		}
	}
	return nil
}

// beat shows that the consumer lives. Gauges add up over tasks, so only the first reports the group's lag.
func (c *consumer) beat(ctx context.Context) error {
	var total int64
	var missing gale.MissingInput
	for _, m := range c.streams {
		if err := m.beat(ctx); err != nil {
			return err
		}
		if c.task.Index == 0 {
			lag, added, err := m.lag(ctx)
			if err != nil {
				return err
			}
			if total += lag; added == 0 {
				missing = append(missing, inputName(m.stream))
			}
		}
	}
	c.task.SetGauge(gale.GaugeLag, float64(total))
	c.task.Report("missing", missing)
	return nil
}
