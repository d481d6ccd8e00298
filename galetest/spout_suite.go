package galetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gale/gale"
)

// SpoutFixture tells [TestSpout] how to use a spout of type S that emits T.
// Records are known by number; what they look like is up to the fixture.
type SpoutFixture[T, S any] struct {
	// Load makes a fresh source with records 0 to n-1 and no stored position. It
	// returns the source's name, such as a path or a topic.
	Load func(t *testing.T, n int) (source string)
	// Spout returns the prepare function of a spout over a source. It is called
	// once for each run, so again for a restart.
	Spout func(t *testing.T, source string) func(gale.Task) (S, error)
	// Record returns the number of the record that a value came from, or -1 if there is none.
	Record func(value T) int

	// Finite says that the spout returns io.EOF after the last record.
	Finite bool
	// Resumes says that a restart goes on from a stored position.
	Resumes bool

	// Append, if set, adds a record to a source. With it the suite checks that new
	// records arrive, and can tell a restart that has nothing to repeat from one
	// that is slow to begin. Without it, an endless spout is watched for a second.
	Append func(t *testing.T, source string, record int)
	// Options are given to the spout, before any that a check needs.
	Options []gale.SpoutOption
	// Patience is the longest wait for any one thing, 30 seconds by default.
	Patience time.Duration
}

// TestSpout checks that a spout keeps gale's guarantees, on the real engine and
// in real time. Each check is a subtest with a source of its own, of up to 500
// records. The spout must be willing to have 40 messages open at once.
func TestSpout[T, ID any, S gale.Spout[T, ID]](t *testing.T, fixture SpoutFixture[T, S]) {
	t.Helper()
	if fixture.Load == nil || fixture.Spout == nil || fixture.Record == nil {
		t.Fatal("galetest: the fixture is incomplete; set Load, Spout and Record")
	}
	for _, check := range spoutChecks {
		t.Run(check.name, func(t *testing.T) {
			if check.needsResume && !fixture.Resumes {
				t.Skip("the spout stores no position")
			}
			if err := newSubject(t, fixture, check.records).try(check.run); err != nil {
				t.Fatalf("galetest: %v", err)
			}
		})
	}
}

const (
	manyRecords = 500
	fewRecords  = 40
)

type spoutCheck struct {
	name        string
	records     int
	needsResume bool
	run         func(*subject) error
}

var spoutChecks = []spoutCheck{
	{"DeliversEveryRecord", manyRecords, false, deliversEveryRecord},
	{"ReplaysFailures", fewRecords, false, replaysFailures},
	{"ReplaysTimeouts", fewRecords, false, replaysTimeouts},
	{"TakesAcksOutOfOrder", fewRecords, false, takesAcksOutOfOrder},
	{"RestartDeliversUnacked", fewRecords, true, restartDeliversUnacked},
	{"RestartRepeatsNothingFinished", fewRecords, true, restartRepeatsNothingFinished},
	{"NextDoesNotBlock", fewRecords, false, nextDoesNotBlock},
	{"PausesAndResumes", fewRecords, false, pausesAndResumes},
	{"CloseLeavesNoGoroutine", fewRecords, false, closeLeavesNoGoroutine},
}

// roomForAll lets the probe hold every record without waiting for the pending limit to grow.
var roomForAll = gale.MaxPending(10 * fewRecords)

func deliversEveryRecord(s *subject) error {
	r := s.start(setup{})
	if err := r.awaitAcked(s.all(), "never came"); err != nil {
		return err
	}
	if err := r.awaitAcksHeard(); err != nil {
		return err
	}
	time.Sleep(50 * time.Millisecond) // so that the spout finds its source empty
	if !s.finite && s.grow() {
		if err := r.awaitAcked(s.all(), "were added during the run, and never came"); err != nil {
			return err
		}
	}
	if err := r.finish(); err != nil {
		return err
	}
	if twice := r.probe.cameAtLeast(2, s.all()); twice != nil {
		return fmt.Errorf("records %s came more than once, though nothing failed", show(twice))
	}
	return nil
}

// isUnlucky picks the first record, the last, and some between.
func isUnlucky(record int) bool { return record%13 == 0 }

func replaysFailures(s *subject) error {
	r := s.start(setup{judge: func(record, attempt int) verdict {
		if isUnlucky(record) && attempt <= 2 {
			return fail
		}
		return ack
	}})
	if err := r.awaitAcked(s.all(), "did not come again after they failed; replay them, or call Task.SetDefault with gale.Retry"); err != nil {
		return err
	}
	return r.finish()
}

func replaysTimeouts(s *subject) error {
	r := s.start(setup{
		options: []gale.SpoutOption{roomForAll, gale.MessageTimeout(300 * time.Millisecond)},
		judge: func(record, attempt int) verdict {
			if isUnlucky(record) && attempt == 1 {
				return forget
			}
			return ack
		},
	})
	if err := r.awaitAcked(s.all(), "did not come again after they timed out"); err != nil {
		return err
	}
	return r.finish()
}

func holdAll(int, int) verdict { return hold }

