package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gale/gale/connect/letter"
	"github.com/gale/gale/outbox"
	"github.com/gale/gale/txn"
)

// Letter is one of a job's open dead letters.
type Letter struct {
	ID        string
	Time      time.Time
	Component string // that refused it
	Origin    string // such as a file and a line
	Cause     string
	// Value is the record as a string of any bytes, or as a [encoding/json.RawMessage].
	Value any
	// Obstacle says why it cannot be replayed, if it cannot.
	Obstacle string
}

// Selection picks the letters that match all of its fields. The zero value picks all.
type Selection struct {
	IDs       []string
	Component string // a spout or a bolt
	Cause     string // a part of it, in any letter case
	// AsLatest lets a letter replace what a sink has stored for its key, although that may be from a later record.
	AsLatest bool
}

func (s Selection) has(l letter.Letter) bool {
	return (len(s.IDs) == 0 || slices.Contains(s.IDs, l.ID)) &&
		(s.Component == "" || s.Component == l.Component || s.Component == componentOf(l.Component)) &&
		strings.Contains(strings.ToLower(l.Cause), strings.ToLower(s.Cause))
}

// obstacle says why a letter that could enter must not.
func (s Selection) obstacle(e *entry) error {
	if e.Late && !e.spout.oneOff {
		return errors.New(`it is late, and its results may have closed; to count it, allow more lateness and run "gale state --rebuild --table NAME"`)
	}
	if e.spout.spreadsState() {
		return errSpreadState
	}
	if e.spout.rereads() && (len(e.spout.job.untracked) > 0 || e.spout.oneOff) {
		return errors.New("the job works out its totals from its whole input in each run; run it again")
	}
	if sink := e.unguarded(); sink != nil && !s.AsLatest {
		return fmt.Errorf("%q would take it for the latest record of its key, and may have a later one; replay it with --as-latest if it has not", sink.name)
	}
	return nil
}

func (j *Job) readLetters(ctx context.Context, s Selection, visit func(letter.Letter)) error {
	return j.letters.read(ctx, j.topology.Name(), func(l letter.Letter) {
		if s.has(l) {
			visit(l)
		}
	})
}

// Letters shows visit the job's open letters, the oldest first. It changes nothing, so it is safe while the job runs.
func (j *Job) Letters(ctx context.Context, s Selection, visit func(Letter)) error {
	return j.readLetters(ctx, s, func(l letter.Letter) {
		shown := Letter{ID: l.ID, Time: l.Time, Component: l.Component, Origin: l.Origin, Cause: l.Cause, Value: l.Value}
		e, err := j.builder.entryOf(l)
		if err == nil {
			err = s.obstacle(e)
		}
		if err != nil {
			shown.Obstacle = err.Error()
		}
		visit(shown)
	})
}

// CountLetters returns the number of open letters.
func (j *Job) CountLetters(ctx context.Context, s Selection) (n int, _ error) {
	err := j.readLetters(ctx, s, func(letter.Letter) { n++ })
	return n, err
}

// DropLetters gives up letters for good, and says how many.
func (j *Job) DropLetters(ctx context.Context, s Selection) (int, error) {
	return j.dropLetters(ctx, s.has)
}

func (j *Job) dropLetters(ctx context.Context, chosen func(letter.Letter) bool) (int, error) {
	var closings []letter.Letter
	err := j.readLetters(ctx, Selection{}, func(l letter.Letter) {
		if chosen(l) {
			closings = append(closings, l.Closing())
		}
	})
	if err != nil || len(closings) == 0 {
		return 0, err
	}
	return len(closings), j.letters.drop(ctx, closings)
}

// forgetLetters drops the letters of some of the topology's components, or with nil all, since their input will be read again.
func (j *Job) forgetLetters(ctx context.Context, components []string) error {
	_, err := j.dropLetters(ctx, func(l letter.Letter) bool { return components == nil || slices.Contains(components, l.Component) })
	if err != nil {
		return err
	}
	return j.letters.drop(ctx, nil) // a new lane wants a file without the old one's marks
}

// Replayed is the outcome of a replay.
type Replayed struct {
	Tried  int
	Failed int // of those, the ones that are open still, with their new cause
}

// Replay has letters enter the job again, each at the component that refused it,
// and reads no other input. Those with an obstacle stay as they are. An exactly-once
// job closes a letter in the commit that has its results. Stop the job first.
func (j *Job) Replay(ctx context.Context, s Selection) (Replayed, error) {
	if !j.running.CompareAndSwap(false, true) {
		return Replayed{}, errRunning
	}
	defer j.running.Store(false)
	return j.replay(j.withShape(ctx), s.AsLatest, func(e *entry) bool { return s.has(e.Letter) && s.obstacle(e) == nil })
}

