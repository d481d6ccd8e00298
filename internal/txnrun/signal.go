package txnrun

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// signal is a tracked message to a set of components, and the tree of tuples that follows from it.
type signal struct {
	attempt *attempt // nil for a signal that only has abandoned instances dropped
	to      map[string]bool
	commit  bool
	ctx     context.Context
	result  chan error
}

type signalKey struct{}

func signalOf(ctx context.Context) *signal {
	s, _ := ctx.Value(signalKey{}).(*signal)
	return s
}

// String is how the stats show a signal that is stuck.
func (s *signal) String() string {
	to := strings.Join(slices.Sorted(maps.Keys(s.to)), ", ")
	if s.attempt == nil {
		return "cleanup in " + to
	}
	return fmt.Sprintf("txid %d of %s, attempt %d, from %s", s.attempt.TxID, s.attempt.Lane, s.attempt.ID, to)
}

// wait returns nil if every tuple of the signal has been executed.
func (s *signal) wait() error {
	select {
	case err := <-s.result:
		if err != nil {
			return err
		}
	case <-s.ctx.Done():
	}
	// Checked after an ack too: once the context is done, tuples are acked unexecuted.
	return context.Cause(s.ctx)
}

func (c *coordinator) send(a *attempt, to map[string]bool, commit bool) *signal {
	s := &signal{attempt: a, to: to, commit: commit, result: make(chan error, 1)}
	parent := c.task.Context()
	if a != nil {
		parent = a.ctx
	}
	s.ctx = context.WithValue(parent, signalKey{}, s)
	c.mu.Lock()
	c.outgoing = append(c.outgoing, s)
	c.mu.Unlock()
	c.bell.Ring()
	return s
}

func (c *coordinator) signalEach(a *attempt, sets []map[string]bool, commit bool) error {
	for _, to := range sets {
		if err := c.send(a, to, commit).wait(); err != nil {
			return err
		}
	}
	return nil
}
