package kafka_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/gale/gale"
	"github.com/gale/gale/connect/kafka"
	"github.com/gale/gale/internal/test/kafkatest"
	"github.com/gale/gale/txn"
)

func TestMain(m *testing.M) {
	if job := os.Getenv(jobVariable); job != "" {
		os.Exit(runJob(strings.Split(job, "\n")))
	}
	kafkatest.Main(m)
}

// onBoth runs a test on the fake cluster, which needs nothing installed, and on the real broker.
func onBoth(t *testing.T, test func(*testing.T, *kafkatest.Cluster)) {
	t.Parallel()
	t.Run("fake", func(t *testing.T) {
		t.Parallel()
		c, _ := kafkatest.Fake(t)
		test(t, c)
	})
	t.Run("real", func(t *testing.T) {
		t.Parallel()
		test(t, kafkatest.Real(t))
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}

func at(c *kafkatest.Cluster) kafka.Connection { return kafka.Connection{Brokers: c.Brokers} }

func number(r kafka.Record) (int, error) { return strconv.Atoi(string(r.Value)) }

func asRecord(n int) (kafka.Record, error) { return kafka.Record{Value: []byte(strconv.Itoa(n))}, nil }

func span(from, to int) (numbers []int) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// filled returns a topic with the numbers up to n.
func filled(c *kafkatest.Cluster, partitions, n int) string {
	topic := c.Topic(partitions)
	c.Produce(kafkatest.Numbers(topic, partitions, 0, n)...)
	return topic
}

// job is a topology, and the numbers that have reached its end.
type job struct {
	*gale.Topology
	t *testing.T

	mu   sync.Mutex
	got  []int
	hold func(int) bool
	held []func()

	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func newJob(t *testing.T, options ...gale.TopologyOption) *job {
	options = append(options, gale.DrainTimeout(kafkatest.Patience/2), gale.Logger(slog.New(slog.NewTextHandler(t.Output(), nil))))
	return &job{Topology: gale.New("job", options...), t: t}
}

// Execute acks a number unless it is to be held.
func (j *job) Execute(_ context.Context, in gale.Tuple[int], out *gale.Output[gale.None]) error {
	out = out.Async(1 << 20)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.got = append(j.got, in.Value)
	if j.hold != nil && j.hold(in.Value) {
		j.held = append(j.held, func() { out.Ack(in.Anchor) })
	} else {
		out.Ack(in.Anchor)
	}
	return nil
}

func (j *job) release() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, ack := range j.held {
		ack()
	}
	j.hold, j.held = nil, nil
}

func (j *job) from(spout func(gale.Task) (gale.Spout[int, kafka.ID], error), options ...gale.SpoutOption) *job {
	numbers := gale.AddSpout(j.Topology, "in", spout, append(options, gale.MessageTimeout(0), gale.MaxPending(1000))...)
	gale.AddBolt(j.Topology, "out", numbers.Shuffle(), func(gale.Task) (*job, error) { return j, nil })
	return j
}

// spoutJob reads a topic in a group of the same name.
func spoutJob(t *testing.T, c *kafkatest.Cluster, topic string, options ...kafka.Option) *job {
	return newJob(t).from(kafka.Spout(at(c), topic, []string{topic}, number, options...))
}

// gather is a committer that adds its batch to a job's numbers, unless refuse returns an error.
type gather struct {
	job    *job
	refuse func([]int) error
	batch  []int
}

func (g *gather) Execute(_ context.Context, n int, _ *gale.Emitter[gale.None]) error {
	g.batch = append(g.batch, n)
	return nil
}

func (g *gather) FinishBatch(context.Context, *gale.Emitter[gale.None]) error {
	if g.refuse != nil {
		if err := g.refuse(g.batch); err != nil {
			return err
		}
	}
	g.job.mu.Lock()
	defer g.job.mu.Unlock()
	g.job.got = append(g.job.got, g.batch...)
	return nil
}

func (j *job) fromBatches(store txn.Store, source txn.Source[int], refuse func([]int) error, options ...gale.SpoutOption) gale.Stream[int] {
	numbers := txn.AddSpout(j.Topology, "in", store, source, options...)
	txn.AddCommitter(j.Topology, "out", numbers.Shuffle(), txn.PerAttempt(func(txn.Attempt) *gather { return &gather{job: j, refuse: refuse} }))
	return numbers
}

func batchJob(t *testing.T, c *kafkatest.Cluster, store txn.Store, topic string, options ...kafka.Option) *job {
	j := newJob(t)
	j.fromBatches(store, kafka.Source(at(c), []string{topic}, number, options...), nil)
	return j
}

// onEachReader runs a test with the spout and with the batch source, on both
// clusters. The jobs that it gets for one topic go on from each other's positions.
func onEachReader(t *testing.T, test func(t *testing.T, c *kafkatest.Cluster, read func(string, ...kafka.Option) *job)) {
	t.Parallel()
	t.Run("spout", func(t *testing.T) {
		onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
			test(t, c, func(topic string, options ...kafka.Option) *job { return spoutJob(t, c, topic, options...) })
		})
	})
	t.Run("batches", func(t *testing.T) {
		onBoth(t, func(t *testing.T, c *kafkatest.Cluster) {
			store := txn.NewMemoryStore()
			test(t, c, func(topic string, options ...kafka.Option) *job { return batchJob(t, c, store, topic, options...) })
		})
	})
}

