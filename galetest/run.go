package galetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
)

// Option is a setting for [Run] and [Start].
type Option func(*settings)

type settings struct {
	patience   time.Duration
	mayTimeOut []string
}

// AllowTimeouts lets the named bolts hold tuples until their messages time out,
// as a join does with a tuple that finds no partner.
func AllowTimeouts(bolts ...string) Option {
	return func(s *settings) { s.mayTimeOut = append(s.mayTimeOut, bolts...) }
}

// Patience sets how long a bolt may hold tuples while no message is emitted,
// acked or failed, before they count as never acked. Any other standstill, and
// [Running.Until], get twelve times as long. The default is 10 minutes of fake
// time, or 5 seconds of real time.
func Patience(d time.Duration) Option { return func(s *settings) { s.patience = d } }

// Run runs a topology to the end of its input. It ends the test if the run
// returns an error or stands still, if a message times out, or if a bolt acks a
// tuple twice, emits after the ack, or never acks. A bolt that fails a tuple
// does not fail the test.
//
// A test that expects an error calls [gale.Topology.Run] itself.
func Run(t testing.TB, topology *gale.Topology, options ...Option) {
	t.Helper()
	Start(t, topology, options...).Wait()
}

// Running is a topology that runs beside its test. Call its methods from the test's goroutine.
type Running struct {
	t        testing.TB
	topology *gale.Topology
	settings

	cancel   context.CancelFunc
	done     chan struct{}
	err      error // set before done is closed
	reported bool

	mu     sync.Mutex
	faults []string
}

// Start is [Run] that returns at once. The run is stopped when the test ends, if not before.
func Start(t testing.TB, topology *gale.Topology, options ...Option) *Running {
	t.Helper()
	r := &Running{t: t, topology: topology, settings: settings{patience: defaultPatience()}, done: make(chan struct{})}
	for _, option := range options {
		option(&r.settings)
	}
	if err := r.checkNames(); err != nil {
		t.Fatalf("%v", err)
	}
	(*engine.Topology)(topology).OnError(r.observe)
	var ctx context.Context
	ctx, r.cancel = context.WithCancel(context.Background())
	go func() {
		defer close(r.done)
		r.err = topology.Run(ctx)
	}()
	t.Cleanup(r.Stop)
	return r
}

func (r *Running) checkNames() error {
	plan, err := r.topology.Plan()
	if err != nil {
		return err
	}
	var bolts []string
	for _, c := range plan.Components {
		if slices.ContainsFunc(plan.Edges, func(e gale.EdgePlan) bool { return e.To == c.Name }) {
			bolts = append(bolts, c.Name)
		}
	}
	for _, name := range append((*engine.Topology)(r.topology).Injected(), r.mayTimeOut...) {
		if !slices.Contains(bolts, name) {
			return fmt.Errorf("galetest: there is no bolt %q; the bolts are %s", name, show(bolts))
		}
	}
	return nil
}

// Wait returns when the run has reached the end of its input.
func (r *Running) Wait() {
	r.t.Helper()
	r.watch(nil)
	r.finish()
}

// Stop stops the spouts, and returns when the run has drained.
func (r *Running) Stop() {
	r.t.Helper()
	r.cancel()
	r.Wait()
}

// Until returns when condition is true, and ends the test if it does not come to be.
func (r *Running) Until(condition func() bool) {
	r.t.Helper()
	met := r.watch(condition)
	if met && !r.faulty() {
		return
	}
	if !r.faulty() {
		r.fault("the run ended before the condition of Until was true")
	}
	r.reported = false
	r.finish()
}

// finish waits for a run that has ended or been cancelled, and reports on it once.
func (r *Running) finish() {
	r.t.Helper()
	<-r.done
	if r.reported {
		return
	}
	r.reported = true
	r.mu.Lock()
	problems := slices.Clone(r.faults)
	r.mu.Unlock()
	if r.err != nil && r.err != context.Canceled { //nolint:errorlint // only the bare error means a clean stop
		problems = append(problems, "the run ended with an error: "+r.err.Error())
	}
	if len(problems) > 0 {
		r.t.Fatalf("galetest: %s", strings.Join(problems, "\n"))
	}
}

func (r *Running) observe(component string, err error) {
	if errors.Is(err, gale.ErrDoubleAck) || errors.Is(err, gale.ErrEmitAfterAck) || errors.Is(err, errInjectType) {
		r.fault(fmt.Sprintf("bolt %q %v", component, err))
	}
	if timeout, ok := errors.AsType[*gale.TimeoutError](err); ok && !errors.Is(err, gale.ErrOutage) {
		for _, bolt := range timeout.Holders {
			if !slices.Contains(r.mayTimeOut, bolt) {
				r.fault(fmt.Sprintf("bolt %q never acked a tuple: a message of %q timed out after %v; ack or fail every tuple, or if this is meant, pass galetest.AllowTimeouts(%[1]q)",
					bolt, component, timeout.Timeout))
			}
		}
	}
}

// fault notes a reason to fail the test, and stops the run. Any goroutine may call it.
func (r *Running) fault(reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.faults, reason) {
		r.faults = append(r.faults, reason)
	}
	r.cancel()
}

func (r *Running) faulty() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.faults) > 0
}
