package galetest

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale/gale"
)

// journal is a source in memory: a count of records and a stored position.
type journal struct{ records, position atomic.Int64 }

// journalSpout is correct unless it is given a flaw.
type journalSpout struct {
	*journal
	flaw       string
	finite     bool
	next, done int
	acked      map[int]bool
	replays    []int
	asleep     bool
	quit       chan struct{}
}

func (s *journalSpout) Next(ctx context.Context, out *gale.SpoutOutput[int, int]) error {
	switch {
	case s.asleep:
	case len(s.replays) > 0:
		out.Emit(s.replays[0], s.replays[0])
		s.replays = s.replays[1:]
	case s.next < int(s.records.Load()):
		s.emit(out, s.next)
		s.next++
	case s.flaw == "polls slowly":
		time.Sleep(150 * time.Millisecond)
	case s.flaw == "blocks for good":
		<-ctx.Done()
	case s.finite && s.flaw != "never ends", s.flaw == "ends":
		return io.EOF
	}
	return nil
}

func (s *journalSpout) emit(out *gale.SpoutOutput[int, int], record int) {
	switch {
	case s.flaw == "skips a record" && record == 321:
		out.WakeAfter(0)
	case s.flaw == "emits untracked":
		out.EmitUntracked(record)
	case s.flaw == "repeats a record" && record == 7:
		out.Emit(record, record)
		out.Emit(record, record)
	case s.flaw == "invents a record" && record == 7:
		out.Emit(-1, -1)
		out.Emit(record, record)
	default:
		out.Emit(record, record)
	}
}

func (s *journalSpout) Ack(record int) {
	s.acked[record] = true
	if s.flaw == "stores the highest ack" {
		s.done = max(s.done, record+1)
	}
	for s.acked[s.done] {
		if s.done++; s.flaw == "expects acks in order" {
			break
		}
	}
}

func (s *journalSpout) Fail(record int, cause error) {
	_, timedOut := errors.AsType[*gale.TimeoutError](cause)
	switch {
	case s.flaw == "drops failures", s.flaw == "drops timeouts" && timedOut:
	case s.flaw == "takes a failure for finished":
		s.Ack(record)
		fallthrough
	default:
		s.replays = append(s.replays, record)
	}
}

func (s *journalSpout) Activate(context.Context, *gale.SpoutOutput[int, int]) error { return nil }

func (s *journalSpout) Deactivate(context.Context, *gale.SpoutOutput[int, int]) error {
	s.asleep = s.flaw == "stays paused"
	if s.flaw == "drops what it read ahead" {
		s.next++
	}
	return nil
}

func (s *journalSpout) Close() error {
	switch s.flaw {
	case "stores what it emitted":
		s.position.Store(int64(s.next))
	case "stores one too many":
		s.position.Store(int64(s.done + 1))
	case "stores one too few":
		s.position.Store(int64(max(s.done-1, 0)))
	case "stores nothing":
	case "fails to close":
		return errors.New("disk full")
	default:
		s.position.Store(int64(s.done))
	}
	if s.flaw != "leaks a goroutine" {
		close(s.quit)
	}
	return nil
}

func journalFixture(flaw string, finite bool) SpoutFixture[int, *journalSpout] {
	var journals sync.Map
	var count atomic.Int64
	find := func(source string) *journal {
		j, _ := journals.LoadOrStore(source, new(journal))
		return j.(*journal)
	}
	return SpoutFixture[int, *journalSpout]{
		Load: func(_ *testing.T, n int) string {
			source := strconv.FormatInt(count.Add(1), 10)
			find(source).records.Store(int64(n))
			return source
		},
		Append: func(_ *testing.T, source string, _ int) { find(source).records.Add(1) },
		Spout: func(t *testing.T, source string) func(gale.Task) (*journalSpout, error) {
			return func(gale.Task) (*journalSpout, error) {
				j := find(source)
				from := int(j.position.Load())
				s := &journalSpout{journal: j, flaw: flaw, finite: finite, next: from, done: from, acked: map[int]bool{}, quit: make(chan struct{})}
				go func() {
					select {
					case <-s.quit:
					case <-t.Context().Done():
					}
				}()
				return s, nil
			}
		},
		Record: func(record int) int { return record },
		Finite: finite, Resumes: true,
	}
}

