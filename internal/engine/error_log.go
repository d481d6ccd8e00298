package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	recentErrors = 10
	logBurst     = 5
	logInterval  = 10 * time.Second
)

// errorLog keeps a component's latest errors, and keeps a flood of them out of the log.
type errorLog struct {
	mu     sync.Mutex
	recent []loggedError
	// Faults in the code have their own allowance, so that ordinary failures never hide them.
	failures, faults throttle
}

type loggedError struct {
	at   time.Time
	task int
	err  error
}

type throttle struct {
	since   time.Time
	logged  int
	omitted int
}

// allow also returns how many were refused since the last one allowed.
func (t *throttle) allow(now time.Time) (ok bool, omitted int) {
	if now.Sub(t.since) >= logInterval {
		t.since, t.logged = now, 0
	}
	if t.logged == logBurst {
		t.omitted++
		return false, 0
	}
	t.logged++
	omitted, t.omitted = t.omitted, 0
	return true, omitted
}

// ReportError logs err, and adds it to the component's recent errors.
func (t *Task) ReportError(err error) {
	if observe := t.run.onError; observe != nil {
		observe(t.node.Name, err)
	}
	stack, isPanic := t.run.topology.errors.AsPanic(err)
	log, now := &t.node.errors, time.Now()
	level, allowance := slog.LevelWarn, &log.failures
	if isPanic || errors.Is(err, ErrDoubleAck) || errors.Is(err, ErrEmitAfterAck) {
		level, allowance = slog.LevelError, &log.faults
	}

	log.mu.Lock()
	if len(log.recent) == recentErrors {
		log.recent = slices.Delete(log.recent, 0, 1)
	}
	log.recent = append(log.recent, loggedError{now, t.Index, err})
	ok, omitted := allowance.allow(now)
	log.mu.Unlock()
	if !ok {
		return
	}

	var attrs []any
	if isPanic {
		attrs = append(attrs, "stack", string(stack))
	}
	if omitted > 0 {
		attrs = append(attrs, "errors_not_logged", omitted)
	}
	t.Logger.Log(context.Background(), level, err.Error(), attrs...)
}

func (l *errorLog) snapshot() []ErrorStats {
	l.mu.Lock()
	recent := slices.Clone(l.recent)
	l.mu.Unlock()
	var all []ErrorStats
	for _, e := range recent {
		all = append(all, ErrorStats{e.at, e.task, e.err.Error()})
	}
	return all
}