func (j *job) start() *job {
	ctx, cancel := context.WithCancel(context.Background())
	j.cancel, j.done = cancel, make(chan struct{})
	go func() {
		defer close(j.done)
		j.err = j.Run(ctx)
	}()
	j.t.Cleanup(func() {
		j.release()
		cancel()
		<-j.done
	})
	return j
}

func (j *job) ended() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

func (j *job) until(what string, condition func() bool) {
	j.t.Helper()
	kafkatest.Until(j.t, what, func() bool {
		ended, met := j.ended(), condition()
		if ended && !met {
			j.t.Fatalf("the run ended before %s: %v", what, j.err)
		}
		return met
	})
}

// wait returns the error with which the run ends by itself.
func (j *job) wait() error {
	j.t.Helper()
	kafkatest.Until(j.t, "the run ends", j.ended)
	return j.err
}

func (j *job) run() *job {
	j.t.Helper()
	must(j.t, j.start().wait())
	return j
}

func (j *job) stop() {
	j.t.Helper()
	j.cancel()
	if err := j.wait(); !errors.Is(err, context.Canceled) {
		j.t.Fatal(err)
	}
}

func (j *job) numbers() []int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Sorted(slices.Values(j.got))
}

func (j *job) untilCount(n int) {
	j.t.Helper()
	j.until(strconv.Itoa(n)+" records have come", func() bool { return len(j.numbers()) >= n })
}

func (j *job) want(spans ...[]int) {
	j.t.Helper()
	if got, want := j.numbers(), slices.Concat(spans...); !slices.Equal(got, want) {
		j.t.Fatalf("got %d numbers %v, want %d, %v", len(got), got[:min(len(got), 60)], len(want), want[:min(len(want), 60)])
	}
}

func (j *job) untilLag(want float64) {
	j.t.Helper()
	j.until("the lag is "+strconv.Itoa(int(want)), func() bool {
		return slices.ContainsFunc(j.Stats().Components, func(c gale.ComponentStats) bool {
			lag, ok := c.Gauges[gale.GaugeLag]
			return ok && lag == want
		})
	})
}

func (j *job) inOutage() bool {
	return slices.ContainsFunc(j.Stats().Components, func(c gale.ComponentStats) bool { return c.Outage != "" })
}

func (j *job) reported(text string) bool {
	return slices.ContainsFunc(j.Stats().Components, func(c gale.ComponentStats) bool {
		return slices.ContainsFunc(c.Errors, func(e gale.ErrorStats) bool { return strings.Contains(e.Message, text) })
	})
}

func (j *job) untilCommitted(c *kafkatest.Cluster, topic string, want map[int32]int64) {
	j.t.Helper()
	j.until("the group has the right offsets", func() bool { return maps.Equal(c.Committed(topic, topic), want) })
}
