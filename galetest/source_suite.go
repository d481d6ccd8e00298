package galetest

import (
	"errors"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/txn"
)

// SourceFixture tells [TestSource] how to use a [txn.Source].
// Records are known by number; what they look like is up to the fixture.
type SourceFixture[T any] struct {
	// Load makes fresh input with records 0 to n-1, and returns its name, such as a path or a topic.
	Load func(t *testing.T, n int) (input string)
	// Source returns the source over an input. It is called once for each run, so again for a restart.
	Source func(t *testing.T, input string) txn.Source[T]
	// Record returns the number of the record that a value came from, or -1 if there is none.
	Record func(value T) int

	// Finite says that the source returns io.EOF after the last record.
	Finite bool
	// Append, if set, adds a record to an input. With it the suite checks that new records arrive.
	Append func(t *testing.T, input string, record int)
	// Patience is the longest that one run may take, a minute by default.
	Patience time.Duration
}

// TestSource checks that a source gives each record exactly once, through
// failed attempts and through restarts with other settings, and that a replay is
// identical unless the source is opaque. It uses the real engine, in real time.
// Each check is a subtest with an input of its own, of about 200 records.
func TestSource[T any](t *testing.T, fixture SourceFixture[T]) {
	t.Helper()
	if fixture.Load == nil || fixture.Source == nil || fixture.Record == nil {
		t.Fatal("galetest: the fixture is incomplete; set Load, Source and Record")
	}
	for _, check := range sourceChecks {
		t.Run(check.name, func(t *testing.T) {
			if err := trySource(t, fixture, check.run); err != nil {
				t.Fatalf("galetest: %v", err)
			}
		})
	}
}

var sourceChecks = []struct {
	name string
	run  func(*sourceTrial)
}{
	{"DeliversEachRecordOnce", sourceDeliversOnce},
	{"ReplaysFailedAttempts", sourceReplaysFailures},
	{"RestartsWithOtherSettings", sourceRestarts},
	{"IdleWritesNothing", sourceIdles},
}

func sourceDeliversOnce(s *sourceTrial) {
	s.run(batchRun{tasks: 1, then: func() {
		if s.grow() {
			s.awaitAll()
		}
	}})
	s.grow()
	s.run(batchRun{size: 5, tasks: 2})
}

func sourceReplaysFailures(s *sourceTrial) {
	failed := map[batchID]int{}
	s.run(batchRun{size: 13, tasks: 3, fail: func(a txn.Attempt, committing bool) error {
		// In turn: twice while processing, twice while committing, not at all.
		if id := batchIDOf(a); a.TxID%3 != 0 && committing == (a.TxID%3 == 2) && failed[id] < 2 {
			failed[id]++
			return errors.New("failed on purpose")
		}
		return nil
	}})
}

var errCutShort = gale.Permanent(errors.New("ended on purpose"))

func sourceRestarts(s *sourceTrial) {
	for i, size := range []int{7, 19, 3} {
		commits := 0
		s.run(batchRun{size: size, tasks: 1 + i, fail: func(_ txn.Attempt, committing bool) error {
			if !committing {
				return nil
			}
			if commits++; commits < 3 {
				return nil
			}
			return errCutShort
		}})
	}
	s.run(batchRun{size: 50, tasks: 2})
}

// sourceIdles passes with one quiet spell, so that a source may tidy up after its last record.
func sourceIdles(s *sourceTrial) {
	const spell, spells = 500 * time.Millisecond, 10
	s.run(batchRun{tasks: 1, then: func() {
		for range spells {
			before := s.store.writes.Load()
			if time.Sleep(spell); s.store.writes.Load() == before {
				return
			}
		}
		insist(false, "with no new input, batches keep coming; return the same position while there is nothing new")
	}})
	if s.finite {
		before := s.store.writes.Load()
		s.run(batchRun{tasks: 1})
		insist(s.store.writes.Load() == before, "a run with no new input wrote a batch; return the same position while there is nothing new")
	}
}