func TestSuitePassesAFiniteSpout(t *testing.T) {
	t.Parallel()
	TestSpout(t, journalFixture("", true))
}

func TestSuitePassesAnEndlessSpout(t *testing.T) {
	t.Parallel()
	TestSpout(t, journalFixture("", false))
}

func TestSuitePassesASpoutThatLeavesRetriesToTheEngine(t *testing.T) {
	t.Parallel()
	TestSpout(t, SpoutFixture[string, gale.Spout[string, int64]]{
		Load: func(_ *testing.T, n int) string { return strconv.Itoa(n) },
		Spout: func(_ *testing.T, source string) func(gale.Task) (gale.Spout[string, int64], error) {
			n, _ := strconv.Atoi(source)
			values := make(chan string, n)
			for i := range n {
				values <- strings.Repeat("x", i)
			}
			return gale.FromChan(values)
		},
		Record:  func(value string) int { return len(value) },
		Options: []gale.SpoutOption{gale.Parallelism(2)},
	})
}

func TestSuiteCatchesFlaws(t *testing.T) {
	const finite, endless, endlessWithoutAppend = 0, 1, 2
	for _, c := range []struct {
		flaw        string
		mode        int
		check, want string
	}{
		{"skips a record", finite, "DeliversEveryRecord", "records 321 never came"},
		{"skips a record", endless, "DeliversEveryRecord", "records 321 never came"},
		{"repeats a record", finite, "DeliversEveryRecord", "records 7 came more than once"},
		{"invents a record", finite, "DeliversEveryRecord", "records -1, which were never loaded"},
		{"emits untracked", finite, "DeliversEveryRecord", "did not get its acks"},
		{"never ends", finite, "DeliversEveryRecord", "has not returned io.EOF"},
		{"ends", endless, "DeliversEveryRecord", "were added during the run, and never came"},
		{"ends", endlessWithoutAppend, "DeliversEveryRecord", "does not say that it is Finite"},
		{"drops failures", finite, "ReplaysFailures", "records 0, 13, 26, 39 did not come again"},
		{"drops timeouts", finite, "ReplaysTimeouts", "did not come again after they timed out"},
		{"expects acks in order", finite, "TakesAcksOutOfOrder", "came again after a restart"},
		{"stores the highest ack", finite, "RestartDeliversUnacked", "records 5, 17 were unacked"},
		{"stores what it emitted", endless, "RestartDeliversUnacked", "records 5, 17, 39 were unacked"},
		{"stores one too many", finite, "RestartDeliversUnacked", "records 5 were unacked"},
		{"takes a failure for finished", finite, "RestartDeliversUnacked", "were unacked at the stop"},
		{"fails to close", finite, "RestartDeliversUnacked", "disk full"},
		{"stores nothing", finite, "RestartRepeatsNothingFinished", "came again after a restart"},
		{"stores one too few", endless, "RestartRepeatsNothingFinished", "records 39 came again"},
		{"stores one too few", endlessWithoutAppend, "RestartRepeatsNothingFinished", "records 39 came again"},
		{"polls slowly", endless, "NextDoesNotBlock", "most of its time in Next"},
		{"blocks for good", endless, "NextDoesNotBlock", "most of its time in Next"},
		{"stays paused", endless, "PausesAndResumes", "after a pause"},
		{"drops what it read ahead", finite, "PausesAndResumes", "never came after a pause"},
		{"leaks a goroutine", finite, "CloseLeavesNoGoroutine", "journalFixture"},
	} {
		t.Run(c.flaw, func(t *testing.T) {
			fixture := journalFixture(c.flaw, c.mode == finite)
			if c.mode == endlessWithoutAppend {
				fixture.Append = nil
			}
			check := spoutChecks[slices.IndexFunc(spoutChecks, func(check spoutCheck) bool { return check.name == c.check })]
			// Most flaws show as a wait that runs out, which fake time makes free.
			synctest.Test(t, func(t *testing.T) {
				fixture.Patience = 2 * time.Second
				err := newSubject(t, fixture, check.records).try(check.run)
				if err == nil || !strings.Contains(err.Error(), c.want) {
					t.Errorf("%s gave %v, want an error with %q", c.check, err, c.want)
				}
			})
		})
	}
}