func (j *Job) replay(ctx context.Context, asLatest bool, choose func(*entry) bool) (Replayed, error) {
	unfinished, err := j.hasLetterBatch(ctx)
	if err != nil {
		return Replayed{}, unreadLetters{err}
	}
	tried, start := map[string]bool{}, time.Now().Truncate(time.Microsecond)
	untried := func(e *entry) bool { return !tried[e.ID] && choose(e) }
	for last := false; ; {
		failed, waiting := 0, 0
		err := j.readLetters(ctx, Selection{}, func(l letter.Letter) {
			// A refusal that comes after the commit is a new letter.
			if tried[l.ID] || !l.Time.Before(start) && j.builder.outboxAt(l.Component) {
				failed++
			} else if last || waiting > passLetters {
				return
			} else if e, err := j.builder.entryOf(l); err == nil && choose(e) {
				waiting++
			}
		})
		outcome := Replayed{len(tried), min(failed, len(tried))}
		if err != nil {
			return outcome, unreadLetters{err}
		} else if waiting == 0 && !unfinished {
			return outcome, nil
		}
		ids, err := j.runPass(ctx, newReplay(untried, asLatest))
		if err != nil {
			return outcome, err
		}
		for _, id := range ids {
			tried[id] = true
		}
		last, unfinished = waiting <= passLetters || len(ids) == 0, false
	}
}

type unreadLetters struct{ error }

func (e unreadLetters) Unwrap() error { return e.error }

// hasLetterBatch reports whether a pass was cut short with a batch open, which only a pass can finish.
func (j *Job) hasLetterBatch(ctx context.Context) (bool, error) {
	if !j.info.ExactlyOnce {
		return false, nil
	}
	lanes, err := j.Lanes(ctx)
	return slices.ContainsFunc(lanes, func(lane txn.LaneState) bool {
		return slices.ContainsFunc(lane.Open, func(b txn.OpenBatch) bool { return b.Reads(lettersPartition) })
	}), err
}

// retryLetters replays those that the job made before it was changed, and returns what the summary should say.
// Letters of version 1 wait to be asked for, since their records may have been fed in by hand.
func (j *Job) retryLetters(ctx context.Context) (note string, _ error) {
	// A rebuild reads their records again, so what can go through must be closed now.
	rebuilding := txn.ReadingOf(ctx).ToEnd
	outcome, err := j.replay(ctx, false, func(e *entry) bool {
		return !e.Old && (e.Edition != j.edition || rebuilding) && !e.spout.rereads() && Selection{}.obstacle(e) == nil
	})
	_, unread := errors.AsType[unreadLetters](err)
	switch {
	case unread && ctx.Err() == nil: // the right to write them is enough for a run
		return fmt.Sprintf("The earlier dead letters were not tried again, since they cannot be read: %v", err), nil
	case errors.As(err, new(*outbox.LeftError)): // the run goes on with what is left
		return "", nil
	case errors.Is(err, txn.ErrFenced) && j.builder.clustered(): // another worker is at it
		return "", nil
	case err != nil:
		return "", err
	case outcome.Tried == 0:
		return "", nil
	}
	return fmt.Sprintf("The job has changed, so its dead letters were tried again: %d of %d went through.", outcome.Tried-outcome.Failed, outcome.Tried), nil
}

// dropReread drops the letters from before a whole run that has read their files again, unchanged.
// A record that was refused again has a newer letter.
func (j *Job) dropReread(ctx context.Context, start time.Time) {
	b := j.builder
	if !slices.ContainsFunc(b.all, (*component).rereads) {
		return
	}
	n, err := j.dropLetters(ctx, func(l letter.Letter) bool {
		e, _ := b.entryOf(l)
		spout, path := b.find(e.Spout), e.kept.Origin.Name
		if e.Seen == "" || !l.Time.Before(start) || spout == nil || !spout.rereads() ||
			!slices.ContainsFunc(b.reads, func(in fileInput) bool { return in.covers(absolute(path)) }) {
			return false
		}
		info, err := os.Stat(path)
		return err == nil && describeFile(info) == e.Seen
	})
	if err == nil && n == 0 {
		err = j.letters.drop(ctx, nil) // a file would otherwise grow with each run
	}
	if err != nil {
		cmp.Or(b.logger, slog.Default()).Warn("the dead letters of earlier runs stay open, although their input was read again", "cause", err)
	}
}