func takesAcksOutOfOrder(s *subject) error {
	r := s.start(setup{judge: holdAll, options: []gale.SpoutOption{roomForAll}})
	if err := r.awaitDelivered(1, s.all(), "never came while the others were unacked"); err != nil {
		return err
	}
	order := s.all()[1:]
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	for _, record := range order {
		r.probe.settle(record, ack)
	}
	// The oldest fails once all that is newer is done: it must not be taken for done too.
	if err := r.awaitAcksHeard(); err != nil {
		return err
	}
	r.probe.settle(0, fail)
	if err := r.awaitDelivered(2, []int{0}, "did not come again, having failed after all later ones were acked"); err != nil {
		return err
	}
	if err := r.finish(); err != nil || !s.resumes {
		return err
	}
	return wantNothingRepeated(s)
}

func restartDeliversUnacked(s *subject) error {
	// One is only held, one fails and is held when it comes again, and one is the last.
	const held, failed = 5, 17
	unacked := []int{held, failed, s.records - 1}
	if err := stopWithUnacked(s, s.all(), "never came while a few others were unacked", unacked, failed); err != nil {
		return err
	}
	// Stopped again, so that the oldest unfinished record is one that failed.
	if err := stopWithUnacked(s, unacked, lostInRestart, unacked[1:], failed); err != nil {
		return err
	}
	r := s.start(setup{})
	if err := r.awaitAcked(unacked[1:], lostInRestart); err != nil {
		return err
	}
	return r.finish()
}

const lostInRestart = "were unacked at the stop, and did not come after the restart; store a position only for finished work"

// stopWithUnacked runs the spout until all that is due has come, and stops it while some records are held.
func stopWithUnacked(s *subject, due []int, complaint string, unacked []int, failOnce int) error {
	r := s.start(setup{
		abrupt: true, options: []gale.SpoutOption{roomForAll},
		judge: func(record, attempt int) verdict {
			switch {
			case record == failOnce && attempt == 1:
				return fail
			case slices.Contains(unacked, record):
				return hold
			}
			return ack
		},
	})
	if err := r.awaitDelivered(1, due, complaint); err != nil {
		return err
	}
	if err := r.awaitAcksHeard(); err != nil {
		return err
	}
	return r.stop()
}

func restartRepeatsNothingFinished(s *subject) error {
	if err := runThrough(s); err != nil {
		return err
	}
	return wantNothingRepeated(s)
}

func runThrough(s *subject) error {
	r := s.start(setup{})
	if err := r.awaitAcked(s.all(), "never came"); err != nil {
		return err
	}
	return r.finish()
}

func wantNothingRepeated(s *subject) error {
	finished, quiet := s.all(), time.Second
	grown := s.grow()
	r := s.start(setup{})
	if grown {
		if err := r.awaitAcked([]int{s.records - 1}, "were added between two runs, and never came"); err != nil {
			return err
		}
		quiet = 100 * time.Millisecond // for other partitions
	}
	if !s.finite {
		if err := r.await(r.hasBegun, func() string { return "the restart did not begin" }); err != nil {
			return err
		}
		time.Sleep(quiet)
	}
	if err := r.finish(); err != nil {
		return err
	}
	if again := r.probe.cameAtLeast(1, finished); again != nil {
		return fmt.Errorf("records %s came again after a restart, though all were acked and the spout was closed; store the position in Close at the latest", show(again))
	}
	return nil
}

// nextDoesNotBlock watches a spout that has nothing to emit. One quiet spell is
// enough to pass, so a busy machine cannot fail a good spout.
func nextDoesNotBlock(s *subject) error {
	const spell, spells = 200 * time.Millisecond, 15
	clock := new(nextClock)
	r := s.start(setup{judge: holdAll, clock: clock, options: []gale.SpoutOption{roomForAll}})
	err := r.awaitDelivered(1, s.all(), "never came while the others were unacked")
	for start := time.Now(); time.Since(start) < min(spells*spell, s.patience); {
		from, before := time.Now(), clock.total()
		time.Sleep(spell)
		if inNext := clock.total() - before; inNext < time.Since(from)/2 {
			if err != nil {
				return err
			}
			return r.finish()
		}
	}
	return errors.Join(errors.New("with nothing to emit, the spout spends most of its time in Next, which delays acks and timeouts; return at once, or use gale.Blocking"), err)
}

func pausesAndResumes(s *subject) error {
	r := s.start(setup{judge: holdAll, options: []gale.SpoutOption{gale.MaxPending(4)}})
	for range 2 {
		holding := func() bool { return len(r.probe.holding()) > 0 }
		if err := r.await(holding, func() string { return "no record came, at the start or after a pause" }); err != nil {
			return err
		}
		r.topology.Pause()
		for i, record := range r.probe.holding() {
			if i == 0 {
				r.probe.settle(record, fail)
			} else {
				r.probe.settle(record, ack)
			}
		}
		if err := r.awaitAcksHeard(); err != nil {
			return err
		}
		if !s.finite {
			s.grow()
		}
		time.Sleep(50 * time.Millisecond)
		r.topology.Resume()
	}
	r.probe.release()
	if err := r.awaitAcked(s.all(), "never came after a pause"); err != nil {
		return err
	}
	return r.finish()
}

func closeLeavesNoGoroutine(s *subject) error {
	// First with input left, when a goroutine that reads ahead is waiting to hand some over.
	r := s.start(setup{judge: holdAll, abrupt: true, options: []gale.SpoutOption{gale.MaxPending(1)}})
	if err := r.await(func() bool { return len(r.probe.holding()) > 0 }, func() string { return "no record came" }); err != nil {
		return err
	}
	if err := r.stop(); err != nil {
		return err
	}
	s.load(fewRecords)
	if err := runThrough(s); err != nil {
		return err
	}
	return s.awaitNoGoroutines()
}
