package galetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale/gale"
)

// subject is a fixture with its types erased, and the source of one check.
type subject struct {
	finite, resumes bool
	patience        time.Duration
	records         int

	load func(records int)
	grow func() bool // adds a record, if the fixture can
	wire func(*gale.Topology, *probe, setup)

	log   io.Writer
	label string // marks the goroutines of its runs
	last  *trial
}

var subjects atomic.Int64

func newSubject[T, ID any, S gale.Spout[T, ID]](t *testing.T, f SpoutFixture[T, S], records int) *subject {
	s := &subject{
		finite: f.Finite, resumes: f.Resumes, patience: cmp.Or(f.Patience, 30*time.Second),
		log: t.Output(), label: "galetest-" + strconv.FormatInt(subjects.Add(1), 10),
	}
	var source string
	s.load = func(n int) { source, s.records = f.Load(t, n), n }
	s.grow = func() bool {
		if f.Append != nil {
			f.Append(t, source, s.records)
			s.records++
		}
		return f.Append != nil
	}
	s.wire = func(topology *gale.Topology, p *probe, how setup) {
		prepare, options := f.Spout(t, source), slices.Concat(f.Options, how.options)
		var values gale.Stream[T]
		if how.clock == nil { // unwrapped, so that the engine sees all the spout's methods
			values = gale.AddSpout(topology, spoutName, prepare, options...)
		} else {
			values = gale.AddSpout(topology, spoutName, timed(prepare, how.clock), options...)
		}
		gale.AddBolt(topology, "probe", gale.Convert(values.Global(), f.Record), func(gale.Task) (*probe, error) { return p, nil })
	}
	s.load(records)
	return s
}

// try runs a check, and stops whatever run it leaves behind.
func (s *subject) try(check func(*subject) error) error {
	defer func() {
		if s.last != nil {
			s.last.probe.release()
			_ = s.last.stop() // the check has said what went wrong
		}
	}()
	return check(s)
}

func (s *subject) all() []int {
	records := make([]int, s.records)
	for i := range records {
		records[i] = i
	}
	return records
}

// setup describes one run.
type setup struct {
	judge   func(record, attempt int) verdict // nil acks all
	options []gale.SpoutOption
	abrupt  bool // the stop does not wait for held records
	clock   *nextClock
}

const spoutName = "spout"

// trial is one run of the spout into a probe.
type trial struct {
	*subject
	topology *gale.Topology
	probe    *probe
	abrupt   bool
	cancel   context.CancelFunc
	done     chan struct{}
	err      error // set before done is closed
}

func (s *subject) start(how setup) *trial {
	drain := s.patience
	if how.abrupt {
		drain = 100 * time.Millisecond
	}
	logger := slog.New(slog.NewTextHandler(s.log, nil))
	r := &trial{
		subject: s, probe: newProbe(how.judge), abrupt: how.abrupt, done: make(chan struct{}),
		topology: gale.New("conformance", gale.DrainTimeout(drain), gale.Logger(logger)),
	}
	s.wire(r.topology, r.probe, how)
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(r.done)
		pprof.Do(ctx, pprof.Labels("run", s.label), func(ctx context.Context) { r.err = r.topology.Run(ctx) })
	}()
	s.last = r
	return r
}

func (r *trial) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (r *trial) hasBegun() bool { return r.topology.Stats().State == gale.StateRunning }

func (r *trial) await(condition func() bool, complaint func() string) error {
	for start := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		ended := r.ended() // read first: the condition may come true just before the end
		switch {
		case condition():
			return nil
		case ended && r.err != nil:
			return fmt.Errorf("%s (the run ended: %w)", complaint(), r.err)
		case ended:
			return fmt.Errorf("%s (the spout reported the end of its input)", complaint())
		case time.Since(start) > r.patience:
			return fmt.Errorf("%s (waited %v)", complaint(), r.patience)
		}
	}
}

func (r *trial) awaitNone(lacking func() []int, complaint string) error {
	return r.await(func() bool { return lacking() == nil }, func() string { return "records " + show(lacking()) + " " + complaint })
}

func (r *trial) awaitAcked(records []int, complaint string) error {
	return r.awaitNone(func() []int {
		return r.probe.filter(records, func(seen sighting) bool { return !seen.acked })
	}, complaint)
}

func (r *trial) awaitDelivered(times int, records []int, complaint string) error {
	return r.awaitNone(func() []int {
		return r.probe.filter(records, func(seen sighting) bool { return seen.times < times })
	}, complaint)
}

// awaitAcksHeard waits until the spout has been told of the probe's acks so far.
func (r *trial) awaitAcksHeard() error {
	acks := r.probe.ackCount()
	return r.await(
		func() bool { return r.topology.Stats().Component(spoutName).Acked >= acks },
		func() string {
			return "the spout did not get its acks; emit with an id, and do not block in any method"
		})
}

// finish acks everything, and ends the run as a user would.
func (r *trial) finish() error {
	r.probe.release()
	if r.finite {
		if err := r.await(r.ended, func() string { return "every record is acked, but the finite spout has not returned io.EOF" }); err != nil {
			return err
		}
	} else if r.ended() && r.err == nil {
		return errors.New("the spout returned io.EOF, but the fixture does not say that it is Finite")
	}
	return r.stop()
}

func (r *trial) stop() error {
	r.cancel()
	<-r.done
	if r.err != nil && !r.isPlainStop(r.err) {
		return fmt.Errorf("the run ended with an error: %w", r.err)
	}
	if strays := r.probe.outside(r.records); strays != nil {
		return fmt.Errorf("the spout emitted values that the fixture maps to records %s, which were never loaded", show(strays))
	}
	return nil
}

func (r *trial) isPlainStop(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !r.abrupt || !errors.Is(err, gale.ErrStopped) })
	}
	return errors.Is(err, context.Canceled)
}

// awaitNoGoroutines finds goroutines by the profiler label that they inherit, so
// those of other tests, and of servers that the fixture started, do not count.
func (s *subject) awaitNoGoroutines() error {
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		var profile strings.Builder
		if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
			return err
		}
		left := slices.DeleteFunc(strings.Split(profile.String(), "\n\n"), func(stack string) bool {
			return !strings.Contains(stack, strconv.Quote(s.label))
		})
		if len(left) == 0 {
			return nil
		}
		if time.Since(start) > s.patience {
			return fmt.Errorf("goroutines that the spout started outlive its Close:\n%s", strings.Join(left, "\n\n"))
		}
	}
}
